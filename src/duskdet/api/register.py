"""`register`."""

import csv
from pathlib import Path

import numpy as np

from duskdet.cameras import alignment, pairing, pairs, registration, rigs
from duskdet.cameras.rigs import Rig
from duskdet.errors import InputError, UnsureError
from duskdet.io import files, images
from duskdet.io.tables import numbers
from duskdet.ops.sampling import evenly_spaced
from duskdet.results import drawing
from duskdet.types import Array

_POINT_COLUMNS = ("infrared_x", "infrared_y", "visible_x", "visible_y")
_PAIRS = 8


def overlay_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}.overlay.jpg")


def register(
    visible: str | Path, infrared: str | Path, out: str | Path | None = None, points: str | Path | None = None
) -> Rig:
    """Estimate the rig from up to 8 pairs, or fit it to `points`. With `out`, write it and an overlay picture."""
    for path in (Path(out), overlay_path(Path(out))) if out else ():
        files.ensure_new(path)
    paired = pairing.pair_sources(Path(visible), Path(infrared))
    for problem in paired.problems:
        if problem.severity == "error":
            raise InputError(problem.file, problem.message)
    chosen = evenly_spaced([pair for pair in paired.pairs if pair.visible and pair.infrared], _PAIRS)
    sizes = list(
        dict.fromkeys((images.displayed_size(pair.paths[0]), images.displayed_size(pair.paths[1])) for pair in chosen)
    )
    if len(sizes) > 1:
        raise InputError(
            visible,
            f"holds more than one rig ({rigs.describe(sizes[0])}; {rigs.describe(sizes[1])}); give the pairs of one",
        )
    shown = pairs.as_pair(chosen[0].visible, chosen[0].infrared)
    confidence = None
    try:
        if points:
            homography = registration.from_points(*_picked(Path(points)))
        elif views := rigs.views_of(chosen):
            estimate = registration.estimate(views)
            homography, confidence = estimate.homography, round(estimate.confidence, 2)
            if 2 * sum(alignment.fits(view, homography) for view in views) < len(views):
                raise UnsureError(
                    "the best alignment fits fewer than half of the pairs, which may come from several rigs"
                )
        else:
            raise UnsureError("the infrared images are blank")
    except UnsureError as error:
        way_out = "" if points else ". Give more pairs, or matching points with --points"
        raise UnsureError(f"{points or visible}: not registered: {error}{way_out}") from None
    rig = Rig(
        infrared_to_visible=homography.tolist(),
        visible_size=sizes[0][0],
        infrared_size=sizes[0][1],
        confidence=confidence,
        pairs=len(chosen),
    )
    if out:
        files.write(overlay_path(Path(out)), images.encode(drawing.overlay(pairs.with_rig(shown, (homography,)))))
        files.write(Path(out), rig.model_dump_json(indent=2) + "\n")
    return rig


def _picked(path: Path) -> tuple[Array, Array]:
    text = files.read_text(path)
    rows = [
        (line, cells)
        for line, cells in enumerate(
            csv.reader(text.splitlines(), delimiter=max(",;\t", key=text.partition("\n")[0].count)), 1
        )
        if "".join(cells).strip()
    ]
    header = [cell.strip().lower() for cell in rows[0][1]] if rows else []
    if not set(_POINT_COLUMNS) <= set(header):
        raise InputError(path, f"must be CSV whose first row names the columns {', '.join(_POINT_COLUMNS)}")
    table = np.zeros((len(rows) - 1, 4))
    for values, (line, cells) in zip(table, rows[1:], strict=True):
        if len(cells) != len(header):
            raise InputError(path, f"has {len(cells)} cells, where the header has {len(header)}", line)
        values[:] = numbers([cells[header.index(name)].replace(",", ".") for name in _POINT_COLUMNS], path, line)
    return table[:, :2].copy(), table[:, 2:].copy()
