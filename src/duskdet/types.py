"""The values that pass between layers. Coordinates are pixels, with (0, 0) at the image's top-left corner."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Camera = Literal["visible", "infrared"]
Size = tuple[int, int]
"""Width, height."""
Window = tuple[int, int, int, int]
"""Left, top, right, bottom."""

CAMERAS: tuple[Camera, Camera] = ("visible", "infrared")
BANDS: dict[Camera, slice] = {"visible": slice(0, 3), "infrared": slice(3, 4)}
"""Where each camera sits among a network's four input channels."""


def size_of(pixels: Array) -> Size:
    return pixels.shape[1], pixels.shape[0]


@dataclass(frozen=True, eq=False)
class Detections:
    """A set of boxes, found or labelled. One index, slice or mask selects from every field."""

    xyxy: Array
    """(N, 4) left, top, right, bottom. For an oriented box, its envelope."""
    score: Array
    class_id: Array
    corners: Array | None = None
    """(N, 4, 2), for oriented boxes."""
    track: Array | None = None
    ignored: Array | None = None
    """(N,) labels that need not be found: crowds and difficult objects."""
    classes: tuple[str, ...] = ()

    @classmethod
    def empty(cls, classes: tuple[str, ...] = ()) -> "Detections":
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64), classes=classes)

    @classmethod
    def concatenate(cls, parts: Sequence["Detections"]) -> "Detections":
        """Join at least one set. The non-empty ones must have the same fields."""
        filled = [part for part in parts if len(part)] or parts[:1]
        if len(filled) == 1:
            return filled[0]
        joined: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in filled]) for name in filled[0].arrays()
        }
        return cls(**joined, classes=filled[0].classes)

    def arrays(self) -> dict[str, Array]:
        """The fields that are present, by name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, index: int | slice | Sequence[int] | Array) -> "Detections":
        rows: Any = [index] if isinstance(index, int | np.integer) else index
        selected: dict[str, Any] = {name: value[rows] for name, value in self.arrays().items()}
        return Detections(**selected, classes=self.classes)

    @property
    def centres(self) -> Array:
        return (self.xyxy[:, :2] + self.xyxy[:, 2:]) / 2

    @property
    def sides(self) -> Array:
        """(N, 2) width and height; of an oriented box, its own two sides."""
        if self.corners is None:
            return self.xyxy[:, 2:] - self.xyxy[:, :2]
        return np.linalg.norm(self.corners[:, 1:3] - self.corners[:, :2], axis=2)

    @property
    def required(self) -> Array:
        """Mask of the labels that count when missed."""
        return np.ones(len(self), bool) if self.ignored is None else ~self.ignored

    def moved(self, scale: Sequence[float] = (1, 1), shift: Sequence[float] = (0, 0)) -> "Detections":
        """Every coordinate times `scale`, plus `shift`; both are (x, y)."""
        factor, offset = np.array([*scale, *scale], np.float32), np.array([*shift, *shift], np.float32)
        corners = None if self.corners is None else self.corners * factor[:2] + offset[:2]
        return replace(self, xyxy=self.xyxy * factor + offset, corners=corners)

    def _repr_html_(self) -> str:
        shown = self[:50]
        rows = "".join(
            f"<tr><td>{escape(self.classes[class_id]) if self.classes else class_id}</td><td>{score:.2f}</td>"
            f"<td>{', '.join(f'{value:.0f}' for value in box)}</td></tr>"
            for class_id, score, box in zip(shown.class_id, shown.score, shown.xyxy, strict=True)
        )
        head = "<tr><th>class</th><th>score</th><th>left, top, right, bottom</th></tr>"
        return f"<table><caption>{len(self)} detections</caption>{head}{rows}</table>"


@dataclass(frozen=True, eq=False)
class Pair:
    """One moment as the two cameras saw it. Either may be absent."""

    visible: Array | None = None
    """(H, W, 3) uint8 RGB."""
    infrared: Array | None = None
    """(H, W) as the camera wrote it: integers, or floats with NaN for no data."""
    infrared_to_visible: Array | None = None
    """3x3 homography. None means that the two images share their pixels."""
    id: str = ""
    time_s: float | None = None
    content: Window | None = None
    """The part inside a blank border, if there is one."""
    ground_m: float | None = None
    """Metres per pixel, on a map."""
    infrared_levels: tuple[float, float] | None = None
    """Median and spread of the whole map that this pair is a window of."""

    @property
    def size(self) -> Size:
        """Of the image in whose pixels results are given."""
        reference = self.visible if self.visible is not None else self.infrared
        assert reference is not None
        return size_of(reference)


@dataclass(frozen=True, eq=False)
class PairFiles:
    """Where a pair's pixels are."""

    id: str
    visible: Path | None = None
    infrared: Path | None = None
    stacked: Path | None = None
    rigs: tuple[Array, ...] = ()
    """Homographies that may apply. Of several, each pair takes the one that fits it best."""
    window: Window | None = None
    """The part to read, of a map."""

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.stacked, self.visible, self.infrared) if path]

    @property
    def path(self) -> Path:
        """The file in whose pixels results are given."""
        return self.paths[0]


@dataclass(frozen=True, eq=False)
class Record:
    """One labelled pair of a data set, without its pixels."""

    files: PairFiles
    size: Size
    labels: Detections
    split: str | None = None
    digest: str = ""
    """Of the image file's content."""
    thumbnail: bytes = field(default=b"", repr=False)
    ground_m: float | None = None


@dataclass(frozen=True)
class Problem:
    severity: Literal["error", "warning"]
    file: str
    message: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"


class Backend(Protocol):
    """A network in some runtime. It may be called from several threads."""

    def __call__(self, images: Array) -> tuple[Array, Array]:
        """(B, H, W, 4) uint8 to boxes (B, N, 4) as xyxy or (B, N, 5) as xywhr, and scores (B, N, classes)."""
