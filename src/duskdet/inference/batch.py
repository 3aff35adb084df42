"""Prediction over many files and over the windows of maps, as units of work that can run in any order, anywhere."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from duskdet.cameras import pairs
from duskdet.errors import InputError
from duskdet.inference.detector import Detector
from duskdet.inference.sources import Item
from duskdet.io import files, images
from duskdet.machine import ordered_map
from duskdet.ops import tiling
from duskdet.ops.preprocess import prepare
from duskdet.results import drawing
from duskdet.results.rows import Result
from duskdet.types import Detections, Pair, PairFiles, Size

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Outcome:
    """Of one unit."""

    size: Size = (0, 0)
    found: Detections = field(default_factory=Detections.empty)
    error: str | None = None
    notices: tuple[str, ...] = ()

    def to_bytes(self) -> bytes:
        """A line of JSON, and then a row of 32-bit floats for each detection."""
        found = self.found
        head = json.dumps([self.size, self.error, self.notices, found.corners is not None]).encode()
        columns = [found.xyxy, found.score, found.class_id]
        if found.corners is not None:
            columns.append(found.corners.reshape(-1, 8))
        return head + b"\n" + np.column_stack(columns).astype("<f4").tobytes()

    @classmethod
    def from_bytes(cls, stored: bytes, classes: tuple[str, ...]) -> "Outcome":
        head, _, body = stored.partition(b"\n")
        size, error, notices, oriented = json.loads(head)
        table = np.frombuffer(body, "<f4").reshape(-1, 14 if oriented else 6)
        corners = table[:, 6:].reshape(-1, 4, 2) if oriented else None
        found = Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64), corners, classes=classes)
        return cls((size[0], size[1]), found, error, tuple(notices))


@dataclass(frozen=True)
class Task:
    """What to do with each unit."""

    min_score: float | None = None
    draw: Path | None = None
    class_ids: tuple[int, ...] | None = None
    """The classes to keep, if not all."""

    def run(self, detector: Detector, unit: PairFiles, concurrent: bool = True) -> Outcome:
        """A bad file gives an outcome with an error, so that the rest go on."""
        notices: list[object] = []
        try:
            pair = pairs.read_pair(unit, notices.append, detector.spec)
            detector.check_cameras(pair, unit.path)
            canvas = prepare(pair, detector.spec)
        except (InputError, OSError) as error:
            return Outcome(error=str(error))
        notices += (
            f"{getattr(unit, camera) or unit.path}: the {camera} image is {fault}, and is treated as absent"
            for camera, fault in canvas.faults
        )
        found = detector.infer(canvas, self.min_score, concurrent)
        if self.class_ids is not None:
            found = found[np.isin(found.class_id, self.class_ids)]
        if self.draw and (len(found) or not unit.window):
            whole = pairs.read_pair(unit) if pair.full_size else pair
            _save_picture(self.draw, unit, whole, found, detector.spec.box_type == "points")
        return Outcome(pair.size, found, notices=tuple(map(str, notices)))

    def run_all(self, detector: Detector, units: Sequence[PairFiles]) -> Iterator[Outcome]:
        """In order. Each thread reads, predicts and draws, so these overlap."""
        if len(units) == 1:
            return iter([self.run(detector, units[0], concurrent=False)])
        return ordered_map(lambda unit: self.run(detector, unit), units)


def _save_picture(folder: Path, unit: PairFiles, pair: Pair, found: Detections, points: bool) -> None:
    name = f"{unit.id}_{unit.window[0]}_{unit.window[1]}" if unit.window else unit.id
    files.write(folder / f"{name}.jpg", images.encode(drawing.draw(pair, found, points)), durable=False)


def run_here(task: Task, detector: Detector, units: Sequence[PairFiles]) -> Iterator[tuple[int, Outcome]]:
    """Each unit's index and outcome, as a cluster gives them."""
    return enumerate(task.run_all(detector, units))


def announced(outcomes: Iterable[tuple[int, Outcome]]) -> Iterator[tuple[int, Outcome]]:
    """Log each outcome's notices; that about false colour, which would fit every file, only once."""
    said = False
    for index, outcome in outcomes:
        for notice in outcome.notices:
            if not (said and notice.endswith(pairs.FALSE_COLOUR)):
                log.warning("%s", notice)
            said |= notice.endswith(pairs.FALSE_COLOUR)
        yield index, outcome


def results(items: Sequence[Item], outcomes: Iterable[Outcome], errors: list[str]) -> Iterator[Result]:
    """One result per item, from the outcomes of all their units in order. Failures are added to `errors`."""
    remaining = iter(outcomes)

    def windows(item: Item) -> Iterator[tuple[tiling.Tile, Detections]]:
        for tile, outcome in zip(item.tiles, remaining, strict=False):
            if outcome.error:
                errors.append(f"{outcome.error}; the window {tile.window} was not searched")
            yield tile, outcome.found

    for item in items:
        grid = item.georeference or item.local_grid
        if item.tiles and item.size:
            yield Result(item.files.id, item.size, tiling.stitch(windows(item)), item.file_name, grid)
        elif (outcome := next(remaining)).error:
            errors.append(outcome.error)
        else:
            yield Result(item.files.id, outcome.size, [outcome.found], item.file_name, grid)
