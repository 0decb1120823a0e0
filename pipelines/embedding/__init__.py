"""The job that embeds images, here or on a cluster."""
