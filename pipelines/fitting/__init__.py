"""Jobs that learn from cached vectors: heads, sweeps, prompts and corrected priors."""
