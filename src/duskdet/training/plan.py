"""Settings resolved against the data: everything that decides a run. Saved as settings.json, and read to resume."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from duskdet import model_files
from duskdet.datasets import leaks, splits
from duskdet.datasets.dataset import Dataset, cameras_of, fingerprint
from duskdet.datasets.description import Description
from duskdet.datasets.protocols import benchmark
from duskdet.errors import InputError, UsageError
from duskdet.ops.preprocess import scale_for
from duskdet.ops.sampling import evenly_spaced
from duskdet.settings import Rule, TrainSettings
from duskdet.spec import PRESETS, STRIDE, Dusk, Esm, ModelSpec, ThermalRule, Versioned, preset_spec
from duskdet.training import geometry
from duskdet.training.losses.esm import with_fitting_anchors
from duskdet.types import Record

DEFAULT_MINUTES = 2
_MAX_HASHES = 2000


class Plan(Versioned):
    data: str
    description: Description
    settings: TrainSettings
    """With the budget, crop and batch size filled in."""
    spec: ModelSpec
    fingerprint: str
    from_above: bool
    """Whether the images have no up and down, so that crops may be turned."""
    start: str | None = None
    """The model whose weights the run begins with."""
    zoom: int = 1
    """How many times larger than the network's input the images are loaded."""
    rule: Rule = "coco"

    def to_json(self) -> str:
        """Whole, except that the description holds only what was stated: a stated fold and the default one differ."""
        stated = self.description.model_dump(mode="json", exclude_unset=True)
        return json.dumps(self.model_dump(mode="json") | {"description": stated}, indent=1)


@dataclass(frozen=True)
class Division:
    train: list[Record]
    val: list[Record]
    """Chooses the score threshold. The training records, if there are too few to hold any out."""
    val_name: str


def divide(dataset: Dataset, settings: TrainSettings) -> Division:
    train = dataset.split("train") or [record for record in dataset.records if record.split is None]
    if not any(record.labels.required.any() for record in train):
        raise InputError(dataset.root, "no training pair has a labelled object")
    name = benchmark(settings.protocol).split if settings.protocol else "val"
    if val := dataset.split(name):
        return Division(train, val, name)
    if settings.protocol:
        raise InputError(dataset.root, f"has no {name} split, which the protocol {settings.protocol} scores on")
    train, val = splits.hold_out(train)
    return Division(train, val or train, "held out" if val else "train")


