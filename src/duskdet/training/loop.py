"""The one training loop, on Lightning Fabric."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import torch
from lightning_fabric import Fabric

from duskdet.errors import DuskdetError
from duskdet.machine import ordered_map, reuse_freed_memory
from duskdet.models.network import Network
from duskdet.progress import Progress
from duskdet.training.batch import Batch, Sampler
from duskdet.training.optimisers import Step
from duskdet.training.state import State

CHECKPOINT_EVERY_S = 5.0
"""At the least; and never so often that saving takes over 1% of the time."""
Observer = Callable[[Network, dict[str, float]], dict[str, float]]
"""Given the averaged network and a row of the history, returns the row with validation scores added."""


@dataclass(frozen=True)
class Budget:
    seconds: float | None
    steps: int | None
    observations: int

    def progress(self, step: int, seconds: float) -> float:
        return step / self.steps if self.steps else seconds / (self.seconds or 1)


def fit(
    fabric: Fabric, state: State, sampler: Sampler, budget: Budget, seed: int, checkpoint: Path, observe: Observer
) -> None:
    """Train until the budget is spent, from wherever `state` stands."""
    reuse_freed_memory()
    model: torch.nn.Module = state.objective.train()
    if fabric.world_size > 1:
        model = fabric.setup_module(model, move_to_device=False)
    step, images, history = state.position.step, state.position.images, state.position.history
    start = time.monotonic() - state.position.seconds
    progress = budget.progress(step, state.position.seconds)
    next_save, losses = time.monotonic() + CHECKPOINT_EVERY_S, []

    def batches() -> Iterator[Batch]:
        def draw(ahead: int) -> Batch:
            return sampler.batch(ahead, ahead / budget.steps if budget.steps else progress)

        # On a CPU the network wants every core, and drawing beside it only gets in its way.
        return (ordered_map if fabric.device.type == "cuda" else map)(draw, count(step))

    with Progress("Training", shown=fabric.is_global_zero) as display:
        for batch in batches() if progress < 1 else ():
            _seed_dropout(fabric, seed, step)
            loss = model(batch)
            loss.backward()
            decay = state.optimiser.update(Step(step, progress))
            if decay is not None:
                state.update_average(decay)
            losses.append(loss.detach())
            step, images = step + 1, images + len(batch.images) * fabric.world_size
            seconds = _shared(fabric, time.monotonic() - start)
            progress = budget.progress(step, seconds)

            due = min(progress, 1) * budget.observations >= len(history) + 1
            saving = decay is not None and time.monotonic() >= next_save
            if (due or saving) and not math.isfinite(mean_loss := torch.stack(losses).mean().item()):
                raise DuskdetError(
                    f"training diverged at step {step}; try --precision float32 or a larger --batch-size"
                )
            if due:
                row = {
                    "step": step,
                    "epoch": step / sampler.steps_per_epoch,
                    "minutes": seconds / 60,
                    "loss": mean_loss,
                }
                if fabric.is_global_zero:
                    row = observe(state.average, row)
                history, losses = (*history, row), []
            if saving or progress >= 1:
                state.position = state.position.replace(step=step, seconds=seconds, images=images, history=history)
                began = time.monotonic()
                if fabric.is_global_zero:
                    state.save(checkpoint)
                next_save = began + max(CHECKPOINT_EVERY_S, 100 * (time.monotonic() - began))
            latest = history[-1] if history else {}
            display.update(
                progress, "  ".join(f"{key} {latest[key]:.3f}" for key in ("loss", "map50") if key in latest)
            )
            if progress >= 1:
                break


def _shared(fabric: Fabric, seconds: float) -> float:
    """The first process's clock, so that all follow one schedule and stop at the same step."""
    if fabric.world_size == 1:
        return seconds
    clock = torch.tensor(seconds, dtype=torch.float64, device=fabric.device)
    torch.distributed.broadcast(clock, 0)
    return clock.item()


def _seed_dropout(fabric: Fabric, seed: int, step: int) -> None:
    generator = (
        torch.cuda.default_generators[fabric.device.index] if fabric.device.type == "cuda" else torch.default_generator
    )
    generator.manual_seed(hash((seed, fabric.global_rank, step)) % 2**63)
