"""Jobs that look into a data set's images: the audit, search and suggestions."""
