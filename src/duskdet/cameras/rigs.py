"""Rigs that a user gives: rig files, and the names of the ways in which two cameras can share one view."""

from pathlib import Path

import numpy as np
from pydantic import field_validator

from duskdet.cameras import alignment
from duskdet.errors import InputError
from duskdet.io import files
from duskdet.spec import Versioned
from duskdet.types import Array, Size

ALIGNED = "aligned"
"""In place of a rig file: both images show exactly the same view."""
NAMED = tuple(alignment.MOUNTINGS)
"""Every word that can stand in place of a rig file."""
Sizes = tuple[Size, Size]
"""Visible, infrared."""
Row = tuple[float, float, float]


class Rig(Versioned):
    infrared_to_visible: tuple[Row, Row, Row]
    """Full-size infrared pixels to full-size visible pixels."""
    visible_size: Size | None = None
    infrared_size: Size | None = None
    confidence: float | None = None
    pairs: int | None = None

    @field_validator("infrared_to_visible")
    @classmethod
    def _invertible(cls, rows: tuple[Row, Row, Row]) -> tuple[Row, Row, Row]:
        if np.linalg.matrix_rank(np.array(rows)) < 3 or not rows[2][2]:
            raise ValueError("the matrix cannot be inverted")
        return rows

    @property
    def homography(self) -> Array:
        return np.array(self.infrared_to_visible)


RigLike = Rig | str | Path | None


def load_rig(rig: Rig | str | Path) -> Rig | str:
    """A rig, or one of `NAMED`."""
    if isinstance(rig, Rig) or (isinstance(rig, str) and rig in NAMED):
        return rig
    return Rig.parse(files.read_text(Path(rig)), Path(rig))


def given(rig: Rig | str, sizes: Sizes, source: Path | str) -> tuple[Array, ...]:
    """The homography that the user asked for, if it was made for images of these sizes."""
    visible, infrared = sizes
    if isinstance(rig, str):
        return () if rig == ALIGNED and visible == infrared else (alignment.same_view(rig, visible, infrared),)
    expected = rig.visible_size or visible, rig.infrared_size or infrared
    if expected != sizes:
        raise InputError(source, f"the pair is {describe(sizes)}, but the rig is for {describe(expected)}")
    return (rig.homography,)


def name_of(homographies: tuple[Array, ...], sizes: Sizes) -> str:
    """One of `NAMED` if that says it all, and otherwise a few words."""
    if len(homographies) > 1:
        return f"registered ({len(homographies)} rigs)"
    if not homographies:
        return ALIGNED
    for name in NAMED:
        if np.allclose(homographies[0], alignment.same_view(name, *sizes)):
            return name
    return "registered and mirrored" if np.linalg.det(homographies[0]) < 0 else "registered"


def describe(sizes: Sizes) -> str:
    return " and ".join(f"{width}x{height}" for width, height in sizes)
