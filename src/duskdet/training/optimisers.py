"""How weights follow gradients: our Muon recipe and the papers' SGD, each with its schedule and weight average."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from duskdet.models.blocks import Output


class Muon(torch.optim.Optimizer):
    """Momentum whose update is orthogonalised (Jordan et al. 2024).

    torch's own Muon takes only 2-D weights, one at a time; this one takes convolutions, and batches equal shapes.
    """

    def __init__(
        self, parameters: list[nn.Parameter], lr: float, momentum: float, decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(parameters, {"lr": lr, "momentum": momentum, "decay": decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        alike = defaultdict(list)
        for weight in group["params"]:
            if not self.state[weight]:
                self.state[weight]["velocity"] = torch.zeros_like(weight)
            velocity = self.state[weight]["velocity"].lerp_(weight.grad, 1 - group["momentum"])
            alike[weight.shape].append(
                (_inputs_last(weight), _inputs_last(weight.grad.lerp(velocity, group["momentum"])))
            )
        for members in alike.values():
            matrices = torch.stack([update.flatten(1).to(self._dtype) for _, update in members])
            rate = group["lr"] * max(1, matrices.shape[1] / matrices.shape[2]) ** 0.5
            for (weight, _), update in zip(members, orthogonalise(matrices), strict=True):
                weight.mul_(1 - group["lr"] * group["decay"]).add_(update.reshape(weight.shape), alpha=-rate)


def _inputs_last(weight: Tensor) -> Tensor:
    """The order in which channels-last weights lie in memory, so that flattening copies nothing."""
    return weight.movedim(1, -1)


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push every singular value of each (rows, columns) matrix towards 1, by three Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(3):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


@dataclass(frozen=True)
class Step:
    step: int
    progress: float
    """From 0 to 1, by time or by steps."""


class FastRecipe:
    """Muon for the weight matrices and AdamW for the rest; a short warm-up, then a linear fall to nothing."""

    MUON_RATE, ADAM_RATE, DECAY, MOMENTUM = 0.03, 0.01, 0.05, 0.85
    WARM_UP_STEPS, DECAY_STEPS, FALL = 20, 2500, 0.7
    AVERAGE = 0.02
    """The weight average spans about this share of the steps so far."""

    def __init__(self, model: nn.Module, bfloat16: bool) -> None:
        matrices = [
            layer.weight
            for layer in model.modules()
            if isinstance(layer, nn.Conv2d | nn.Linear) and not isinstance(layer, Output)
            and min(len(layer.weight), layer.weight[0].numel()) >= 16
        ]  # fmt: skip
        taken = set(matrices)
        rest = [parameter for parameter in model.parameters() if parameter not in taken]
        self.optimisers: list[torch.optim.Optimizer] = [
            Muon(matrices, self.MUON_RATE, self.MOMENTUM, self.DECAY, torch.bfloat16 if bfloat16 else torch.float32),  # type: ignore[arg-type]
            torch.optim.AdamW(rest, self.ADAM_RATE, (0.9, 0.99), weight_decay=0, fused=True),
        ]

    def update(self, now: Step) -> float | None:
        """Apply the gradients. Returns the decay of the weight average, or None if they are still accumulating."""
        share = min((now.step + 1) / self.WARM_UP_STEPS, (1 - now.progress) / self.FALL, 1)
        # The decay that suits a short run would keep a long one from ever settling.
        steps = now.step / now.progress if now.progress else 1
        self.optimisers[0].param_groups[0]["decay"] = self.DECAY * min(1, self.DECAY_STEPS / max(steps, 1))
        for optimiser, rate in zip(self.optimisers, (self.MUON_RATE, self.ADAM_RATE), strict=True):
            optimiser.param_groups[0]["lr"] = rate * share
            optimiser.step()
            optimiser.zero_grad()
        return 1 - 1 / (1 + self.AVERAGE * now.step)


class PaperRecipe:
    """Nesterov SGD as YOLO trainers run it: warm-up, accumulation to 64 images, no decay on biases and norms."""

    def __init__(self, model: nn.Module, cosine: bool, images_per_step: int, steps_per_epoch: int, world: int) -> None:
        """ESM-YOLO+ has the `cosine` schedule; ISDG-Net has a linear one, and clips its gradients."""
        self._parameters, self._cosine, self._world = list(model.parameters()), cosine, world
        self._accumulate = max(round(64 / images_per_step), 1)
        self._warm_up = max(3 * steps_per_epoch, 1000 if cosine else 100)
        self._next_update = self._updates = 0
        decayed = [parameter for parameter in self._parameters if parameter.ndim > 1]
        groups: list[dict[str, Any]] = [
            {"params": decayed, "weight_decay": 5e-4 * images_per_step * self._accumulate / 64},
            {"params": [parameter for parameter in self._parameters if parameter.ndim <= 1]},
        ]
        self.optimisers: list[torch.optim.Optimizer] = [torch.optim.SGD(groups, lr=0.01, momentum=0.937, nesterov=True)]

    def rate(self, now: Step) -> float:
        left = (1 + math.cos(math.pi * now.progress)) / 2 if self._cosine else 1 - now.progress
        floor = 0.2 if self._cosine else 0.01
        return 0.01 * (floor + (1 - floor) * left) * min(now.step / self._warm_up, 1)

    def update(self, now: Step) -> float | None:
        # Which steps update follows from the step number alone, so a resumed run catches up here.
        while self._next_update < now.step:
            self._next_update += round(1 + (self._accumulate - 1) * min(self._next_update / self._warm_up, 1))
            self._updates += 1
        if now.step < self._next_update:
            return None
        (optimiser,) = self.optimisers
        for group in optimiser.param_groups:
            group.update(lr=self.rate(now), momentum=0.8 + 0.137 * min(now.step / self._warm_up, 1))
        # The losses are sums over images, and DDP averages over processes.
        torch._foreach_mul_(
            [parameter.grad for parameter in self._parameters if parameter.grad is not None], self._world
        )
        if not self._cosine:
            nn.utils.clip_grad_norm_(self._parameters, 10)
        optimiser.step()
        optimiser.zero_grad()
        return 0.9999 * (1 - math.exp(-(self._updates + 1) / 2000))
