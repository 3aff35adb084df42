"""Prediction over many files and over the windows of maps, as units of work that can run in any order, anywhere."""

import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from duskdet.errors import InputError
from duskdet.inference.detector import Detector
from duskdet.inference.search import tile_shape
from duskdet.io import drawing, files, images, pairing, pairs, rigs
from duskdet.io.results import Result
from duskdet.io.rigs import RigLike
from duskdet.machine import ordered_map
from duskdet.ops import tiling
from duskdet.ops.preprocess import PYRAMID_STEP, prepare, scale_for
from duskdet.spec import ModelSpec
from duskdet.types import Detections, PairFiles, Size

if TYPE_CHECKING:
    from duskdet.io.maps import Georeference

log = logging.getLogger(__name__)
_MOST_WINDOW_PX = 4096


@dataclass(frozen=True, eq=False)
class Item:
    """One pair of the input, which gives one result."""

    files: PairFiles
    file_name: str
    """Relative to the folder that the user gave."""
    size: Size | None = None
    georeference: "Georeference | None" = None
    tiles: Sequence[tiling.Tile] = ()
    """The windows of a large map."""

    def units(self) -> list[PairFiles]:
        return [replace(self.files, window=tile.window) for tile in self.tiles] or [self.files]


@dataclass(frozen=True, eq=False)
class Outcome:
    """Of one unit."""

    size: Size = (0, 0)
    found: Detections = field(default_factory=Detections.empty)
    error: str | None = None
    notices: tuple[str, ...] = ()

    def to_bytes(self) -> bytes:
        found = self.found
        head = json.dumps([self.size, self.error, self.notices, found.corners is not None]).encode()
        columns = [
            found.xyxy,
            found.score,
            found.class_id,
            *([] if found.corners is None else [found.corners.reshape(-1, 8)]),
        ]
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

    def run(self, detector: Detector, unit: PairFiles, side_by_side: bool = True) -> Outcome:
        """A bad file gives an outcome with an error, so that the rest go on."""
        notices: list[object] = []
        try:
            pair = pairs.read_pair(unit, notices.append)
            detector.check_cameras(pair, unit.path)
        except (InputError, OSError) as error:
            return Outcome(error=str(error))
        canvas = prepare(pair, detector.spec)
        notices += (
            f"{getattr(unit, camera) or unit.path}: the {camera} image is {fault}, and is treated as absent"
            for camera, fault in canvas.faults
        )
        found = detector.search(canvas, self.min_score, side_by_side)
        if self.draw and (len(found) or not unit.window):
            name = f"{unit.id}_{unit.window[0]}_{unit.window[1]}" if unit.window else unit.id
            files.write(
                self.draw / f"{name}.jpg",
                images.encode(drawing.draw(pair, found, detector.spec.shape == "points")),
                durable=False,
            )
        return Outcome(pair.size, found, notices=tuple(map(str, notices)))

    def run_all(self, detector: Detector, units: Sequence[PairFiles]) -> Iterator[Outcome]:
        """In order. Each thread reads, predicts and draws, so these overlap."""
        if len(units) == 1:
            return iter([self.run(detector, units[0], side_by_side=False)])
        return ordered_map(lambda unit: self.run(detector, unit), units)


def gather(
    spec: ModelSpec, visible: Path | None, infrared: Path | None, stacked: Path | None, rig: RigLike
) -> tuple[list[Item], list[str]]:
    """Pair the files, register them and lay windows over the maps. Returns the items, and why any pair is unusable."""
    paired = pairing.pair_sources(visible, infrared, stacked)
    errors = [str(problem) for problem in paired.problems if problem.severity == "error"]
    for problem in paired.problems:
        if problem.severity == "warning":
            log.warning("%s", problem)
    roots = [source for source in (stacked, visible, infrared) if source and source.is_dir()]
    items, sized = [], {}
    for pair in paired.pairs:
        name = next(
            (pair.path.relative_to(root).as_posix() for root in roots if root in pair.path.parents), pair.path.name
        )
        item = Item(pair, name)
        try:
            if rig is None or len(pair.paths) == 1:
                item = _as_map(item, spec)
            if pair.visible and pair.infrared and item.size is None:
                sized[pair] = images.displayed_size(pair.visible), images.displayed_size(pair.infrared)
            items.append(item)
        except InputError as error:
            errors.append(str(error))
    aligned = rigs.align(sized, rig)
    errors += (str(result) for result in aligned.values() if isinstance(result, InputError))
    placed = ((item, aligned.get(item.files, item.files)) for item in items)
    return [replace(item, files=pair) for item, pair in placed if isinstance(pair, PairFiles)], errors


def _as_map(item: Item, spec: ModelSpec) -> Item:
    if (opened := pairs.open_map(item.files)) is None:
        return item
    with closing(opened):
        item = replace(item, size=opened.size, georeference=opened.georeference)
        scale = scale_for(spec, opened.size, opened.ground_m, item.files.path)
        if not pairs.is_large(opened):
            return item
    if spec.fit:
        raise InputError(
            item.files.path,
            f"is too large for a model that scales whole images to {spec.fit} px; train one without image_size",
        )
    side, margin = tile_shape(spec)
    margin *= PYRAMID_STEP ** (spec.pyramid - 1)
    side = max(min(side, 32 * int(_MOST_WINDOW_PX * scale / 32)), 4 * margin)
    return replace(item, tiles=tiling.tiles(opened.size, round(side / scale), round(margin / scale)))


def results(items: Sequence[Item], outcomes: Iterable[Outcome], errors: list[str]) -> Iterator[Result]:
    """One result per item, from the outcomes of all their units in order. Failures are added to `errors`."""
    remaining = iter(outcomes)

    def windows(item: Item) -> Iterator[tuple[tiling.Tile, Detections]]:
        for tile, outcome in zip(item.tiles, remaining, strict=False):
            if outcome.error:
                errors.append(f"{outcome.error}; the window {tile.window} was not searched")
            yield tile, outcome.found

    for item in items:
        if item.tiles and item.size:
            yield Result(item.files.id, item.size, tiling.stitch(windows(item)), item.file_name, item.georeference)
        elif (outcome := next(remaining)).error:
            errors.append(outcome.error)
        else:
            yield Result(item.files.id, outcome.size, [outcome.found], item.file_name, item.georeference)
