"""For `predict`: each drone photo placed on flat ground by its own tags, without help from the others."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from duskdet.errors import InputError, UsageError
from duskdet.inference.sources import Item
from duskdet.results.rows import Result
from duskdet.surveying.pose import MIN_HEIGHT_M, Lens, Pose, ground_resolution, locate
from duskdet.types import Array, Detections

log = logging.getLogger(__name__)
_HEADER_BYTES = 1 << 14
_SIGNS_OF_TAGS = (b"Exif\0", b"eXIf", b"adobe.")
_TIFF_STARTS = (b"II", b"MM")
_UNKNOWN_LENS = (
    "its tags do not give the lens; state the camera's diagonal with --field-of-view DEGREES, "
    "or use `duskdet survey`, which measures it"
)
_SCALES_PER_OCTAVE = 3
_OCTAVE_LIMITS = (-5, 2)


@dataclass(frozen=True)
class View:
    pose: Pose
    lens: Lens

    def locate(self, found: Detections) -> Array:
        return locate(self.pose, self.lens, found.centres.astype(np.float64))


@dataclass(frozen=True)
class Photos:
    """The pairs that are no maps."""

    views: dict[str, View]
    """By the pair's id."""
    unplaced: dict[Path, str]
    """Why each of the others has no view."""
    from_a_drone: bool
    """Whether any has a pose. If none has, these are ordinary images."""

    @classmethod
    def read(cls, items: Sequence[Item], field_of_view_deg: float | None = None) -> "Photos":
        if field_of_view_deg is not None and not 1 <= field_of_view_deg <= 150:
            raise UsageError(f"field_of_view must be between 1 and 150 degrees, not {field_of_view_deg:g}")
        views, unplaced, from_a_drone = {}, {}, False
        for item in items:
            if item.georeference:
                continue
            if item.local_grid:
                unplaced[item.files.path] = "its grid has no place on the earth, which .gpkg and .shp do not need"
                continue
            pose, lens, problem = _tags_of(item.files.path, field_of_view_deg)
            from_a_drone |= pose is not None
            if pose is None:
                unplaced[item.files.path] = problem
            elif lens is None:
                unplaced[item.files.path] = _UNKNOWN_LENS
            elif pose.height_m < MIN_HEIGHT_M:
                unplaced[item.files.path] = "it was not taken from above the take-off point"
            else:
                views[item.files.id] = View(pose, lens)
        return cls(views, unplaced, from_a_drone)

    def require_positions(self) -> None:
        """For a format that is about positions. A few photos of a flight may lack theirs."""
        if self.unplaced and not self.views:
            path, cause = next(iter(self.unplaced.items()))
            advice = "" if cause == _UNKNOWN_LENS else "; write .jsonl or .csv"
            raise InputError(path, f"is not georeferenced, and {cause}{advice}")

    def warn_of_unplaced(self) -> None:
        if not self.from_a_drone:
            return
        by_cause = defaultdict(list)
        for path, cause in self.unplaced.items():
            by_cause[cause].append(path)
        for cause, (first, *others) in by_cause.items():
            more = f" (and {len(others)} more photos)" if others else ""
            log.warning("%s%s: what is found has no position, as %s", first, more, cause)

    def place(self, result: Result) -> Result:
        view = self.views.get(result.id)
        return replace(result, locate=view.locate) if view else result

    def with_ground_resolution(self, items: Sequence[Item], model_ground_m: float) -> list[Item]:
        """The items with their metres per pixel, from which a model that knows its own takes its scale."""
        scaled = []
        for item in items:
            view = self.views.get(item.files.id)
            if view and (ground_m := ground_resolution(view.pose, view.lens)):
                item = replace(item, files=replace(item.files, ground_m=in_steps(ground_m, model_ground_m)))
            scaled.append(item)
        return scaled


def in_steps(ground_m: float, model_ground_m: float) -> float:
    """A photo's metres per pixel, as one of a few values, since a runtime is fastest on sizes that repeat.

    Tags can be wrong, so a photo that is too far from the model's resolution is searched at the limit.
    """
    octaves = np.rint(_SCALES_PER_OCTAVE * np.log2(ground_m / model_ground_m)) / _SCALES_PER_OCTAVE
    return float(model_ground_m * 2 ** np.clip(octaves, *_OCTAVE_LIMITS))


def _tags_of(path: Path, field_of_view_deg: float | None) -> tuple[Pose | None, Lens | None, str]:
    try:
        if not _may_have_tags(path):
            return None, None, "its tags give no position"
        from duskdet.surveying.tags import read_tags

        tags = read_tags(path)
    except (InputError, OSError):
        return None, None, "it cannot be read"
    lens = tags.lens
    if lens is None and field_of_view_deg:
        lens = Lens.from_field_of_view(field_of_view_deg, tags.size)
    return tags.pose, lens, tags.problem or ""


def _may_have_tags(path: Path) -> bool:
    """Far quicker than reading the tags, which would slow a folder of small, plain images."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES)
    return header.startswith(_TIFF_STARTS) or any(sign in header for sign in _SIGNS_OF_TAGS)
