"""Many L2 logistic regressions on one set of vectors at once, by preconditioned L-BFGS.

Each head minimises  Σᵢ weightᵢ · cross-entropy(W·xᵢ + b, yᵢ) + penalty · ‖W‖² / 2.

With anchors, which are logits that are known beforehand, W and b are corrections to them and are both penalised.

Heads differ in their weights and penalty, and share each pass over the vectors. A class's Hessian is close to
curvature × covariance + penalty around the vectors' mean, so in the covariance's eigenbasis it can be
inverted element by element. That makes L-BFGS converge in tens of iterations rather than hundreds.
"""

from collections import deque
from dataclasses import dataclass

import torch
from torch import Tensor

from workbench.arrays import Floats, Integers
from workbench.devices import product
from workbench.sampling.remedies import ABSENT

HISTORY = 10
MAX_ITERATIONS = 500
COVARIANCE_ROWS = 8192  # a preconditioner needs no more
STACKED_CLASSES = 1024  # heads × classes in one pass: more gains no speed and costs memory
CPU_BLOCK, GPU_BLOCK = 2**19, 2**26  # logits computed at a time
CPU_ROWS = 2048  # at most, so that the gradient finds the vectors still in cache
BIAS_PENALTY = 3.0  # beside anchors, relative to the weights'
UNSEEN_MASS = 0.05  # beside anchors, a class without images counts as this many
LEAST_CURVATURE = 0.05  # of the mean over classes. It keeps the steps of a well-separated class in bounds


@dataclass(frozen=True)
class Solution:
    weight: Floats  # (heads, classes, d)
    bias: Floats  # (heads, classes). It is meaningless for a class that a head has no images of
    state: Tensor  # a start for another problem on the same vectors
    converged: list[bool]  # false for a head that MAX_ITERATIONS stopped


