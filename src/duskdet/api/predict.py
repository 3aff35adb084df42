"""`predict` and `stream`."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from duskdet.api.load import DEFAULT_MODEL, Model, as_detector
from duskdet.cameras.pairs import FALSE_COLOUR
from duskdet.cameras.rigs import RigLike
from duskdet.errors import DuskdetError, InputError
from duskdet.inference import batch, sources
from duskdet.inference.batch import Outcome, Task
from duskdet.inference.detector import Detector
from duskdet.inference.journal import Journal, stamp
from duskdet.io import files
from duskdet.progress import counted
from duskdet.results import writers
from duskdet.results.writers import Format
from duskdet.types import Detections, PairFiles

Source = str | Path | None
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prediction:
    out: Path
    pairs: int
    errors: list[str]
    """One line for each file that could not be used. The output holds all the others."""


def predict(
    visible: Source = None,
    infrared: Source = None,
    *,
    stacked: Source = None,
    out: str | Path,
    model: Model = DEFAULT_MODEL,
    rig: RigLike = None,
    min_score: float | None = None,
    draw: Source = None,
    format: Format | None = None,
    cluster: str | None = None,
) -> Prediction:
    """Detect in files, folders or patterns, and write the results. After a kill, the same call carries on."""
    out = Path(out)
    format = writers.format_of(out, ("jsonl", "csv", "geojson", "coco", "yolo"), format)
    files.ensure_new(out)
    detector = as_detector(model)
    items, errors = sources.gather(detector.spec, _path(visible), _path(infrared), _path(stacked), rig)
    if format == "geojson" and (plain := next((item for item in items if not item.georeference), None)):
        raise InputError(plain.files.path, "is not georeferenced, so it has no place in GeoJSON; write .jsonl or .csv")
    task = Task(detector.threshold(min_score), _path(draw))
    if task.draw:
        if not (Journal.path_for(out).exists() and (task.draw / files.OUTPUT_MARKER).exists()):
            files.ensure_new(task.draw)
        files.output_folder(task.draw)
    units = [unit for item in items for unit in item.units()]
    job = stamp(detector.engine.file), detector.runtime, detector.precision, detector.spec.suppression, task
    with Journal(out, job) as journal:
        keys = {unit: journal.key(unit) for unit in units}
        _fill(journal, list(keys.values()), units, task, detector, cluster)
        outcomes = (Outcome.from_bytes(journal.get(key), detector.spec.classes) for key in keys.values())
        found = batch.results(items, outcomes, errors)
        if written := sum(bool(item.tiles) or keys[item.files] in journal.done for item in items):
            writers.write(out, format, found, detector.spec)
        else:
            list(found)
    if not written:
        raise DuskdetError(errors[0] + (f" (and {len(errors) - 1} more files fail)" if len(errors) > 1 else ""))
    for error in errors:
        log.error("%s", error)
    return Prediction(out, written, errors)


def _path(source: Source) -> Path | None:
    return None if source is None else Path(source)


def _fill(
    journal: Journal, keys: list[bytes], units: Sequence[PairFiles], task: Task, detector: Detector, cluster: str | None
) -> None:
    """Do the units that the journal lacks."""
    open_ = [index for index, key in enumerate(keys) if key not in journal.done]
    if len(open_) < len(keys):
        log.info("Resuming: %d of %d are done", len(keys) - len(open_), len(keys))
    pending = [units[index] for index in open_]
    outcomes: Iterator[tuple[int, Outcome]]
    if cluster and pending:
        from duskdet.cluster import run_all

        outcomes = (
            (index, Outcome.from_bytes(stored, ())) for index, stored in run_all(cluster, task, detector, pending)
        )
    else:
        outcomes = enumerate(task.run_all(detector, pending))
    for index, outcome in _announced(counted(outcomes, len(pending), "Predicting")):
        journal.add(keys[open_[index]], outcome.to_bytes(), failed=bool(outcome.error))


def _announced(outcomes: Iterator[tuple[int, Outcome]]) -> Iterator[tuple[int, Outcome]]:
    """Log each outcome's notices; that about false colour, which would fit every file, only once."""
    said = False
    for index, outcome in outcomes:
        for notice in outcome.notices:
            if not (said and notice.endswith(FALSE_COLOUR)):
                log.warning("%s", notice)
            said |= notice.endswith(FALSE_COLOUR)
        yield index, outcome


def stream(
    visible: Source = None,
    infrared: Source = None,
    *,
    stacked: Source = None,
    model: Model = DEFAULT_MODEL,
    rig: RigLike = None,
    min_score: float | None = None,
) -> Iterator[tuple[str, Detections]]:
    """Each pair's id and detections, as they come. If files were unusable, raises after the last good one."""
    detector = as_detector(model)
    items, errors = sources.gather(detector.spec, _path(visible), _path(infrared), _path(stacked), rig)
    outcomes = _announced(
        enumerate(Task(min_score).run_all(detector, [unit for item in items for unit in item.units()]))
    )
    for result in batch.results(items, (outcome for _, outcome in outcomes), errors):
        yield result.id, Detections.concatenate(list(result.parts))
    if errors:
        raise DuskdetError("\n".join(errors))
