"""A 2-D map on which similar images lie close together."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from workbench.arrays import Floats, Integers
from workbench.sampling import thinning

POINTS = 2_000  # as many as a chart shows legibly, and t-SNE lays out in seconds
COMPONENTS, PERPLEXITY, ITERATIONS = 50, 30, 500


def sample(labels: Integers) -> Integers:
    """Up to POINTS rows: the same number of each label as far as it has them, so that rare classes show."""
    return np.sort(np.argsort(thinning.shuffled_ranks(labels, seed=0), kind="stable")[:POINTS])


def layout(vectors: Floats) -> Floats:
    """Coordinates (n, 2) from t-SNE. Only nearness means anything: the axes and the gaps between clusters don't."""
    distinct, inverse = np.unique(vectors, axis=0, return_inverse=True)
    if len(distinct) < 3:
        return np.column_stack([inverse, np.zeros(len(inverse))]).astype(np.float32)
    reduced = PCA(min(COMPONENTS, *distinct.shape), random_state=0).fit_transform(distinct)
    perplexity = min(PERPLEXITY, (len(distinct) - 1) / 3)
    points: Floats = TSNE(perplexity=max(1, perplexity), max_iter=ITERATIONS, random_state=0).fit_transform(reduced)
    return points[inverse]
