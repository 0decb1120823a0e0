"""Learned class vectors: logit = scale × cosine(image vector, class vector)."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
from torch import Tensor

from workbench.arrays import Floats
from workbench.devices import product
from workbench.heads.matrix import CLIP_SCALE, ClassVectors, Examples, Fitted, Head, unit
from workbench.sampling.remedies import Remedy, named

BETAS, EPSILON = (0.9, 0.999), 1e-8  # AdamW's defaults


@dataclass(frozen=True)
class Hyperparameters:
    """AdamW on a cosine schedule."""

    epochs: int = 30
    batch_size: int = 256
    learning_rate: float = 1e-3
    weight_decay: float = 0.01


def fit(
    examples: Examples,
    text: ClassVectors | None,
    remedy: Remedy,
    settings: Hyperparameters,
    seed: int,
    device: torch.device,
) -> Fitted:
    """Start from `text`, or at random. The scale starts at the text's, and may only fall below it.

    With a holdout, the head is the one that never saw it. With folds, a head for each fold and one for all the
    images train side by side.
    """
    remedy = remedy if examples.strata is None else named("inverse")  # the strata's weights balance the classes too
    random = np.random.default_rng(seed)
    shape = examples.class_count, examples.vectors.shape[2]
    start = text or ClassVectors(unit(random.normal(size=shape)), CLIP_SCALE)
    folds = examples.fold_numbers
    left_out: list[int | None] = [*folds] if len(folds) == 1 else [*folds, None]
    counts = [examples.counts(fold) for fold in left_out]
    trainer = _Trainer(examples, start, remedy, left_out, settings, device)

    views, images, _ = examples.vectors.shape
    rows = np.flatnonzero(np.tile(examples.folds != left_out[-1], views))
    rates = remedy.sampling_rates(counts[-1])
    chances = None if rates is None else rates[examples.labels[rows % images]]
    steps = settings.epochs * math.ceil(len(rows) / settings.batch_size)
    held_labels, curve = examples.labels[examples.held_out], []
    for epoch in range(1, settings.epochs + 1):
        order = (
            random.permutation(rows) if chances is None else random.choice(rows, len(rows), p=chances / chances.sum())
        )
        learning_rate, loss, accuracy = trainer.epoch(torch.from_numpy(order).to(device), steps)
        heads = [
            Head(weight, remedy.final_shift(n).astype(weight.dtype))
            for weight, n in zip(trainer.weights(), counts, strict=True)
        ]
        logits = examples.out_of_fold(heads[: len(folds)]) if folds else None
        validation = None if logits is None else float((logits.argmax(axis=1) == held_labels).mean())
        curve.append((epoch, learning_rate, loss, accuracy, validation))

    columns = ["epoch", "learning_rate", "train_loss", "train_accuracy", "validation_accuracy"]
    tables = {"epochs": pl.DataFrame(curve, columns, orient="row")}
    findings = {"scale": float(np.linalg.norm(heads[-1].weight[0]))}
    if text is not None:
        cosines = (unit(heads[-1].weight) * text.vectors).sum(axis=1)
        tables["prompt_drift"] = pl.DataFrame({"cosine": cosines}).with_row_index("position", offset=1)
        findings["cosine_to_text"] = float(cosines.mean())
    return Fitted(heads[-1], counts[-1], remedy.prior(counts[-1]), logits, findings, tables)


class _Trainer:
    """The gradient and AdamW are written out: at this size, autograd's bookkeeping costs more than the arithmetic."""

    def __init__(
        self,
        examples: Examples,
        start: ClassVectors,
        remedy: Remedy,
        left_out: list[int | None],
        settings: Hyperparameters,
        device: torch.device,
    ) -> None:
        views, _, width = examples.vectors.shape
        self.settings, self.steps_done, self.top_log_scale = settings, 0, math.log(start.scale)
        self.x = torch.from_numpy(examples.vectors.reshape(-1, width)).to(device)
        self.labels = torch.from_numpy(np.tile(examples.labels, views)).to(device)
        counts = [examples.counts(fold) for fold in left_out]
        image_weights = [
            remedy.loss_weights(n)[examples.labels] * (examples.folds != fold)
            if examples.strata is None
            else examples.emphasis(remedy, examples.folds != fold)
            for n, fold in zip(counts, left_out, strict=True)
        ]
        self.image_weights = torch.from_numpy(np.tile(image_weights, views)).to(self.x)
        self.shift = torch.from_numpy(np.array([remedy.training_shift(n) for n in counts])).to(self.x)[..., None]
        # One flat tensor holds every head's vectors and log scale, so AdamW is a few operations in all.
        heads, self.size = len(left_out), len(left_out) * start.vectors.size
        flat = np.concatenate([np.tile(start.vectors.ravel(), heads), np.full(heads, self.top_log_scale)])
        self.theta = torch.from_numpy(flat).to(self.x)
        self.gradient, self.mean, self.square = (torch.zeros_like(self.theta) for _ in range(3))
        self.vectors, self.vector_slope = (
            t[: self.size].view(heads, *start.vectors.shape) for t in (self.theta, self.gradient)
        )
        self.log_scale, self.scale_slope = (t[self.size :].view(heads, 1, 1) for t in (self.theta, self.gradient))

    def weights(self) -> Floats:
        return (self.log_scale.exp() * torch.nn.functional.normalize(self.vectors, dim=2)).cpu().numpy()

    @torch.inference_mode()
    def epoch(self, order: Tensor, total_steps: int) -> tuple[float, float, float]:
        """One pass. Returns its first learning rate, and the last head's mean loss and accuracy."""
        size, heads = self.settings.batch_size, len(self.vectors)
        labels, shares = self.labels[order].expand(heads, 1, -1), self.image_weights[:, None, order]
        first_rate = self._rate(total_steps)
        own_parts, top_parts = [], []
        for rows, own, share in zip(order.split(size), labels.split(size, 2), shares.split(size, 2), strict=True):
            x = self.x.index_select(0, rows)
            lengths = torch.linalg.vector_norm(self.vectors, dim=2, keepdim=True)
            gain = self.log_scale.exp() / lengths
            dots = product(self.vectors.flatten(0, 1), x).view(heads, -1, len(x))
            p = torch.addcmul(self.shift, dots, gain).log_softmax(dim=1)
            own_parts.append(p[-1].gather(0, own[-1])[0])
            top_parts.append(p[-1].amax(dim=0))
            p.clamp_(min=-60).exp_()  # denormal numbers would slow everything after this
            p.scatter_(1, own, -1.0, reduce="add").mul_(share / share.sum(dim=2, keepdim=True).clamp_(min=1e-12))
            slope = product(p.flatten(0, 1), x.T).view_as(self.vectors).mul_(gain)
            along = (slope * self.vectors).sum(dim=2, keepdim=True)
            torch.addcmul(slope, along / lengths.square(), self.vectors, value=-1, out=self.vector_slope)
            torch.sum(along, dim=1, keepdim=True, out=self.scale_slope)
            self._adamw(self._rate(total_steps))
        own_logs = torch.cat(own_parts)
        return first_rate, float(-own_logs.mean()), float((own_logs == torch.cat(top_parts)).float().mean())

    def _rate(self, total_steps: int) -> float:
        return self.settings.learning_rate * (1 + math.cos(math.pi * self.steps_done / total_steps)) / 2

    def _adamw(self, rate: float) -> None:
        self.steps_done += 1
        mean_bias, square_bias = (1 - beta**self.steps_done for beta in BETAS)
        self.vectors.mul_(1 - rate * self.settings.weight_decay)
        self.mean.lerp_(self.gradient, 1 - BETAS[0])
        self.square.lerp_(self.gradient.square(), 1 - BETAS[1])
        root = math.sqrt(square_bias)
        self.theta.addcdiv_(self.mean, self.square.sqrt().add_(EPSILON * root), value=-rate * root / mean_bias)
        self.log_scale.clamp_(max=self.top_log_scale)
