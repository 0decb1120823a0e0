"""One optimisation step: in half precision where the hardware has it, and on CUDA replayed as a graph."""

import logging
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.arrays import Integers
from workbench.devices import fast_dtype, is_out_of_memory
from workbench.pipelines.networks import inputs
from workbench.pipelines.networks.inputs import Inputs
from workbench.pipelines.networks.recipes import Recipe
from workbench.sampling.remedies import Remedy

log = logging.getLogger("workbench")
EAGER_STEPS = 2  # before a capture, in which cuDNN chooses its kernels and everything lazy is allocated
LOSS_SCALE = 1024.0  # float16's first. PyTorch's 65,536 would overflow, and so skip, the first few steps


@dataclass(frozen=True)
class Objective:
    """A remedy as tensors (classes,)."""

    weights: Tensor
    training_shift: Tensor
    final_shift: Tensor

    @staticmethod
    def of(remedy: Remedy, counts: Integers, device: torch.device) -> "Objective":
        # Without a weight, a class that has no images gets no share of a smoothed label either.
        parts = remedy.loss_weights(counts) * (counts > 0), remedy.training_shift(counts), remedy.final_shift(counts)
        return Objective(*(torch.tensor(part, dtype=torch.float32, device=device) for part in parts))


def training_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else fast_dtype(device)


class Step:
    """Call it with pixels (n, side, side, 3), their targets (n, 4) of a label and a move, and the learning rate."""

    def __init__(self, model: nn.Module, recipe: Recipe, prepare: Inputs, objective: Objective) -> None:
        self.model, self.recipe, self.prepare, self.objective = model, recipe, prepare, objective
        self.device = objective.weights.device
        self.on_cuda = self.device.type == "cuda"
        self.dtype = training_dtype(self.device)
        self.scaler = torch.GradScaler(self.device.type, LOSS_SCALE, enabled=self.dtype == torch.float16)
        self.rate = torch.zeros((), device=self.device)
        self.optimizer = self._optimizer()
        self.totals = torch.zeros(2, device=self.device)  # of the steps' mean losses, and of the right answers
        self.parts = 1  # in which a batch goes through the network
        # Some of timm's models decide things on the host, which a graph would freeze.
        self.capturable = self.on_cuda and not recipe.model.startswith("timm:")
        self.graph: torch.cuda.CUDAGraph | None = None
        self.eager_steps = 0

    def __call__(self, pixels: Tensor, targets: Tensor, rate: float) -> None:
        if self.on_cuda:
            self.rate.fill_(rate)
        else:
            self.optimizer.param_groups[0]["lr"] = rate
        while True:
            try:
                return self._replay(pixels, targets) if self.capturable else self._compute(pixels, targets)
            except RuntimeError as error:
                if not is_out_of_memory(error) or len(pixels) < 4 * self.parts:  # BatchNorm needs two images
                    raise
            self.parts, self.graph, self.eager_steps = 2 * self.parts, None, 0
            log.info(f"The device ran out of memory. Going on with each batch in {self.parts} accumulated parts.")

    def state(self) -> dict[str, Tensor]:
        """The live tensors that decide the next step. To restore them, copy into them."""
        found = {f"model.{name}": tensor for name, tensor in self.model.state_dict().items()}
        for name, parameter in self.model.named_parameters():
            found |= {f"{kind}.{name}": tensor for kind, tensor in self.optimizer.state[parameter].items()}
        return found

    def _optimizer(self) -> torch.optim.Optimizer:
        parameters, momentum, decay = list(self.model.parameters()), self.recipe.momentum, self.recipe.weight_decay
        rate = self.rate if self.on_cuda else 0.0
        optimizer: torch.optim.Optimizer
        if self.recipe.optimizer == "sgd":
            optimizer = torch.optim.SGD(parameters, rate, momentum, weight_decay=decay, fused=True)
        else:
            kind = torch.optim.AdamW if self.recipe.optimizer == "adamw" else torch.optim.Adam
            betas = (momentum, 0.999)
            optimizer = kind(parameters, rate, betas, weight_decay=decay, fused=True, capturable=self.on_cuda)
        # A step at rate 0 allocates the optimiser's state, which a checkpoint or a graph can then rely on.
        for parameter in parameters:
            parameter.grad = torch.zeros_like(parameter)
        optimizer.step()
        for state in optimizer.state.values():
            for tensor in state.values():
                tensor.zero_()
        return optimizer

    def _compute(self, pixels: Tensor, targets: Tensor) -> None:
        self.optimizer.zero_grad()
        objective = self.objective
        weight_sum = objective.weights[targets[:, 0]].sum()
        totals = torch.zeros_like(self.totals)
        for part, part_targets in zip(pixels.tensor_split(self.parts), targets.tensor_split(self.parts), strict=True):
            labels = part_targets[:, 0].contiguous()
            images = self.prepare(inputs.move(part, part_targets[:, 1:]) if self._augments else part)
            with torch.autocast(self.device.type, self.dtype, self.dtype != torch.float32, cache_enabled=False):
                logits = self.model(images).float()
            loss = functional.cross_entropy(
                logits + objective.training_shift,
                labels,
                objective.weights,
                reduction="sum",
                label_smoothing=self.recipe.smoothing,
            ).div(weight_sum)
            self.scaler.scale(loss).backward()
            correct = ((logits.detach() + objective.final_shift).argmax(dim=1) == labels).sum()
            totals += torch.stack([loss.detach(), correct])
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.totals += totals

    @property
    def _augments(self) -> bool:
        return self.recipe.crop or self.recipe.mirror

    def _replay(self, pixels: Tensor, targets: Tensor) -> None:
        if self.graph is None:
            if self.eager_steps < EAGER_STEPS:
                return self._warm_up(pixels, targets)
            self.held = pixels.clone(), targets.clone()
            self.optimizer.zero_grad()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._compute(*self.held)
            self.graph = graph
        self.held[0].copy_(pixels)
        self.held[1].copy_(targets)
        return self.graph.replay()

    def _warm_up(self, pixels: Tensor, targets: Tensor) -> None:
        """A real step, on a side stream as a later capture requires."""
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            self._compute(pixels, targets)
        torch.cuda.synchronize()
        self.eager_steps += 1
