"""The head that makes its own choices: a blend of a logistic regression, a Gaussian head and the text, as one matrix.

1. Each part of the vectors is centred, and scaled by how well a Gaussian head does on it alone.
2. A logistic regression corrects the zero-shot logits, as far as the labels bear those out.
3. A Gaussian head is fitted on the parts' principal components.
4. Their out-of-fold logits decide the blend. With few images it stays close to the usual one.
"""

import math
from dataclasses import replace

import numpy as np
import torch

from workbench.arrays import Floats, Integers
from workbench.devices import product
from workbench.heads import gda, linear
from workbench.heads.matrix import (
    SCALING_ROWS,
    ClassVectors,
    Examples,
    Fitted,
    Head,
    balanced_loss,
    choosing_sample,
    effective_count,
)
from workbench.sampling import remedies
from workbench.sampling.remedies import ABSENT, Remedy, log_prior

BALANCED = remedies.named("post-hoc")
TERMS = ("linear", "gaussian", "text", "log_prior")
NEWTON_STEPS = 12
# The rest were tuned on small and lopsided subsets of real photos.
COMPONENTS = 160  # of each part, for the Gaussian head
DOUBT = 3.0  # over √images: the signal that a part is granted, however it scores
LEAST_PART = 0.2  # of the best part's weight. A part below it is left out, which spares `predict` an encoder
# The blend sets the temperature, so that must not decide C.
SEARCH = linear.Search((4.0, 12.0, 40.0, 120.0, 400.0, 1200.0), sharpenings=(1.0, 1.3, 1.7, 2.2, 3.0), pull=1.0)
ANCHOR_SHARE, LEAST_TEXT = 0.5, 0.03  # of the weight at which the text alone fits the labels
GAUSSIAN_SHARE = 0.4  # in the usual blend, once classes have many more images than their text is worth
PULLS = (1.0, 8.0, 30.0, 10.0)  # of each term toward the usual blend, in nats


def fit(examples: Examples, class_vectors: ClassVectors | None, remedy: Remedy, device: torch.device) -> Fitted:
    """The views of an image count as their mean. Of `remedy`, only the prior counts."""
    examples = replace(examples, vectors=examples.vectors.mean(axis=0, keepdims=True), scored_views=1)
    counts, held = examples.counts(), examples.held_out
    text = gda.weigh(class_vectors, examples) if class_vectors else None
    text = text if text and text.weight >= LEAST_TEXT else None
    words = _centred(text.classes.zero_shot, examples) if text else None
    said = words.logits(examples.vectors[0]) if words else np.zeros((0, examples.class_count), np.float32)

    centre, scales, x = examples.vectors[0].mean(axis=0), examples.scales(), examples.vectors[0]
    x -= centre
    x *= scales
    axes = [_principal_axes(x[:, part], device) for part in examples.parts]
    components = [x[:, part] @ own.T for part, own in zip(examples.parts, axes, strict=True)]
    plain = replace(examples, widths=())
    shares = _part_weights(plain, components, device)
    factors = (shares / np.sqrt(np.mean(shares**2))).astype(x.dtype)
    for part, factor in zip(examples.parts, factors, strict=True):
        x[:, part] *= factor
        scales[part] *= factor

    def on_vectors(weight: Floats, bias: Floats) -> Floats:
        """Weights and bias (classes, d + 1) for the vectors as they came."""
        return np.column_stack([weight * scales, bias - (weight * scales) @ centre])

    anchor = ANCHOR_SHARE * text.weight if text else 0.0
    anchored = replace(plain, anchors=anchor * said) if text else plain
    [logistic] = linear.fit(anchored, [BALANCED], None if len(held) else SEARCH.grid[0], device, SEARCH)
    reduced = np.hstack([each * factor for each, factor in zip(components, factors, strict=True)])
    gaussian = gda.fit(replace(plain, vectors=reduced[None]), None, BALANCED, device)
    blocks = np.split(gaussian.head.weight, np.cumsum([len(own) for own in axes])[:-1], axis=1)
    gaussian_weight = np.hstack([block @ own for block, own in zip(blocks, axes, strict=True)])

    # A class without images takes the Gaussian logit of the class whose text is nearest.
    stand_in = np.arange(len(counts))
    if text:
        likeness = text.classes.vectors @ text.classes.vectors[counts > 0].T
        stand_in = np.where(counts > 0, stand_in, np.flatnonzero(counts)[likeness.argmax(axis=1)])
    matrices = np.zeros((len(TERMS), len(counts), x.shape[1] + 1))
    matrices[2] = np.column_stack([words.weight, words.bias]) if words else 0
    matrices[0] = on_vectors(logistic.head.weight, logistic.head.bias) + anchor * matrices[2]
    matrices[1] = on_vectors(gaussian_weight, gaussian.head.bias)[stand_in]
    matrices[3, :, -1] = log_prior(np.maximum(counts, 1))

    usual = float(np.median(counts)) or 0.5
    share = GAUSSIAN_SHARE * usual**2 / (usual**2 + (2 * text.worth if text else 0) ** 2)
    share = share if examples.strata is None else 0.0  # the Gaussian head can't weigh its images
    blend, logits = np.array([1 - share, share, 0, 0]), None
    if logistic.validation_logits is not None and gaussian.validation_logits is not None:
        terms = [logistic.validation_logits, gaussian.validation_logits[:, stand_in]]
        terms += [said[held] if text else np.zeros_like(terms[0]), np.broadcast_to(matrices[3, :, -1], terms[0].shape)]
        rows = np.searchsorted(held, choosing_sample(examples, held))
        sample = np.stack([term[rows] for term in terms], axis=-1)
        blend = _blend(sample, examples.labels[held[rows]], examples.cells[held[rows]], blend)
        logits = sum(np.float32(weight) * term for weight, term in zip(blend, terms, strict=True))

    prior = remedy.prior(np.maximum(counts, 1) if text else counts)
    shift = np.where(prior > 0, log_prior(prior), ABSENT).astype(x.dtype)
    matrix = np.tensordot(blend, matrices, 1).astype(x.dtype)
    findings = dict(logistic.findings) | {
        "encoder_weights": shares.round(3).tolist(),
        "text_anchor": anchor,
        "blend": dict(zip(TERMS, blend.round(3).tolist(), strict=True)),
    }
    head = Head(matrix[:, :-1], matrix[:, -1]).shifted(shift)
    return Fitted(head, counts, prior, None if logits is None else logits + shift, findings)


