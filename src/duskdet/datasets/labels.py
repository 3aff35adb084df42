"""From labels as read to labels fit for use: in the right camera's pixels, inside their image, and each once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duskdet.cameras.class_names import class_key
from duskdet.datasets.claims import Claim
from duskdet.datasets.classes import Classes
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import BACKGROUND, IGNORE, Label, warning
from duskdet.errors import InputError
from duskdet.ops import boxes
from duskdet.spec import BoxType
from duskdet.types import Array, Camera, Detections, Problem, Window

__all__ = ["Cleaned", "Cleaner", "box_type_of", "camera_of", "check_unit", "class_key"]
_MAX_SHARE = 1.05
_NO_REGIONS = np.zeros((0, 4), np.float32)


def camera_of(claim: Claim) -> Camera | None:
    """The camera on whose image the labels were drawn. A size in the label file outweighs any name."""
    camera, pair = claim.named_camera, claim.pair
    if claim.content.size is None or not pair.sizes:
        return camera
    width, height = map(round, claim.content.size)
    if 0 in (width, height) or (width, height) == pair.size_of(camera):
        return camera
    for other, size in pair.sizes.items():
        if size == (width, height):
            return other
    actual = "x".join(map(str, pair.size_of(camera)))
    raise InputError(claim.file, f"is for a {width}x{height} image, but {pair.files.path} is {actual} as displayed")


def check_unit(claim: Claim) -> None:
    """Coordinates from 0 to 1, in a format that needs pixels, would all lie in the image's first pixel."""
    if not claim.labels or not claim.pair.sizes or max(claim.labels[0].coordinates) > _MAX_SHARE:
        return
    values = [value for label in claim.labels for value in label.coordinates]
    if max(values) <= _MAX_SHARE and any(value % 1 for value in values):
        cause = f"the coordinates for {claim.pair.files.path.name} run from 0 to 1, but this format needs pixels"
        raise InputError(claim.file, cause, claim.labels[0].line)


def box_type_of(claims: Iterable[Claim], classes: Classes) -> BoxType:
    names = {written for written, meaning in classes.meaning.items() if meaning in classes.names}
    files_by_length: dict[int, Path] = {}
    polygons = []
    for claim in claims:
        for label in claim.labels:
            if label.name not in names:
                continue
            if label.outline is None:
                files_by_length[len(label.coordinates)] = claim.file
            else:
                polygons.append(label.outline)
    if 2 in files_by_length:
        if len(files_by_length) > 1 or polygons:
            raise InputError(
                files_by_length[2], "mixes points with boxes; choose one kind with `box_type` in duskdet.yaml"
            )
        return "points"
    if 8 in files_by_length or _are_oriented_boxes(polygons, has_upright_boxes=4 in files_by_length):
        return "oriented"
    return "boxes"


def _are_oriented_boxes(polygons: Sequence[Sequence[float]], has_upright_boxes: bool) -> bool:
    """Polygons are outlines of objects if any has other than four corners, or if they are no rectangles among boxes."""
    if not polygons or any(len(polygon) != 8 for polygon in polygons):
        return False
    return not has_upright_boxes or 2 * sum(map(outlines.is_rectangle, polygons)) > len(polygons)


@dataclass
class Cleaned:
    labels: Detections
    ignored_regions: Array
    hard_negatives: Array
    problems: list[Problem]
    dropped: int


