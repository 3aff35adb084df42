"""How weights follow gradients: our Muon recipe and the papers' SGD, each with its schedule and weight average."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from duskdet.models.blocks import Output
from duskdet.models.family import PublishedRecipe
from duskdet.models.user_parts import UserBackbone
from duskdet.settings import FULL_RATE_OBJECTS


class Muon(torch.optim.Optimizer):
    """Momentum whose update is orthogonalised (Jordan et al. 2024).

    torch's own Muon takes only 2-D weights, one at a time; this one takes convolutions, and batches equal shapes.
    """

    def __init__(
        self, parameters: list[nn.Parameter], lr: float, momentum: float, decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__([{"params": parameters}], {"lr": lr, "momentum": momentum, "decay": decay})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        alike = defaultdict(list)
        for weight in group["params"]:
            if weight.grad is None:
                continue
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
    x = matrices * (1 / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12))
    for _ in range(3):
        # The whole polynomial is formed in the small square matrix, so the wide one is only multiplied.
        gram = x @ x.mT
        factor = (gram @ gram).mul_(2.0315).add_(gram, alpha=-4.775)
        factor.diagonal(dim1=1, dim2=2).add_(3.4445)
        x = factor @ x
    return x


@dataclass(frozen=True)
class Step:
    step: int
    progress: float
    """From 0 to 1, by time or by steps."""


class FastOptimiser:
    """Muon for the weight matrices and AdamW for the rest; a short warm-up, then a linear fall to nothing."""

    MUON_RATE, ADAM_RATE, DECAY, MOMENTUM = 0.03, 0.01, 0.05, 0.85
    PRETRAINED_RATE = 5e-4
    """For a user's pretrained backbone, whose knowledge the other rates would wipe out."""
    WARM_UP_STEPS, DECAY_STEPS, FALL = 20, 2500, 0.7
    REFINING_SHARE = 0.4
    """Of the rates, for weights that know the classes already."""
    STEPS_PER_OBJECT = 1.5
    """Fine-tuning on few objects adds up to at most so many steps at the full rates."""
    AVERAGE = 0.02
    """The weight average spans about this share of the steps so far."""

    def __init__(self, model: nn.Module, bfloat16: bool, few_objects: int | None = None, refines: bool = False) -> None:
        self._few_objects, self._max_share = few_objects, self.REFINING_SHARE if refines else 1
        backbones = [layer for layer in model.modules() if isinstance(layer, UserBackbone) and layer.pretrained]
        pretrained = [weight for layer in backbones for weight in layer.module.parameters()]
        taken = set(pretrained)
        matrices = [weight for weight in _weight_matrices(model) if weight not in taken]
        taken.update(matrices)
        rest = [parameter for parameter in model.parameters() if parameter not in taken]
        self._muon = Muon(
            matrices, self.MUON_RATE, self.MOMENTUM, self.DECAY, torch.bfloat16 if bfloat16 else torch.float32
        )
        groups: list[dict[str, Any]] = [{"params": rest}, {"params": pretrained, "lr": self.PRETRAINED_RATE}]
        adam = torch.optim.AdamW(groups, self.ADAM_RATE, (0.9, 0.99), weight_decay=0, fused=True)
        self.optimisers: list[torch.optim.Optimizer] = [self._muon, adam]
        self._groups = [(group, group["lr"]) for optimiser in self.optimisers for group in optimiser.param_groups]

    def fine_tuning_share(self, total_steps: float) -> float:
        """At the full rates, or over many steps, a few labels would wipe out what a model knows of their classes."""
        if self._few_objects is None:
            return self._max_share
        by_objects = max(self._few_objects / FULL_RATE_OBJECTS, 0.1)
        return min(self._max_share, by_objects, self.STEPS_PER_OBJECT * self._few_objects / total_steps)

    def update(self, now: Step) -> float | None:
        """Apply the gradients. Returns the decay of the weight average, or None if they are still accumulating."""
        share = min((now.step + 1) / self.WARM_UP_STEPS, (1 - now.progress) / self.FALL, 1)
        total_steps = now.step / now.progress if now.progress else 1
        share *= self.fine_tuning_share(total_steps)
        for group, full_rate in self._groups:
            group["lr"] = full_rate * share
        # The decay that suits a short run would keep a long one from ever settling.
        self._muon.param_groups[0]["decay"] = self.DECAY * min(1, self.DECAY_STEPS / max(total_steps, 1))
        for optimiser in self.optimisers:
            optimiser.step()
            optimiser.zero_grad()
        return 1 - 1 / (1 + self.AVERAGE * now.step)


