"""All that changes in training, and the checkpoint that holds it: one safetensors file, replaced atomically."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn

from duskdet.evaluation.result import Evaluation
from duskdet.model_files import metadata_of
from duskdet.models.network import Network
from duskdet.models.weights import load_tensors, save_tensors
from duskdet.spec import Versioned
from duskdet.training.objective import Objective
from duskdet.training.optimisers import FastOptimiser, PublishedOptimiser

_KEY = "position"
_FEW_STEPS, _POOR_SCORE = 200, 0.3


class Position(Versioned):
    step: int = 0
    seconds: float = 0
    images: int = 0
    history: tuple[dict[str, float], ...] = ()

    def added_to(self, metrics: Evaluation) -> Evaluation:
        """The metrics of the finished run, as they are stored."""
        training = {"minutes": self.seconds / 60, "steps": self.step, "crops": self.images, "history": self.history}
        warnings = list(metrics.doubts)
        if self.step < _FEW_STEPS and metrics[metrics.headline] < _POOR_SCORE:
            warnings.append(
                f"The run was too short to learn: it took only {self.step} steps, where several hundred are needed. "
                "Give it more minutes or epochs, or a machine that is less busy."
            )
        stored: dict[str, Any] = {"format_version": 1, **metrics, "training": training, "doubts": warnings}
        return Evaluation(**stored)


def _floating(network: Network) -> list[torch.Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]


class State:
    def __init__(self, objective: Objective, optimiser: FastOptimiser | PublishedOptimiser) -> None:
        self.objective, self.optimiser, self.position = objective, optimiser, Position()
        self.average = deepcopy(objective.network).eval().requires_grad_(False)
        self._averaged, self._live = _floating(self.average), _floating(objective.network)

    def update_average(self, decay: float) -> None:
        get_ema_multi_avg_fn(decay)(self._averaged, self._live, None)

    def blend_average(self, other: Network, share: float) -> None:
        """Move the average this share of the way to another network's weights."""
        for own, theirs in zip(self._averaged, _floating(other), strict=True):
            own.lerp_(theirs.to(own.device), share)

    def save(self, path: Path) -> None:
        tensors = self.objective.state_dict(prefix="live/") | self.average.state_dict(prefix="average/")
        for number, optimiser in enumerate(self.optimiser.optimisers):
            for index, slots in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser{number}/{index}/{name}": value for name, value in slots.items()}
        save_tensors(path, tensors, {_KEY: self.position.model_dump_json()})

    def load(self, path: Path) -> None:
        tensors = load_tensors(path)

        def part(prefix: str) -> dict[str, torch.Tensor]:
            return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

        self.position = Position.parse(metadata_of(path).get(_KEY, ""), path)
        self.objective.load_state_dict(part("live/"))
        self.average.load_state_dict(part("average/"))
        for number, optimiser in enumerate(self.optimiser.optimisers):
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            for name, value in part(f"optimiser{number}/").items():
                index, slot = name.split("/")
                weight = weights[int(index)]
                # The fused kernels need each slot laid out in memory like its weight.
                restored = value.to(weight.device) if slot == "step" else torch.empty_like(weight).copy_(value)
                optimiser.state[weight][slot] = restored
