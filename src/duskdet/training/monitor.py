"""Scoring a few validation pairs during training, for the curves. It chooses nothing."""

import time
from dataclasses import replace
from pathlib import Path

from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.infer import infer
from duskdet.models.deployed import TorchBackend
from duskdet.models.families import family_of
from duskdet.models.network import Network
from duskdet.training.loop import Budget
from duskdet.training.plan import Plan

_MAX_TIME_SHARE = 0.04
"""Of a budget in minutes. On a slow or busy machine, fewer pairs are scored."""
_MIN_SCORE = 0.01
_MAX_DETECTIONS = 1000
"""Per pair. A network that has hardly begun to learn sees objects everywhere."""


class Monitor:
    def __init__(
        self, plan: Plan, validation: ValidationSet, budget: Budget, device: str, bfloat16: bool, folder: Path
    ) -> None:
        self._spec, self._device, self._bfloat16 = plan.spec, device, bfloat16
        self._validation = validation.sample(40 if family_of(plan.spec).lightweight else 16)
        self._canvases = [validation.canvas(record, plan.spec) for record in self._validation.records]
        self._allowed_s = budget.seconds * _MAX_TIME_SHARE / budget.observations if budget.seconds else float("inf")
        self._tensorboard = folder / "tensorboard" if plan.settings.tensorboard else None

    def __call__(self, network: Network, row: dict[str, float]) -> dict[str, float]:
        """The row of the history, with the scores added."""
        deadline = time.monotonic() + self._allowed_s
        backend = TorchBackend(network, self._device, self._bfloat16)
        found = []
        for canvas in self._canvases:
            found.append(infer(canvas, backend, self._spec, _MIN_SCORE)[:_MAX_DETECTIONS])
            if time.monotonic() > deadline:
                break
        scored = replace(self._validation, records=self._validation.records[: len(found)]).score(found, self._spec)
        summary = scored.summary(scored.best_threshold())
        row = row | {key: summary[key] for key in ("map50", "map50_95", "precision", "recall")}
        if self._tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            with SummaryWriter(self._tensorboard) as writer:
                for key in row.keys() - {"step"}:
                    writer.add_scalar(key, row[key], row["step"])
        return row
