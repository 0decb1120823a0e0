"""Images in, vectors out: sources, decoding, encoders and extraction."""
