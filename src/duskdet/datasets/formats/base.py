"""What a label reader is, and what it returns.

A reader is a pure function of a file. It neither looks for the images nor cleans the boxes; both happen later, once
for all formats.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from duskdet.datasets.folder import DataFolder, ImagePair
from duskdet.datasets.formats import outlines
from duskdet.datasets.inferences import Inference
from duskdet.types import Problem, Size

IGNORE = "duskdet:ignore"
"""In place of a class: a region in which nothing is learnt or scored."""
BACKGROUND = "duskdet:background"
"""In place of a class: a region that is known to hold no object."""
MODEL_LABELLED_KEY = "model_labelled"
"""True in a COCO file's entry for an image whose labels are a model's."""
DEFAULT_CLASS = "object"


class Label(NamedTuple):
    name: str
    coordinates: Sequence[float]
    """In pixels: 2 numbers for a point, 4 for left, top, right, bottom, 8 for the corners of an oriented box."""
    line: int | None = None
    ignored: bool = False
    """A crowd or a difficult object, which need not be found."""
    occlusion: int | None = None
    """0 for none, 1 for partial, 2 for heavy."""
    score: float | None = None
    """Only a model's output has one."""
    outline: Sequence[float] | None = None
    """The polygon that `coordinates` is the upright box around. The whole set decides if it is an oriented box."""

    @classmethod
    def of_polygon(cls, name: str, outline: list[float], ignored: bool = False) -> "Label":
        return cls(name, outlines.envelope(outline), ignored=ignored, outline=outlines.without_closing_point(outline))


@dataclass(frozen=True, slots=True)
class ImageLabels:
    """What one file says about one image."""

    labels: Sequence[Label]
    image: str | ImagePair = ""
    """In a file for many images: the image's name or path as written, or the pair itself."""
    size: Sequence[float] | None = None
    """The width and height that the file states."""
    split: str | None = None
    """The split that the file states for this image, which outweighs folders and lists."""
    from_layer: bool = False
    """Whether the labels come from a GIS layer, which does not say how much of the map was looked at."""
    area: Any = None
    """The part of a map that was labelled, as a shapely geometry in pixels."""
    is_complete: bool = False
    """Whether the file says that the whole of a map was labelled."""
    is_model_labelled: bool = False
    anchor_is_assumed: bool = False
    """Whether the file leaves open if a box's x and y are its top-left corner, as was assumed, or its centre."""
    inferences: Sequence[Inference] = ()
    problems: Sequence[Problem] = ()


@dataclass(frozen=True)
class LabelFile:
    """What one file says about many images."""

    images: Sequence[ImageLabels]
    classes: Sequence[str] = ()
    """In the order in which the file declares them, if it does."""
    problems: Sequence[Problem] = ()
    inferences: Sequence[Inference] = ()
    format: str | None = None
    """A finer name for the format, where one reader reads several."""


@dataclass(frozen=True)
class Format:
    """A label format. Its readers raise `InputError` for a file that they cannot use."""

    suffixes: tuple[str, ...]
    recognises: Callable[[Path, str], bool]
    """Is given a file and the start of its text."""
    read_one: Callable[[Path, Size, DataFolder], ImageLabels] | None = None
    """Reads a file that is named after an image, whose size it is given."""
    read_many: Callable[[Path, DataFolder], LabelFile] | None = None
    """Reads a file that names its images."""
    read_together: Callable[[Sequence[Path], DataFolder], Mapping[Path, LabelFile]] | None = None
    """In place of `read_many`, where a file's meaning depends on the others. It returns errors as problems."""
    classes: Callable[[DataFolder], Sequence[str]] | None = None
    """The classes in their order, where something outside the label files declares them."""
    omits_empty_images: bool = False
    """Whether the format has no way to mention an image without objects."""
    files_add_up: bool = False
    """Whether several files may each hold some of an image's objects, as the layers of a map do."""
    in_shares: bool = False
    """Whether the files give coordinates as shares of the image, which fit either camera's."""
    region_names: frozenset[str] = frozenset()
    """The class names that stand for regions to ignore."""


def warning(path: Path, message: str, line: int | None = None) -> Problem:
    return Problem("warning", str(path), message, line)


def skipped_shapes(path: Path, kinds: Sequence[str]) -> list[Problem]:
    return [
        warning(path, f"skipped {count} shapes of the kind '{kind}', which give no box or point")
        for kind, count in Counter(kinds).items()
    ]