def _centred(words: Head, examples: Examples) -> Head:
    """Without what the text says of the average image of the average class, which favours some classes throughout."""
    weights = examples.emphasis(remedies.named("inverse"), np.ones(len(examples.labels), bool))
    average = (weights / weights.sum()).astype(examples.vectors.dtype) @ examples.vectors[0]
    return words.shifted(-words.logits(average))


def _principal_axes(centred: Floats, device: torch.device) -> Floats:
    """(components, d), from a sample."""
    sample = torch.from_numpy(np.ascontiguousarray(centred[:: -(-len(centred) // SCALING_ROWS)].T)).to(device)
    axes: Floats = torch.linalg.eigh(product(sample, sample).cpu()).eigenvectors[:, -COMPONENTS:].T.numpy()
    return axes


def _part_weights(examples: Examples, components: list[Floats], device: torch.device) -> Floats:
    """1 for the best part, and for the others the share of its signal: the odds of explained to remaining loss."""
    held = examples.held_out
    if len(components) == 1 or not len(held):
        return np.ones(len(components))
    labels, signals = examples.labels[held], []
    chance = math.log(np.count_nonzero(examples.counts()))
    doubt = DOUBT / math.sqrt(effective_count(labels))
    for each in components:
        logits = gda.fit(replace(examples, vectors=each[None]), None, BALANCED, device).validation_logits
        assert logits is not None
        loss = balanced_loss(logits, labels, examples.cells[held])
        signals.append(max(chance - loss, 0) / (loss + chance / len(held)) + doubt)
    weights = np.array(signals) / max(signals)
    return np.where(weights >= LEAST_PART, weights, 0)


def _blend(terms: Floats, labels: Integers, cells: Integers, usual: Floats) -> Floats:
    """The weights of logits (images, classes, terms) that the labels make most probable, by Newton's method."""
    counts, pulls = np.bincount(cells), np.array(PULLS)
    weights = effective_count(cells) / np.count_nonzero(counts) / counts[cells]
    terms = (terms - terms[np.arange(len(labels)), labels, None]).astype(np.float64)

    def cost(blend: Floats) -> float:
        pull = float(pulls @ (blend - usual) ** 2)
        return effective_count(cells) * balanced_loss(terms @ blend, labels, cells) + pull

    blend, step = usual, 1.0
    for _ in range(NEWTON_STEPS):
        logits = terms @ blend
        p = np.exp(logits - logits.max(axis=1, keepdims=True))
        weighted = terms * (p / p.sum(axis=1, keepdims=True))[..., None]
        mean = weighted.sum(axis=1)
        flat = (weighted * weights[:, None, None]).reshape(-1, len(usual))
        curvature = flat.T @ terms.reshape(flat.shape) - (mean.T * weights) @ mean + np.diag(2 * pulls)
        better = blend - step * np.linalg.solve(curvature, weights @ mean + 2 * pulls * (blend - usual))
        if np.abs(better - blend).max() < 1e-3:
            break
        blend, step = (better, 1.0) if cost(better) < cost(blend) else (blend, step / 2)
    return blend
