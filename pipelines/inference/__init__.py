"""Jobs that use a stored run on new images, or hand it over."""
