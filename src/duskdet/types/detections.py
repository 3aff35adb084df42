"""Boxes, found or labelled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np

from duskdet.types.basics import Array

_ROW_SHAPES = {
    "xyxy": (4,),
    "score": (),
    "class_id": (),
    "corners": (4, 2),
    "track": (),
    "ignored": (),
    "occlusion": (),
}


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
    occlusion: Array | None = None
    """(N,) how much of each label is hidden, where the labels say: 0 nothing, 1 up to half, 2 more."""

    def __post_init__(self) -> None:
        count = len(self.xyxy)
        for name, row_shape in _ROW_SHAPES.items():
            values = getattr(self, name)
            if values is None and name not in ("xyxy", "score", "class_id"):
                continue
            if not isinstance(values, np.ndarray):
                raise TypeError(f"Detections.{name} must be a NumPy array, not {type(values).__name__}")
            if values.shape != (count, *row_shape):
                raise ValueError(f"Detections.{name} must have the shape {(count, *row_shape)}, not {values.shape}")
        if self.class_id.dtype.kind not in "iu":
            raise TypeError(f"Detections.class_id must hold integers, not {self.class_id.dtype}")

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
