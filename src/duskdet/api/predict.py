"""`predict` and `stream`."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from duskdet.api.advice import Adviser
from duskdet.api.load import DEFAULT_MODEL, Model, as_detector
from duskdet.cameras.encoding import stated
from duskdet.cameras.rigs import RigLike
from duskdet.errors import DuskdetError, UsageError, first_of
from duskdet.inference import batch, resuming, sources
from duskdet.inference.batch import Outcome, Task
from duskdet.inference.classes import class_ids
from duskdet.inference.sources import Item
from duskdet.results import writers
from duskdet.results.formats import yolo
from duskdet.results.geometry import Layer
from duskdet.results.writers import MAP_FORMATS, Format
from duskdet.spec import ModelSpec
from duskdet.surveying.single_photos import Photos
from duskdet.types import Detections
from duskdet.types.result import TypedResult

Source = str | Path | None
log = logging.getLogger(__name__)
_FORMATS: tuple[Format, ...] = ("jsonl", "csv", *MAP_FORMATS, "coco", "yolo")


class Prediction(TypedResult):
    out: Path
    pairs: int
    errors: list[str]
    """One line for each file that could not be used. The output holds all the others."""

    def sentences(self) -> list[str]:
        return [f"Wrote the results for {self.pairs} {'pair' if self.pairs == 1 else 'pairs'} to {self.out}"]


def predict(
    visible: Source = None,
    infrared: Source = None,
    *,
    stacked: Source = None,
    out: str | Path,
    model: Model = DEFAULT_MODEL,
    rig: RigLike = None,
    min_score: float | None = None,
    classes: Sequence[str] | None = None,
    draw: Source = None,
    format: Format | None = None,
    bands: str | Sequence[str | None] | None = None,
    white_level: float | None = None,
    palette: str | None = None,
    polarity: str | None = None,
    field_of_view: float | None = None,
    cluster: str | None = None,
) -> Prediction:
    """Detect in files, folders or patterns, and write the results. After a kill, the same call carries on."""
    out, draw = Path(out), _path(draw)
    format = writers.format_of(out, _FORMATS, format)
    encoding = stated(bands, white_level, palette, polarity)
    if draw and format != "yolo" and draw.resolve().is_relative_to(out.resolve()):
        raise UsageError(f"{draw}: the pictures need a folder of their own, as {out} is a file")
    with resuming.claim_outputs(out, writers.companions(out, format), draw):
        detector = as_detector(model, classes)
        spec = detector.spec
        task = Task(detector.threshold(min_score), draw, class_ids(spec.classes, classes))
        items, errors = sources.gather(spec, _path(visible), _path(infrared), _path(stacked), rig, encoding)
        layer = Layer.of(spec, [item.georeference or item.local_grid for item in items])
        has_positions = format == "csv" or format in MAP_FORMATS
        items, photos = _with_poses(items, spec, field_of_view, has_positions)
        if writers.needs_the_earth(format, layer):
            photos.require_positions()
        if has_positions:
            photos.warn_of_unplaced()
        if format == "yolo":
            yolo.check_names(item.file_name for item in items)
        items = sources.with_zooms(items, detector)
        adviser = Adviser(detector)
        with resuming.open_journal(out, task, detector) as journal:
            units = [unit for item in items for unit in item.units()]
            keys = dict(zip(units, resuming.complete(journal, units, task, detector, _runner(cluster)), strict=True))
            outcomes = (Outcome.from_bytes(journal.get(key), spec.classes) for key in keys.values())
            results = map(photos.place, batch.results(items, adviser.watch(outcomes), errors))
            written = sum(bool(item.tiles) or keys[item.files] in journal.done for item in items)
            if written:
                writers.write(out, format, results, spec, layer)
            else:
                errors += [outcome.error for outcome in outcomes if outcome.error]
    if not written:
        raise first_of(errors)
    for error in errors:
        log.error("%s", error)
    _advise(adviser, items)
    return Prediction(out=out, pairs=written, errors=errors)


def stream(
    visible: Source = None,
    infrared: Source = None,
    *,
    stacked: Source = None,
    model: Model = DEFAULT_MODEL,
    rig: RigLike = None,
    min_score: float | None = None,
    classes: Sequence[str] | None = None,
    bands: str | Sequence[str | None] | None = None,
    white_level: float | None = None,
    palette: str | None = None,
    polarity: str | None = None,
    field_of_view: float | None = None,
) -> Iterator[tuple[str, Detections]]:
    """Each pair's id and detections, as they come. If files were unusable, raises after the last good one."""
    encoding = stated(bands, white_level, palette, polarity)
    detector = as_detector(model, classes)
    task = Task(detector.threshold(min_score), None, class_ids(detector.spec.classes, classes))
    items, errors = sources.gather(detector.spec, _path(visible), _path(infrared), _path(stacked), rig, encoding)
    items, _ = _with_poses(items, detector.spec, field_of_view)
    items = sources.with_zooms(items, detector)
    outcomes = batch.announced(batch.run_here(task, detector, [unit for item in items for unit in item.units()]))
    adviser = Adviser(detector)
    for result in batch.results(items, adviser.watch(outcome for _, outcome in outcomes), errors):
        yield result.id, Detections.concatenate(list(result.parts))
    _advise(adviser, items)
    if errors:
        raise DuskdetError("\n".join(errors))


def _advise(adviser: Adviser, items: Sequence[Item]) -> None:
    for sentence in adviser.advice([item.files for item in items if not item.tiles]):
        log.warning("%s", sentence)


def _path(source: Source) -> Path | None:
    return None if source is None else Path(source)


def _with_poses(
    items: list[Item], spec: ModelSpec, field_of_view: float | None, has_positions: bool = False
) -> tuple[list[Item], Photos]:
    """Tags are read only if the format holds positions, or the model takes its scale from the ground."""
    photos = Photos.read(items if has_positions or spec.ground_m else [], field_of_view)
    if spec.ground_m:
        items = photos.with_ground_resolution(items, spec.ground_m)
    return items, photos


def _runner(cluster: str | None) -> resuming.Runner:
    if not cluster:
        return batch.run_here
    from duskdet.cluster import run_all

    return partial(run_all, cluster)