def make_plan(
    data: Path, description: Description, dataset: Dataset, train: Sequence[Record], settings: TrainSettings
) -> Plan:
    spec = _starting_spec(settings, dataset)
    shape, published = spec.architecture, settings.recipe == "paper"
    protocol = benchmark(settings.protocol) if settings.protocol else None
    if published and isinstance(shape, Dusk):
        raise UsageError("--recipe paper needs one of the papers' models, such as isdg-net or esm-yolo-plus")
    if settings.oriented and dataset.box_type != "oriented":
        raise InputError(
            dataset.root, f"its labels are {dataset.box_type}, so there are no angles for --oriented to learn"
        )
    if not isinstance(shape, Dusk) and (settings.oriented or dataset.box_type == "points"):
        raise UsageError(f"{spec.name} gives horizontal boxes only; use dusk-n for oriented boxes and points")

    cameras = cameras_of(train)
    only = settings.only or (
        shape.fusion if isinstance(shape, Esm) and shape.fusion in ("visible", "infrared") else None
    )
    if only and only not in cameras:
        raise InputError(dataset.root, f"has no {only} images")
    ground = [record.ground_m for record in train if record.ground_m]
    fit = settings.image_size or (
        protocol.image_size if protocol else 512 if published and not settings.pixel_scale else None
    )
    spec = spec.replace(
        classes=dataset.classes,
        box_type="oriented" if settings.oriented else "points" if dataset.box_type == "points" else "boxes",
        cameras=(only,) if only else cameras,
        fit=fit,
        fill=114 if published else 0,
        ground_m=round(float(np.median(ground)), 4) if ground else None,
        point_radius=dataset.point_radius,
        thermal=ThermalRule(keep_8bit=bool(ground) or published),
    )
    from_above = bool(ground) or geometry.seen_from_above(train, dataset.box_type)
    start = _start(settings, dataset, from_above)
    spec = _with_images(spec, train, _stored_spec(start) if start else spec)
    train = with_model_box_type(train, spec)
    spec = geometry.with_geometry(
        spec, train, settings.pixel_scale or (1 if published or dataset.box_type == "points" else None)
    )
    if isinstance(shape, Esm):
        sides = np.concatenate(
            [record.labels.sides * scale_for(spec, record.size, record.ground_m) for record in train]
        )
        spec = spec.replace(architecture=with_fitting_anchors(shape, sides))

    zoom, crops, epochs = 1, geometry.crops_for(spec), None
    if published:
        longest = max(max(record.size) for record in train)
        esm = isinstance(shape, Esm)
        zoom = 2 if esm and fit and longest >= 2 * fit else 1
        crops = geometry.Crops(fit or -(-round(longest * spec.pixel_scale) // STRIDE) * STRIDE, 2 if esm else 24)
        spec, epochs = spec.replace(pyramid=1), 300 if esm else 200
    budget = (
        {} if settings.minutes or settings.epochs else {"epochs": epochs} if epochs else {"minutes": DEFAULT_MINUTES}
    )
    return Plan(
        data=str(data),
        description=description.replace(path=description.path.resolve()),
        settings=settings.replace(
            crop=settings.crop or crops.side, batch_size=settings.batch_size or crops.batch_size, **budget
        ),
        spec=spec,
        fingerprint=fingerprint(dataset.records),
        from_above=from_above,
        start=start,
        zoom=zoom,
        rule=protocol.rule if protocol else "coco",
    )


def with_model_box_type(records: Sequence[Record], spec: ModelSpec) -> list[Record]:
    """Oriented labels become their envelopes, unless the model is oriented too."""
    return [
        record if spec.box_type == "oriented" else replace(record, labels=replace(record.labels, corners=None))
        for record in records
    ]


def _with_images(spec: ModelSpec, train: Sequence[Record], before: ModelSpec) -> ModelSpec:
    """A model has seen its own training images, and those of the model that it started from."""
    digests = {*before.trained_on.split(), *(record.digest for record in train)}
    looks = {
        *before.perceptual_hashes.split(),
        *(f"{look:x}" for look in leaks.perceptual_hashes(evenly_spaced(train, _MAX_HASHES))),
    }
    return spec.replace(trained_on=" ".join(sorted(digests)), perceptual_hashes=" ".join(sorted(looks)))


def _start(settings: TrainSettings, dataset: Dataset, from_above: bool) -> str | None:
    """dusk-n starts from `street`, unless that is no help or has seen the data, which would flatter the score."""
    if settings.model not in PRESETS:
        if settings.scratch:
            raise UsageError(f"--scratch needs a preset, and {settings.model} is a trained model")
        return settings.model
    if settings.scratch or from_above:
        return None
    # By its full path, as a run folder of the same name would otherwise take its place.
    street = str(model_files.BUNDLED / "street")
    spec = _stored_spec(street)
    fits = PRESETS[settings.model] == spec.architecture
    return street if fits and not leaks.any_seen(dataset.records, spec) else None


def starting_weights(model: str) -> Path:
    weights = model_files.locate(model).weights
    if weights is None:
        raise InputError(model, "is an export; fine-tuning needs the run folder or its model.safetensors")
    return weights


def _stored_spec(model: str) -> ModelSpec:
    return model_files.spec_of_weights(starting_weights(model))


def _starting_spec(settings: TrainSettings, dataset: Dataset) -> ModelSpec:
    spec = preset_spec(settings.model, dataset.classes) if settings.model in PRESETS else _stored_spec(settings.model)
    switches = {name: value for name in ("fusion", "reconstruction", "levels") if (value := getattr(settings, name))}
    if switches and not isinstance(spec.architecture, Esm):
        raise UsageError(f"--{next(iter(switches))} applies to the ESM models only")
    if "levels" in switches:
        switches["anchors"] = None
    suppression = spec.suppression.replace(method=settings.suppression or spec.suppression.method)
    return spec.replace(architecture=spec.architecture.replace(**switches), suppression=suppression)
