"""Rig files, and giving every pair of a folder its alignment."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import field_validator

from duskdet.cameras import alignment
from duskdet.cameras.edges import View
from duskdet.cameras.pairs import as_pair
from duskdet.errors import InputError, UnsureError
from duskdet.io import files
from duskdet.machine import ordered_map
from duskdet.ops import thermal
from duskdet.ops.preprocess import stretch
from duskdet.ops.sampling import evenly_spaced
from duskdet.spec import Versioned
from duskdet.types import Array, Pair, PairFiles, Size, size_of

ALIGNED = "aligned"
"""In place of a rig file: both images show exactly the same view."""
SAMPLES = 12
Sizes = tuple[Size, Size]
"""Visible, infrared."""
Row = tuple[float, float, float]
log = logging.getLogger(__name__)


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


RigLike = Rig | str | Path | None


def load_rig(rig: Rig | str | Path) -> Rig | None:
    """None for `ALIGNED`."""
    if isinstance(rig, Rig):
        return rig
    return None if rig == ALIGNED else Rig.parse(files.read_text(Path(rig)), Path(rig))


def given(rig: Rig | None, sizes: Sizes, source: Path | str) -> tuple[Array, ...]:
    """The homography that the user asked for, if it was made for images of these sizes."""
    visible, infrared = sizes
    if rig is None:
        return () if visible == infrared else (stretch(infrared, visible),)
    expected = rig.visible_size or visible, rig.infrared_size or infrared
    if expected != sizes:
        raise InputError(source, f"the pair is {describe(sizes)}, but the rig is for {describe(expected)}")
    return (np.array(rig.infrared_to_visible),)


def describe(sizes: Sizes) -> str:
    return " and ".join(f"{width}x{height}" for width, height in sizes)


def estimated(views: Sequence[View], source: Path | str) -> tuple[Array, ...]:
    sizes = views[0].visible_size, views[0].infrared_size
    try:
        rigs = alignment.find_rigs(views)
    except UnsureError as error:
        raise InputError(
            source,
            f"the images ({describe(sizes)}) cannot be registered: {error}. Make a rig with `duskdet register "
            "--points`, "
            f"or set the rig to '{ALIGNED}' if both show exactly the same view",
        ) from None
    if rigs:
        log.info("%s: registered the cameras (%d rig%s, %s)", source, len(rigs), "s" * (len(rigs) > 1), describe(sizes))
    return rigs


def without_dead_camera(pair: Pair) -> tuple[Array, ...] | None:
    """A dead infrared camera is never looked at, so there is nothing to register and any rig will do."""
    assert pair.infrared is not None
    return (stretch(size_of(pair.infrared), pair.size),) if thermal.fault(pair.infrared) else None


def views_of(pairs: Sequence[PairFiles]) -> list[View]:
    """Of those that can be read and whose infrared camera works; the others are reported where they are used."""

    def view(pair: PairFiles) -> View | None:
        try:
            read = as_pair(pair.visible, pair.infrared)
            return None if without_dead_camera(read) else View.of(read)
        except InputError:
            return None

    return [found for found in ordered_map(view, pairs) if found]


def align(sized: dict[PairFiles, Sizes], rig: RigLike) -> dict[PairFiles, PairFiles | InputError]:
    """Each pair with the rigs that may apply to it, or the reason why none does.

    Pairs are grouped by folder and image sizes, and each group is judged from a sample.
    """
    chosen = None if rig is None else load_rig(rig)
    groups = defaultdict(list)
    for pair, sizes in sized.items():
        groups[sizes, pair.path.parent].append(pair)
    aligned: dict[PairFiles, PairFiles | InputError] = {}
    known: dict[Sizes, tuple[Array, ...]] = {}
    # Large groups first: a small one that is undecided borrows their answer.
    for (sizes, _), members in sorted(groups.items(), key=lambda group: -len(group[1])):
        try:
            if rig is not None:
                rigs = given(chosen, sizes, members[0].path)
            else:
                views = views_of(evenly_spaced(members, SAMPLES))
                rigs = _judged(views, members[0].path, known.get(sizes, ())) if views else given(None, sizes, "")
            known.setdefault(sizes, rigs)
            aligned |= {pair: replace(pair, rigs=rigs) for pair in members}
        except InputError as error:
            aligned |= {pair: InputError(pair.path, error.cause) for pair in members}
    return aligned


def _judged(views: Sequence[View], source: Path, borrowed: tuple[Array, ...]) -> tuple[Array, ...]:
    try:
        return estimated(views, source)
    except InputError:
        if any(alignment.fits(view, rig) for view in views for rig in borrowed):
            return borrowed
        raise
