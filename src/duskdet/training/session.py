"""One process's part in a run: set up devices, data and model from the plan, and train."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning_fabric.strategies import DDPStrategy

from duskdet.evaluation.validation_set import ValidationSet
from duskdet.machine import cores
from duskdet.model_files import CHECKPOINT, locate, weights_of
from duskdet.models.devices import has_bfloat16, pick_device
from duskdet.models.family import Crops
from duskdet.models.network import LossOptions, Network
from duskdet.models.timm_backbones import TimmBackbone
from duskdet.models.user_parts import UserParts
from duskdet.models.weights import build, load_network, start_from
from duskdet.settings import Device
from duskdet.training.batch import Sampler
from duskdet.training.cache import build_cache
from duskdet.training.crops import CropSampler
from duskdet.training.device_crops import DeviceCropSampler, fits_on
from duskdet.training.loop import Budget, fit
from duskdet.training.monitor import Monitor
from duskdet.training.mosaics import MosaicSampler
from duskdet.training.objective import Objective
from duskdet.training.optimisers import FastOptimiser, PublishedOptimiser
from duskdet.training.plan import Plan
from duskdet.training.planning import with_model_box_type
from duskdet.training.state import State
from duskdet.types import Record

log = logging.getLogger(__name__)
_SHARD_FROM = 500
"""With this many records for each, every process caches and draws only from its own."""


def _connect(device: Device) -> Fabric:
    """Join the other processes, if `torchrun` started several."""
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    world, local = (int(os.environ.get(name, 1)) for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"))
    if world == 1:
        return Fabric(accelerator=pick_device(device), devices=1, plugins=[LightningEnvironment()])
    torch.set_num_threads(max(1, cores() // local))
    # Each process keeps its own batch norm statistics; those of the first are saved.
    strategy = DDPStrategy(cluster_environment=TorchElasticEnvironment(), broadcast_buffers=False)
    fabric = Fabric(accelerator=pick_device(device), strategy=strategy, devices=local, num_nodes=world // local)
    fabric.launch()
    return fabric


def run(
    plan: Plan, train: list[Record], validation: ValidationSet, folder: Path, network: Network | None = None
) -> State:
    """Train `network`, or else a new one, to the end of the plan's budget. Goes on from the folder's checkpoint."""
    settings, published = plan.settings, plan.published_recipe
    fabric = _connect(settings.device)
    device = fabric.device.type
    bfloat16 = _uses_bfloat16(plan, device)
    sampler = _sampler(fabric, plan, with_model_box_type(train, plan.spec), folder)
    budget = _budget(plan, sampler.steps_per_epoch)

    resuming = (folder / CHECKPOINT).exists()
    torch.manual_seed(settings.seed)
    start = None
    if network is None:
        network = new_network(plan)
        if plan.start and (not resuming or plan.share_of_start):
            start_from(network, load_network(weights_of(locate(plan.start))))
            start = deepcopy(network)
    objective = Objective(network, LossOptions(bool(published), plan.zoom), bfloat16)
    objective.to(fabric.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser: FastOptimiser | PublishedOptimiser
    if published:
        images_per_step = (settings.batch_size or 1) * fabric.world_size
        optimiser = PublishedOptimiser(
            objective, published, images_per_step, sampler.steps_per_epoch, fabric.world_size, timed=not budget.steps
        )
    else:
        optimiser = FastOptimiser(objective, bfloat16, plan.few_objects, plan.refines)
    state = State(objective, optimiser)
    if resuming:
        state.load(folder / CHECKPOINT)

    if fabric.is_global_zero:
        _announce(plan, len(train), fabric, bfloat16)
    monitor = Monitor(plan, validation, budget, device, bfloat16, folder)
    # The kernels that cuDNN picks by timing them differ from run to run, and a run by epochs must repeat exactly.
    with _cudnn_benchmark(not budget.steps):
        fit(fabric, state, sampler, budget, settings.seed, folder / CHECKPOINT, monitor)
    if start and plan.share_of_start:
        state.blend_average(start, plan.share_of_start)
    if fabric.world_size > 1:
        fabric.barrier()
        torch.set_num_threads(cores())
    return state


def new_network(plan: Plan) -> Network:
    """With random weights, except in a pretrained backbone."""
    if not plan.settings.backbone or plan.settings.scratch:
        return build(plan.spec)
    return build(plan.spec, UserParts(backbone=TimmBackbone.named(plan.settings.backbone).pretrained()))


def _uses_bfloat16(plan: Plan, device: str) -> bool:
    if plan.settings.precision != "auto":
        return plan.settings.precision == "bfloat16"
    published = plan.published_recipe
    return has_bfloat16(device) and (published is None or published.mixed_precision)


def _budget(plan: Plan, steps_per_epoch: int) -> Budget:
    epochs, minutes = plan.settings.epochs, plan.settings.minutes
    if epochs:
        return Budget(None, epochs * steps_per_epoch, observations=min(epochs, 50))
    assert minutes is not None
    return Budget(60 * minutes, None, observations=int(np.clip(4 * minutes**0.5, 2, 50)))


@contextmanager
def _cudnn_benchmark(enabled: bool) -> Iterator[None]:
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, enabled
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before


def _announce(plan: Plan, pairs: int, fabric: Fabric, bfloat16: bool) -> None:
    settings, spec, device = plan.settings, plan.spec, fabric.device.type
    log.info(
        "Training %s%s on %d pairs for %s (%s, %s; pixel scale %s; crops of %d px; %s)",
        spec.name,
        f" from {Path(plan.start).name}" if plan.start else "",
        pairs,
        f"{settings.epochs} epochs" if settings.epochs else f"{settings.minutes:g} min",
        device if fabric.world_size == 1 else f"{fabric.world_size} x {device}",
        "bfloat16" if bfloat16 else "float32",
        f"to fit {spec.fit}" if spec.fit else f"{spec.pixel_scale:.2g}",
        settings.crop,
        "seen from above" if plan.from_above else "level view",
    )


def _sampler(fabric: Fabric, plan: Plan, train: list[Record], folder: Path) -> Sampler:
    settings, spec = plan.settings, plan.spec
    assert settings.crop and settings.batch_size
    sharded = len(train) >= _SHARD_FROM * fabric.world_size
    own = train[fabric.global_rank :: fabric.world_size] if sharded else train
    cache = build_cache(own, spec, folder if folder.is_dir() else None, plan.zoom)
    crops = Crops(settings.crop * plan.zoom, settings.batch_size)
    seed = settings.seed, fabric.global_rank
    sharing = 1 if sharded else fabric.world_size
    sampler: Sampler
    if published := plan.published_recipe:
        sampler = MosaicSampler(cache, published, crops, seed, spec.cameras, sharing)
    else:
        arguments = cache, spec, crops, seed, plan.from_above, sharing, plan.refines
        on_device = fits_on(fabric.device, cache)
        sampler = DeviceCropSampler(*arguments).to(fabric.device) if on_device else CropSampler(*arguments)
    # Shards differ a little in size, and all processes must take the same number of steps.
    sampler.steps_per_epoch = fabric.broadcast(sampler.steps_per_epoch)
    return sampler
