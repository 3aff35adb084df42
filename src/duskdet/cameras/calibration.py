"""Making a rig to keep, from a few pairs or from points that a user picked."""

from collections.abc import Sequence
from pathlib import Path

from duskdet.cameras import alignment, pairs, registration, rigs
from duskdet.cameras.resolver import Evidence
from duskdet.cameras.rigs import Rig, Sizes
from duskdet.errors import InputError, UnsureError
from duskdet.io import images
from duskdet.machine import ordered_map
from duskdet.ops.sampling import evenly_spaced
from duskdet.types import Array, PairFiles

_PAIRS = 8


def choose_pairs(all_files: Sequence[PairFiles], source: Path | str) -> list[PairFiles]:
    chosen = evenly_spaced([files for files in all_files if files.visible and files.infrared], _PAIRS)
    sizes = list(dict.fromkeys(map(_sizes, chosen)))
    if len(sizes) > 1:
        described = f"{rigs.describe(sizes[0])}; {rigs.describe(sizes[1])}"
        raise InputError(source, f"holds more than one rig ({described}); give the pairs of one")
    return chosen


def from_images(chosen: Sequence[PairFiles]) -> Rig:
    """Raises `UnsureError` where the evidence is thin."""
    sample = ordered_map(lambda files: Evidence.of(pairs.as_pair(files.visible, files.infrared)), chosen)
    if not (views := [evidence.view for evidence in sample if evidence.view]):
        raise UnsureError("the infrared images are blank")
    estimate = alignment.estimate(views)
    if 2 * sum(alignment.fits(view, estimate.homography) for view in views) < len(views):
        raise UnsureError("the best alignment fits fewer than half of the pairs, which may come from several rigs")
    return _rig(estimate.homography, chosen, round(estimate.confidence, 2))


def from_points(chosen: Sequence[PairFiles], points: Array) -> Rig:
    """`points` is (N, 4): x and y in the infrared image, then in the visible one."""
    return _rig(registration.from_points(points[:, :2].copy(), points[:, 2:].copy()), chosen, None)


def _sizes(files: PairFiles) -> Sizes:
    visible, infrared = map(images.displayed_size, files.paths)
    return visible, infrared


def _rig(homography: Array, chosen: Sequence[PairFiles], confidence: float | None) -> Rig:
    visible, infrared = _sizes(chosen[0])
    return Rig(
        infrared_to_visible=homography.tolist(),
        visible_size=visible,
        infrared_size=infrared,
        confidence=confidence,
        pairs=len(chosen),
    )