class Solver:
    def __init__(
        self, vectors: Floats, labels: Integers, class_count: int, device: torch.device, anchors: Floats | None = None
    ) -> None:
        """`anchors` (images, classes) assume equal class shares, and each head adds its own shares in training."""
        x = torch.from_numpy(vectors).to(device)
        self.anchors = None if anchors is None else torch.from_numpy(anchors).to(x).T.contiguous()
        self.bias_penalty = 0.0 if anchors is None else BIAS_PENALTY
        self.labels, self.class_count = torch.from_numpy(labels).to(device), class_count
        self.span = None
        if len(x) < x.shape[1]:  # the solution lies in the span of the vectors
            self.span = torch.linalg.qr(x.T.cpu()).Q.to(device)
            x = x @ self.span
        self.x = x
        # No label may enter here: a fit that stops early would keep a trace of the held-out ones.
        sample = x[:: -(-len(x) // COVARIANCE_ROWS)]
        spread = sample - (centre := sample.mean(dim=0))
        variances, basis = torch.linalg.eigh((product(spread.T, spread.T) / len(spread)).cpu())
        self.variances, self.basis = variances.clamp(min=0).to(device), basis.contiguous().to(device)
        self.centre = centre @ self.basis

    def solve(self, weights: Floats, penalties: Floats, start: Tensor | None, tolerance: float) -> Solution:
        """Fit heads with image weights (heads, images), until the expected gain is under `tolerance` × objective."""
        w, penalty = (torch.from_numpy(values).to(self.x) for values in (weights, penalties))
        mass = w.new_zeros(len(w), self.class_count).index_add_(1, self.labels, w)
        if start is None:
            start = w.new_zeros(len(w), self.class_count, self.x.shape[1] + 1)
            if self.anchors is None:
                start[..., -1] = torch.where(mass > 0, mass / mass.amax(dim=1, keepdim=True), 1).log()
        masks = torch.where(mass > 0, 0, ABSENT).to(w) if self.anchors is None else mass.clamp(min=UNSEEN_MASS).log()
        size = max(1, STACKED_CLASSES // self.class_count)
        groups = zip(*(values.split(size) for values in (start, w, penalty, masks)), strict=True)
        state, converged = map(torch.cat, zip(*(self._minimise(tolerance, *group) for group in groups), strict=True))
        weight = state[..., :-1] @ self.basis.T
        weight = weight if self.span is None else weight @ self.span.T
        return Solution(weight.cpu().numpy(), state[..., -1].cpu().numpy(), state, converged.tolist())

    def _minimise(
        self, tolerance: float, theta: Tensor, w: Tensor, penalty: Tensor, masks: Tensor
    ) -> tuple[Tensor, Tensor]:
        """theta is (heads, classes, d + 1): the weights in the eigenbasis, then the bias.

        Returns the best theta, and whether each head converged.
        """
        result, active = theta.clone(), torch.arange(len(theta), device=theta.device)
        converged = torch.ones_like(active, dtype=torch.bool)
        value, gradient, curvature = self._evaluate(theta, w, penalty, masks)
        history: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=HISTORY)
        trust = torch.ones_like(value)
        for _ in range(MAX_ITERATIONS):
            direction = self._direction(gradient, history, curvature, penalty, (masks > ABSENT)[..., None])
            # Failed steps shrink the trust, so a head also stops where rounding hides any further gain.
            going = (trust * _dot(gradient, direction) / 2 > tolerance * value).flatten()
            if not going.all():
                result[active] = theta
                if not going.any():
                    return result, converged
                active, theta, w, penalty, masks, value, gradient, curvature, trust, direction = (
                    each[going]
                    for each in (active, theta, w, penalty, masks, value, gradient, curvature, trust, direction)
                )
                history = deque(((s[going], y[going], rho[going]) for s, y, rho in history), HISTORY)
            step = -trust * direction
            new_value, new_gradient, new_curvature = self._evaluate(theta + step, w, penalty, masks)
            # The objective is convex, so even a step that overshoots tells its curvature.
            change = new_gradient - gradient
            bend = _dot(step, change)
            history.append((step, change, torch.where(bend > 0, 1 / bend, 0).nan_to_num(posinf=0)))
            better = new_value < value
            theta, value = torch.where(better, theta + step, theta), torch.where(better, new_value, value)
            gradient = torch.where(better, new_gradient, gradient)
            curvature = torch.where(better, new_curvature, curvature)
            trust = torch.where(better, 1, trust / 2)
        result[active], converged[active] = theta, False
        return result, converged

    def _evaluate(self, theta: Tensor, w: Tensor, penalty: Tensor, masks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each head's objective, its gradient, and each class's curvature Σ weight · p(1 − p)."""
        heads, classes = theta.shape[:2]
        weight, bias = product(theta[..., :-1].flatten(0, 1), self.basis), theta[..., -1:] + masks[..., None]
        slope, value = torch.zeros_like(weight), theta.new_zeros(heads, 1, 1)
        bias_slope, curvature = torch.zeros_like(bias), torch.zeros_like(bias)
        rows = max(512, min(CPU_BLOCK // len(weight), CPU_ROWS)) if theta.is_cpu else max(512, GPU_BLOCK // len(weight))
        for block in (slice(first, first + rows) for first in range(0, len(self.x), rows)):
            x, labels, share = self.x[block], self.labels[block], w[:, None, block]
            # Images run along the last axis, where torch vectorises the softmax however few the classes.
            logits = product(weight, x).view(heads, classes, -1).add_(bias)
            if self.anchors is not None:
                logits += self.anchors[:, block]
            logits -= logits.amax(dim=1, keepdim=True)
            own = labels.expand(heads, 1, -1)
            own_logit = logits.gather(1, own)
            p = logits.clamp_(min=-60).exp_()  # denormal numbers would slow everything after this
            total = p.sum(dim=1, keepdim=True)
            value += ((total.log() - own_logit) * share).sum(dim=2, keepdim=True)
            residual = p * (share / total)
            curvature += (residual - residual * p.div_(total)).sum(dim=2, keepdim=True)
            residual.scatter_add_(1, own, -share)
            bias_slope += residual.sum(dim=2, keepdim=True)
            slope += product(residual.flatten(0, 1), x.T)
        pull = penalty[:, None, None] * theta
        pull[..., -1] *= self.bias_penalty
        gradient = torch.cat([product(slope, self.basis.T).view(heads, classes, -1), bias_slope], dim=2) + pull
        return value + _dot(pull, theta) / 2, gradient, curvature

    def _direction(
        self,
        gradient: Tensor,
        history: deque[tuple[Tensor, Tensor, Tensor]],
        curvature: Tensor,
        penalty: Tensor,
        present: Tensor,
    ) -> Tensor:
        """L-BFGS's two-loop recursion, around the preconditioner."""
        curvature = curvature + LEAST_CURVATURE * curvature.mean(dim=1, keepdim=True) + 1e-12
        stiffness = curvature * self.variances + penalty[:, None, None]
        bias_stiffness = curvature + self.bias_penalty * penalty[:, None, None]
        shares = present / present.sum(dim=1, keepdim=True)

        def in_balance(weight: Tensor) -> Tensor:
            """Adding one vector to every class changes no prediction, and the optimum has none of it."""
            return (weight - (weight * shares).sum(dim=1, keepdim=True)) * present

        def precondition(g: Tensor) -> Tensor:
            weight = in_balance(in_balance(g[..., :-1] - g[..., -1:] * self.centre) / stiffness)
            bias = g[..., -1:] / bias_stiffness - (weight * self.centre).sum(dim=2, keepdim=True)
            return torch.cat([weight, bias], dim=2)

        q, alphas = gradient.clone(), []
        for s, y, rho in reversed(history):
            alphas.append(rho * _dot(s, q))
            q.addcmul_(alphas[-1], y, value=-1)
        q = precondition(q)
        if history:
            _, y, rho = history[-1]
            q *= (1 / (rho * _dot(y, precondition(y)))).nan_to_num(1, 1)
        for (s, y, rho), alpha in zip(history, reversed(alphas), strict=True):
            q.addcmul_(alpha - rho * _dot(y, q), s)
        return q


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(dim=(1, 2), keepdim=True)
