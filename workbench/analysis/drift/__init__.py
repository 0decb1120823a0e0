"""Whether a batch of new images differs from the training images, and how. Each module tests one way to differ."""
