"""Jobs that take in images and predictions."""
