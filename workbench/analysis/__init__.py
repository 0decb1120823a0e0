"""What a stored run shows: its report, diagnosis, prior, thresholds and comparison with another."""
