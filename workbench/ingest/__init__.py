"""What comes from outside, checked on its way into the record: revisions, corrections and predictions."""