def _weight_matrices(model: nn.Module) -> list[nn.Parameter]:
    """Of the hidden layers that are wide enough on both sides for an orthogonal update to mean something."""
    layers = [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    weights = dict.fromkeys(layer.weight for layer in layers if not isinstance(layer, Output))
    return [
        weight for weight in weights if isinstance(weight, nn.Parameter) and min(len(weight), weight[0].numel()) >= 16
    ]


class PublishedOptimiser:
    """Nesterov SGD as YOLO trainers run it: warm-up, accumulated gradients, no decay on biases and norms."""

    TIMED_WARM_UP = 0.1
    """In a run by minutes, the warm-up ends after this share of the time at the latest."""

    def __init__(
        self,
        model: nn.Module,
        recipe: PublishedRecipe,
        images_per_step: int,
        steps_per_epoch: int,
        world: int = 1,
        timed: bool = False,
    ) -> None:
        self._parameters, self._recipe, self._world, self._timed = list(model.parameters()), recipe, world, timed
        self._accumulate = max(round(recipe.images_per_update / images_per_step), 1)
        self._warm_up_steps = max(recipe.warm_up_epochs * steps_per_epoch, recipe.min_warm_up_steps)
        self._next_update = self._updates = 0
        decay = recipe.weight_decay * images_per_step * self._accumulate / recipe.images_per_update
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in self._parameters if parameter.ndim > 1], "weight_decay": decay},
            {"params": [parameter for parameter in self._parameters if parameter.ndim <= 1]},
        ]
        self.optimisers: list[torch.optim.Optimizer] = [
            torch.optim.SGD(groups, lr=recipe.learning_rate, momentum=recipe.momentum, nesterov=True)
        ]

    def _warmth(self, now: Step) -> float:
        """From 0 to 1 over the warm-up."""
        by_time = now.progress / self.TIMED_WARM_UP if self._timed else 0
        return min(max(now.step / self._warm_up_steps, by_time), 1)

    def rate(self, now: Step) -> float:
        recipe = self._recipe
        left = (1 + math.cos(math.pi * now.progress)) / 2 if recipe.schedule == "cosine" else 1 - now.progress
        share = recipe.final_rate_share + (1 - recipe.final_rate_share) * left
        return recipe.learning_rate * share * self._warmth(now)

    def update(self, now: Step) -> float | None:
        # Which steps update follows from the step number alone, so a resumed run catches up here.
        while self._next_update < now.step:
            self._next_update += round(1 + (self._accumulate - 1) * min(self._next_update / self._warm_up_steps, 1))
            self._updates += 1
        if now.step < self._next_update:
            return None
        (optimiser,), recipe = self.optimisers, self._recipe
        momentum = recipe.warm_up_momentum + (recipe.momentum - recipe.warm_up_momentum) * self._warmth(now)
        for group in optimiser.param_groups:
            group.update(lr=self.rate(now), momentum=momentum)
        if self._world > 1:
            # The losses are sums over images, and DDP averages over processes.
            for gradient in (parameter.grad for parameter in self._parameters if parameter.grad is not None):
                gradient.mul_(self._world)
        if recipe.max_gradient_norm:
            nn.utils.clip_grad_norm_(self._parameters, recipe.max_gradient_norm)
        optimiser.step()
        optimiser.zero_grad()
        return 0.9999 * (1 - math.exp(-(self._updates + 1) / 2000))
