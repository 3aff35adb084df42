"""`register`."""

from pathlib import Path

from duskdet.cameras import calibration, pairing, pairs
from duskdet.cameras.rigs import Rig
from duskdet.errors import InputError, UnsureError
from duskdet.io import files, images, tables
from duskdet.results import drawing

_POINT_COLUMNS = ("infrared_x", "infrared_y", "visible_x", "visible_y")


def overlay_path(out: Path) -> Path:
    return out.with_name(f"{out.stem}.overlay.jpg")


def register(
    visible: str | Path, infrared: str | Path, out: str | Path | None = None, points: str | Path | None = None
) -> Rig:
    """Estimate the rig from up to 8 pairs, or fit it to `points`. With `out`, write it and an overlay picture."""
    if out:
        files.ensure_new(Path(out))
        files.ensure_new(overlay_path(Path(out)))
    paired = pairing.pair_sources(Path(visible), Path(infrared))
    for problem in paired.problems:
        if problem.severity == "error":
            raise InputError(problem.file, problem.message)
    chosen = calibration.choose_pairs(paired.pairs, visible)
    try:
        if points:
            rig = calibration.from_points(chosen, tables.read_numbers(Path(points), _POINT_COLUMNS))
        else:
            rig = calibration.from_images(chosen)
    except UnsureError as error:
        way_out = "" if points else ". Give more pairs, or matching points with --points"
        raise UnsureError(f"{points or visible}: not registered: {error}{way_out}") from None
    if out:
        shown = pairs.with_rig(pairs.as_pair(chosen[0].visible, chosen[0].infrared), (rig.homography,))
        files.write(overlay_path(Path(out)), images.encode(drawing.overlay(shown)))
        files.write(Path(out), rig.model_dump_json(indent=2) + "\n")
    return rig
