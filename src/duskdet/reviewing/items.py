"""What is put before the reviewer: photos, and the objects that are said to be in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from duskdet.model_files import HOT_SPOTS
from duskdet.ops import boxes
from duskdet.reviewing import regions
from duskdet.spec import BoxType
from duskdet.types import Array, Detections, PairFiles, Record, Window

Box = tuple[float, ...]
"""A point (2 numbers), an upright box as xyxy (4) or four corners (8), in the pixels of the whole image."""
BOX_LENGTHS: dict[BoxType, int] = {"points": 2, "boxes": 4, "oriented": 8}
Status = Literal["open", "accepted", "rejected"]
Origin = Literal["label", "find", "drawn"]
"""A label stands until it is rejected. A model's find counts for nothing until it is accepted."""


@dataclass(frozen=True, eq=False)
class Photo:
    """What the page shows at one time: a pair, or a piece of a large map."""

    record: Record
    piece: Window | None = None
    labelled: bool = False
    """Whether somebody labelled all of it before, so that what has no label is background."""
    shown_visible: tuple[PairFiles, Array] | None = None
    """A visible image that the model did not search, and the homography from its pixels to those of the record."""

    @property
    def id(self) -> str:
        return f"{self.record.files.id}@{self.piece[0]},{self.piece[1]}" if self.piece else self.record.files.id

    @property
    def window(self) -> Window:
        return self.piece or (0, 0, *self.record.size)

    @property
    def reach(self) -> Window:
        """All that a box may cover. A registered infrared camera can see beyond the visible image."""
        width, height = self.record.size
        return (-width, -height, 2 * width, 2 * height) if self.record.files.rigs else (0, 0, width, height)

    @property
    def unlabelled_regions(self) -> Array:
        """(N, 4) xyxy in which nobody had said what there is."""
        if not self.labelled:
            return np.array([self.piece or self.reach], float)
        ignored = self.record.ignored_regions
        return regions.within(ignored, self.piece) if self.piece else ignored

    def with_margin(self, margin: int) -> Window:
        """The window, grown by as much of the margin as the image allows."""
        left, top, right, bottom = self.window
        width, height = self.record.size
        return max(left - margin, 0), max(top - margin, 0), min(right + margin, width), min(bottom + margin, height)


@dataclass(frozen=True, slots=True)
class Item:
    """One object, real or supposed."""

    origin: Origin
    class_name: str
    sightings: dict[int, Box]
    """By the photo's index, the best first."""
    score: float | None = None
    """None if a person made it."""
    usefulness: float = 0.0
    """How much a decision on it is worth, against the others."""
    reason: str = ""
    """Why it deserves a look."""
    status: Status = "open"
    ignored: bool = False
    """A label that need not be found, such as a crowd."""
    occlusion: int | None = None
    upright_box: Box | None = None
    """Of an oriented label that was not moved. It bounds the outline as drawn, and so is tighter than the corners."""
    find_id: int | None = None
    """Its id in a survey."""

    @property
    def photo(self) -> int:
        """The photo that shows it best."""
        return next(iter(self.sightings))

    @property
    def is_object(self) -> bool:
        return self.status == "accepted" or (self.status == "open" and self.origin == "label")


@dataclass(frozen=True, eq=False)
class Source:
    """A survey or a data set, before any decision."""

    name: str
    photos: Sequence[Photo]
    items: Sequence[Item]
    classes: tuple[str, ...]
    box_type: BoxType
    point_radius: float
    settings: dict[str, Any]
    """The keys of a data set's description that the reviewed data must repeat, such as how to read its pixels."""
    model: str | None = None
    """The model to train further, as the command line names it."""


def classes_to_keep(model: str, classes: Sequence[str]) -> tuple[str, ...]:
    """Those of a model that go into training even if none is accepted. What hot-spots finds has no class yet."""
    return () if model == HOT_SPOTS else tuple(classes)


def boxes_of(found: Detections, box_type: BoxType) -> list[Box]:
    if box_type == "points":
        coordinates = found.centres
    elif box_type == "oriented":
        coordinates = boxes.corners_of(found).reshape(-1, 8)
    else:
        coordinates = found.xyxy
    return [tuple(row) for row in coordinates.astype(float).round(2).tolist()]


def as_detections(rows: Sequence[Box], source: Source) -> Detections:
    """The inverse of `boxes_of`. All have class 0 and score 1."""
    coordinates = np.array(rows, np.float64).reshape(-1, BOX_LENGTHS[source.box_type])
    corners = None
    if source.box_type == "points":
        xyxy = boxes.around(coordinates, source.point_radius)
    elif source.box_type == "oriented":
        corners = coordinates.reshape(-1, 4, 2)
        xyxy = boxes.envelope(corners)
    else:
        xyxy = coordinates
    return Detections(xyxy, np.ones(len(rows)), np.zeros(len(rows), np.int64), corners)