@dataclass(frozen=True)
class Cleaner:
    """Clips, drops and merges labels, and counts each."""

    classes: Classes
    box_type: BoxType
    point_radius: float
    """A point becomes a square that reaches this far from it."""
    has_occlusion: bool = False
    """Whether any label of the set has a level of occlusion."""

    def clean(self, labels: Sequence[Label], file: Path, frame: Window) -> Cleaned:
        unique: dict[object, Label] = {}
        duplicates, other_kind = [], []
        regions: dict[str, list[Label]] = {IGNORE: [], BACKGROUND: []}
        for label in labels:
            name = self.classes.meaning[label.name]
            if name is None:
                continue
            if name in regions:
                regions[name].append(label)
            elif (len(label.coordinates) == 2) != (self.box_type == "points"):
                other_kind.append(label)
            elif (key := (name, *(label.outline or label.coordinates))) in unique:
                duplicates.append(label)
            else:
                unique[key] = label
        objects = list(unique.values())
        found, keep, clipped = self._detections(objects, frame)
        problems = _counted(file, duplicates, "merged", "exact duplicate")
        problems += _counted(file, other_kind, "skipped", f"the set is read as {self.box_type}")
        if not keep.all():
            dropped = [objects[index] for index in np.flatnonzero(~keep)]
            problems += _counted(file, dropped, "dropped", "without size or outside the image")
            found = found[keep]
        if clipped.any():
            partly = [objects[index] for index in np.flatnonzero(clipped & keep)]
            problems += _counted(file, partly, "clipped", "partly outside the image")
        ignored, background = self._regions(regions[IGNORE]), self._regions(regions[BACKGROUND])
        return Cleaned(found, ignored, background, problems, len(objects) - len(found))

    def _detections(self, labels: Sequence[Label], frame: Window) -> tuple[Detections, Array, Array]:
        """All the labels, the mask of those to keep, and the mask of those that were clipped."""
        corners = None
        if self.box_type == "points":
            centres = np.array([label.coordinates for label in labels], np.float32).reshape(-1, 2)
            xyxy = boxes.around(centres, self.point_radius)
            keep = boxes.inside(centres, (frame[0] - 1, frame[1] - 1, frame[2] + 1, frame[3] + 1))
            clipped = np.zeros(len(labels), bool)
        else:
            whole = np.array([outlines.envelope(label.coordinates) for label in labels], np.float32).reshape(-1, 4)
            xyxy = boxes.clip(whole, frame)
            keep = boxes.area(xyxy) > 0
            # Rounding to a few decimals puts many honest boxes a hair outside.
            clipped = np.abs(whole - xyxy).max(1, initial=0) > 1
            if self.box_type == "oriented":
                quadrilaterals = np.array([_corners(label) for label in labels], np.float32).reshape(-1, 4, 2)
                corners = boxes.enclosing_rectangles(quadrilaterals)
                keep &= boxes.xywhr_of_corners(corners)[:, 2:4].min(1, initial=np.inf) > 1e-3
        names = self.classes.names
        class_id = np.array([names.index(self.classes.meaning[label.name]) for label in labels], np.int64)
        ignored = np.array([label.ignored for label in labels], bool)
        score = np.array([1 if label.score is None else label.score for label in labels], np.float32)
        levels = (
            np.array([label.occlusion or 0 for label in labels], np.int64).clip(0, 2) if self.has_occlusion else None
        )
        return (
            Detections(xyxy, score, class_id, corners, ignored=ignored, occlusion=levels, classes=names),
            keep,
            clipped,
        )

    def _regions(self, labels: Sequence[Label]) -> Array:
        """Not clipped, since the other camera may see beyond this image."""
        if not labels:
            return _NO_REGIONS
        xyxy = np.array([outlines.envelope(label.coordinates) for label in labels], np.float32)
        is_point = np.array([len(label.coordinates) == 2 for label in labels])
        xyxy[is_point] = boxes.around(xyxy[is_point, :2], self.point_radius)
        return xyxy[boxes.area(xyxy) > 0]


def _corners(label: Label) -> Sequence[float]:
    if label.outline and len(label.outline) == 8:
        return label.outline
    return label.coordinates if len(label.coordinates) == 8 else outlines.corners(label.coordinates)


def _counted(file: Path, labels: Sequence[Label], action: str, reason: str) -> list[Problem]:
    if not labels:
        return []
    noun = "label" if len(labels) == 1 else "labels"
    return [warning(file, f"{action} {len(labels)} {noun}: {reason}", labels[0].line)]
