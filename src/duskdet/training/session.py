"""One process's part in a run: set up devices, data and model from the plan, and train."""

import logging
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from lightning_fabric.strategies import DDPStrategy

from duskdet.cameras.pairs import read_pair
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.infer import infer
from duskdet.machine import cores
from duskdet.model_files import CHECKPOINT
from duskdet.models.blocks import Network
from duskdet.models.deployed import TorchBackend, has_bfloat16, pick_device
from duskdet.models.weights import build, load_network, start_from
from duskdet.ops.preprocess import prepare
from duskdet.ops.sampling import evenly_spaced
from duskdet.spec import Dusk, Esm
from duskdet.training.batch import Sampler
from duskdet.training.cache import build_cache
from duskdet.training.crops import CropSampler
from duskdet.training.geometry import Crops
from duskdet.training.loop import Budget, Observer, fit
from duskdet.training.mosaics import Mosaics, MosaicSampler
from duskdet.training.objective import Objective
from duskdet.training.optimisers import FastRecipe, PaperRecipe
from duskdet.training.plan import Plan, starting_weights, with_model_box_type
from duskdet.training.state import State
from duskdet.types import BANDS, Record

log = logging.getLogger(__name__)
_SHARD_FROM = 500
"""With this many records for each, every process caches and draws only from its own."""


def _connect(device: str) -> Fabric:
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


def run(plan: Plan, train: list[Record], validation: ValidationSet, folder: Path) -> State:
    settings, spec = plan.settings, plan.spec
    fabric = _connect(settings.device)
    device, published = fabric.device.type, settings.recipe == "paper"
    # ISDG-Net's paper trains in full precision.
    mixed = has_bfloat16(device) and (not published or isinstance(spec.architecture, Esm))
    bfloat16 = mixed if settings.precision == "auto" else settings.precision == "bfloat16"
    torch.backends.cudnn.benchmark = settings.epochs is None
    sampler = _sampler(fabric, plan, with_model_box_type(train, spec), folder)

    resuming = (folder / CHECKPOINT).exists()
    torch.manual_seed(settings.seed)
    network = build(spec)
    if not resuming and plan.start:
        start_from(network, load_network(starting_weights(plan.start)))
    objective = Objective(network, published, plan.zoom, bfloat16).to(fabric.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    recipe: FastRecipe | PaperRecipe
    if published:
        images_per_step = (settings.batch_size or 1) * fabric.world_size
        recipe = PaperRecipe(
            objective, isinstance(spec.architecture, Esm), images_per_step, sampler.steps_per_epoch, fabric.world_size
        )
    else:
        recipe = FastRecipe(objective, bfloat16)
    state = State(objective, recipe)
    if resuming:
        state.load(folder / CHECKPOINT)

    if fabric.is_global_zero:
        log.info(
            "Training %s from %s on %d pairs for %s (%s, %s; pixel scale %s; crops of %d px)",
            spec.name,
            Path(plan.start).name if plan.start else "scratch",
            len(train),
            f"{settings.epochs} epochs" if settings.epochs else f"{settings.minutes:g} min",
            device if fabric.world_size == 1 else f"{fabric.world_size} x {device}",
            "bfloat16" if bfloat16 else "float32",
            f"to fit {spec.fit}" if spec.fit else f"{spec.pixel_scale:.2g}",
            settings.crop,
        )
    observations = (
        min(settings.epochs, 50) if settings.epochs else int(np.clip(4 * (settings.minutes or 0) ** 0.5, 2, 50))
    )
    steps = settings.epochs * sampler.steps_per_epoch if settings.epochs else None
    budget = Budget(settings.minutes and settings.minutes * 60, steps, observations)
    fit(
        fabric,
        state,
        sampler,
        budget,
        settings.seed,
        folder / CHECKPOINT,
        _observer(plan, validation, device, bfloat16, folder),
    )
    if fabric.world_size > 1:
        fabric.barrier()
        torch.set_num_threads(cores())
    return state


def _sampler(fabric: Fabric, plan: Plan, train: list[Record], folder: Path) -> Sampler:
    settings, spec = plan.settings, plan.spec
    assert settings.crop and settings.batch_size
    sharded = len(train) >= _SHARD_FROM * fabric.world_size
    cache = build_cache(
        train[fabric.global_rank :: fabric.world_size] if sharded else train,
        spec,
        folder if folder.is_dir() else None,
        plan.zoom,
    )
    seed, sharing = (settings.seed, fabric.global_rank), 1 if sharded else fabric.world_size
    sampler: Sampler
    if settings.recipe == "fast":
        sampler = CropSampler(cache, spec, Crops(settings.crop, settings.batch_size), seed, plan.from_above, sharing)
    else:
        own = (
            {"max_aspect": 20, "infrared_gain": 0, "plain_share": 0}
            if isinstance(spec.architecture, Esm)
            else {"max_aspect": 100, "infrared_gain": 0.4, "plain_share": 0.05}
        )
        channels = np.zeros(4, np.uint8)
        for camera in spec.cameras:
            channels[BANDS[camera]] = 1
        sampler = MosaicSampler(
            cache, Mosaics(settings.crop * plan.zoom, settings.batch_size, **own), seed, channels, sharing
        )
    # Shards differ a little in size, and all processes must take the same number of steps.
    sampler.steps_per_epoch = fabric.broadcast(sampler.steps_per_epoch)
    return sampler


def _observer(plan: Plan, validation: ValidationSet, device: str, bfloat16: bool, folder: Path) -> Observer:
    """Scores a few validation pairs for the curves. It chooses nothing, and costs about 2% of the budget."""
    spec = plan.spec
    validation = replace(
        validation, records=evenly_spaced(validation.records, 40 if isinstance(spec.architecture, Dusk) else 16)
    )
    canvases = [prepare(read_pair(record.files), spec) for record in validation.records]

    def observe(network: Network, row: dict[str, float]) -> dict[str, float]:
        backend = TorchBackend(network, device, bfloat16)
        scored = validation.score([infer(canvas, backend, spec, 0.01) for canvas in canvases], spec)
        summary = scored.summary(scored.best_threshold())
        row = row | {key: summary[key] for key in ("map50", "map50_95", "precision", "recall")}
        if plan.settings.tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            with SummaryWriter(folder / "tensorboard") as writer:
                for key in row.keys() - {"step"}:
                    writer.add_scalar(key, row[key], row["step"])
        return row

    return observe
