"""Jobs that find where a run fails."""
