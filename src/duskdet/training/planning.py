"""Resolving the user's settings against the data, into a plan."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from duskdet.cameras.class_names import meaning, most_alike
from duskdet.datasets import leaks
from duskdet.datasets.dataset import Dataset, cameras_of, fingerprint
from duskdet.datasets.description import Description
from duskdet.datasets.protocols import benchmark
from duskdet.errors import InputError, UsageError
from duskdet.inference.zooms import side_range
from duskdet.model_files import BASE, BUNDLED, locate, spec_of_weights, weights_of, with_image_hashes
from duskdet.models.families import family_of, preset_names, preset_spec, with_options
from duskdet.models.family import Crops, PublishedRecipe
from duskdet.settings import FULL_RATE_OBJECTS, TrainSettings
from duskdet.spec import STRIDE, BoxType, ModelSpec, ThermalRule
from duskdet.training import geometry
from duskdet.training.division import Division, divide
from duskdet.training.plan import Plan, data_digest
from duskdet.training.view import seen_from_above
from duskdet.types import Camera, Record

log = logging.getLogger(__name__)
DEFAULT_MINUTES = 2
_FEW_OBJECTS = 300
"""With fewer, a trained model keeps its own scale if that is near the one that they suggest."""


def make_plan(
    data: Path,
    description: Description,
    dataset: Dataset,
    settings: TrainSettings,
    own: ModelSpec | None = None,
    batch_factor: int = 1,
) -> Plan:
    """`own` is the spec of a network that the user passed in, which takes the place of `settings.model`.

    `batch_factor` enlarges the default batch of a run by minutes. One by epochs would lose steps by it.
    """
    division = divide(dataset, settings.protocol)
    train = division.train
    base = (own or _base_spec(settings, dataset)).as_newest_version()
    if settings.backbone:
        base, settings = _with_backbone(base, settings)
    trained = bool(own.trained_on) if own else settings.model not in preset_names()
    published = _published_recipe(base, settings)
    spec = _with_task(with_options(base, settings.architecture_options), dataset, train, settings, published)
    from_above = _from_above(spec, dataset, train, settings)
    start, before = (None, base) if own else _start(settings, base, spec, division)
    spec = leaks.having_seen(spec, before, train)

    train = with_model_box_type(train, spec)
    spec = _with_geometry(spec, base, trained, train, settings)
    family = family_of(spec)
    config = family.fitted_to(family.config(spec), geometry.object_sides(train, spec))
    spec = spec.replace(architecture=family.architecture(config))

    zoom, crops = 1, geometry.crops_for(spec)
    if published:
        zoom, crops = _whole_images(spec, train, published)
        spec = spec.replace(pyramid=1)
    elif not settings.epochs:
        crops = replace(crops, batch_size=crops.batch_size * batch_factor)
    return Plan(
        data=str(data),
        description=description.replace(path=description.path.resolve()),
        settings=_completed(settings, crops, published),
        spec=spec,
        fingerprint=fingerprint(dataset.records),
        data_digest=data_digest(dataset),
        from_above=from_above,
        start=start,
        refines=bool(trained or start) and not published and _knows_relatives(before, spec),
        few_objects=_few_known_objects(before, spec, train) if trained or start else None,
        zoom=zoom,
        rule=benchmark(settings.protocol).rule if settings.protocol else "coco",
    )


def stored_spec(model: str) -> ModelSpec:
    weights = weights_of(locate(model))
    return with_image_hashes(spec_of_weights(weights), weights)


def thermal_rule(on_map: bool, published: bool = False) -> ThermalRule:
    return ThermalRule(keep_8bit=on_map or published, scale_reflectance=on_map)


def with_model_box_type(records: Sequence[Record], spec: ModelSpec) -> list[Record]:
    """Oriented labels become their envelopes, unless the model is oriented too."""
    if spec.box_type == "oriented":
        return list(records)
    return [replace(record, labels=replace(record.labels, corners=None)) for record in records]


def _base_spec(settings: TrainSettings, dataset: Dataset) -> ModelSpec:
    if settings.model in preset_names():
        return preset_spec(settings.model, dataset.classes)
    spec = stored_spec(settings.model)
    if user_code := spec.architecture.user_code:
        raise InputError(
            settings.model,
            f"needs the code of {', '.join(user_code.modules)}: give the run and your modules to duskdet.create_model, "
            "and train that",
        )
    return spec


def _with_backbone(spec: ModelSpec, settings: TrainSettings) -> tuple[ModelSpec, TrainSettings]:
    from duskdet.models.timm_backbones import TimmBackbone

    if settings.model not in preset_names():
        raise UsageError(f"--backbone needs a preset, and {settings.model} is a trained model that has its own")
    backbone = TimmBackbone.named(settings.backbone or "")
    return backbone.put_into(spec), settings.replace(backbone=backbone.source)


def _published_recipe(spec: ModelSpec, settings: TrainSettings) -> PublishedRecipe | None:
    if settings.recipe != "paper":
        return None
    recipe = family_of(spec).published_recipe
    if recipe is None:
        raise UsageError("--recipe paper needs one of the papers' models, such as isdg-net or esm-yolo-plus")
    return recipe


def _with_task(
    spec: ModelSpec,
    dataset: Dataset,
    train: Sequence[Record],
    settings: TrainSettings,
    published: PublishedRecipe | None,
) -> ModelSpec:
    """What the model shall find, and in what kind of images."""
    ground = [record.ground_m for record in train if record.ground_m]
    return spec.replace(
        classes=dataset.classes,
        box_type=_box_type(spec, dataset, settings),
        cameras=_cameras(spec, dataset, train, settings),
        fit=_image_size(settings, published),
        frame_sides=side_range(record.size for record in dataset.records),
        any_camera=False,
        fixed_scale=False,
        fill=published.fill if published else 0,
        ground_m=round(float(np.median(ground)), 4) if ground else None,
        point_radius=dataset.point_radius,
        thermal=thermal_rule(bool(ground), bool(published)),
        suppression=spec.suppression.replace(method=settings.suppression or spec.suppression.method),
    )


def _box_type(spec: ModelSpec, dataset: Dataset, settings: TrainSettings) -> BoxType:
    if settings.oriented and dataset.box_type != "oriented":
        raise InputError(
            dataset.root, f"its labels are {dataset.box_type}, so there are no angles for --oriented to learn"
        )
    box_type = "boxes" if dataset.box_type == "oriented" and not settings.oriented else dataset.box_type
    if box_type not in family_of(spec).box_types:
        raise UsageError(f"{spec.name} gives horizontal boxes only; use dusk-n for oriented boxes and points")
    return box_type


def _cameras(spec: ModelSpec, dataset: Dataset, train: Sequence[Record], settings: TrainSettings) -> tuple[Camera, ...]:
    present, family = cameras_of(train), family_of(spec)
    only = settings.only or family.only_camera(family.config(spec))
    if only and only not in present:
        raise InputError(dataset.root, f"has no {only} images")
    return (only,) if only else present


def _image_size(settings: TrainSettings, published: PublishedRecipe | None) -> int | None:
    if settings.image_size:
        return settings.image_size
    if settings.protocol:
        return benchmark(settings.protocol).image_size
    return published.image_size if published and not settings.pixel_scale else None


def _from_above(spec: ModelSpec, dataset: Dataset, train: Sequence[Record], settings: TrainSettings) -> bool:
    if settings.view != "auto":
        return settings.view == "above"
    return spec.ground_m is not None or seen_from_above(train, dataset.box_type)


def _start(
    settings: TrainSettings, named: ModelSpec, spec: ModelSpec, division: Division
) -> tuple[str | None, ModelSpec]:
    """The model to start from and its spec, or None and the `named` spec.

    A preset starts from the base model if that fits it, unless it has seen images that will be scored.
    """
    if settings.model not in preset_names():
        if settings.scratch:
            raise UsageError(f"--scratch needs a preset, and {settings.model} is a trained model")
        return settings.model, named
    # By its full path, as a run folder of the same name would otherwise take its place.
    base = str(BUNDLED / BASE)
    if settings.scratch or spec.backbone or (stored := stored_spec(base)).architecture != spec.architecture:
        return None, named
    if leaks.any_seen([*division.val, *(division.threshold or ())], stored):
        log.info("The base model has seen some of the validation images, so this run starts from scratch")
        return None, named
    return base, stored


def _with_geometry(
    spec: ModelSpec, base: ModelSpec, trained: bool, train: Sequence[Record], settings: TrainSettings
) -> ModelSpec:
    """The pixel scale and the pyramid."""
    if spec.fit:
        return geometry.with_pyramid(spec, train)
    if settings.pixel_scale or settings.recipe == "paper" or spec.box_type == "points":
        return geometry.with_pyramid(spec.replace(pixel_scale=settings.pixel_scale or 1), train)
    suggested = geometry.coarsest_scale(spec, train)
    near = 1 / 1.6 < suggested / base.pixel_scale < 1.6
    if not (trained and not base.fit and near and _objects(train) < _FEW_OBJECTS):
        return geometry.with_pyramid(spec.replace(pixel_scale=suggested), train)
    kept = spec.replace(pixel_scale=base.pixel_scale, ground_m=spec.ground_m or base.ground_m)
    kept = geometry.with_pyramid(kept, train)
    return kept.replace(longest=max(kept.longest, base.longest)) if kept.pyramid == base.pyramid else kept


def _objects(records: Sequence[Record]) -> int:
    return sum(int(record.labels.required.sum()) for record in records)


def _knows_relatives(base: ModelSpec, spec: ModelSpec) -> bool:
    return base.box_type == spec.box_type and all(most_alike(name, base.classes) is not None for name in spec.classes)


def _few_known_objects(base: ModelSpec, spec: ModelSpec, train: Sequence[Record]) -> int | None:
    knows_classes = {*map(meaning, spec.classes)} <= {*map(meaning, base.classes)}
    few = _objects(train) < FULL_RATE_OBJECTS
    return _objects(train) if few and knows_classes and base.box_type == spec.box_type else None


def _whole_images(spec: ModelSpec, train: Sequence[Record], published: PublishedRecipe) -> tuple[int, Crops]:
    """The zoom at which the papers' recipes load the images, and a crop that holds a whole one."""
    longest = max(max(record.size) for record in train)
    if spec.fit is None:
        side = math.ceil(round(longest * spec.pixel_scale) / STRIDE) * STRIDE
        return 1, Crops(side, published.batch_size)
    zoom = published.load_zoom if longest >= published.load_zoom * spec.fit else 1
    return zoom, Crops(spec.fit, published.batch_size)


def _completed(settings: TrainSettings, crops: Crops, published: PublishedRecipe | None) -> TrainSettings:
    settings = settings.replace(crop=settings.crop or crops.side, batch_size=settings.batch_size or crops.batch_size)
    if settings.minutes or settings.epochs:
        return settings
    return settings.replace(epochs=published.epochs) if published else settings.replace(minutes=DEFAULT_MINUTES)
