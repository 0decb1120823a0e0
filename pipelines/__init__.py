"""Whole jobs, one function each, for the command line and the dashboard. Torch loads only when a job needs it."""
