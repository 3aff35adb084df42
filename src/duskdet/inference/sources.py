"""From the files that the user named to pairs that are ready to predict: paired, registered, and cut into windows."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from duskdet.cameras import pairing, pairs, resolver
from duskdet.cameras.rigs import RigLike
from duskdet.errors import InputError
from duskdet.inference.detector import Detector
from duskdet.inference.infer import tile_shape
from duskdet.inference.scale import for_files
from duskdet.io import images
from duskdet.ops import tiling
from duskdet.ops.preprocess import PYRAMID_STEP, scale_for
from duskdet.spec import ModelSpec
from duskdet.types import INFERRED, Camera, Encoding, PairFiles, Size

if TYPE_CHECKING:
    from duskdet.io.georeference import Georeference

log = logging.getLogger(__name__)
_MAX_WINDOW_PX = 4096


@dataclass(frozen=True, eq=False)
class Item:
    """One pair of the input, which gives one result."""

    files: PairFiles
    file_name: str
    """Relative to the folder that the user gave."""
    size: Size | None = None
    """If it has been read."""
    georeference: "Georeference | None" = None
    """Its place on the earth."""
    local_grid: "Georeference | None" = None
    """Its coordinates, if they have no place on the earth."""
    tiles: Sequence[tiling.Tile] = ()
    """The windows of a large map."""

    def units(self) -> list[PairFiles]:
        return [replace(self.files, window=tile.window) for tile in self.tiles] or [self.files]


def gather(
    spec: ModelSpec,
    visible: Path | None,
    infrared: Path | None,
    stacked: Path | None,
    rig: RigLike,
    encoding: Encoding = INFERRED,
) -> tuple[list[Item], list[str]]:
    """Pair the files, register them and lay windows over the maps. Returns the items, and why any pair is unusable."""
    paired = pairing.pair_sources(visible, infrared, stacked)
    errors = [str(problem) for problem in paired.problems if problem.severity == "error"]
    for problem in paired.problems:
        if problem.severity == "warning":
            log.warning("%s", problem)
    roots = [source for source in (stacked, visible, infrared) if source and source.is_dir()]
    sized: dict[PairFiles, dict[Camera, Size]] = {}
    for files in paired.pairs:
        try:
            sized[replace(files, encoding=encoding)] = _sizes(files)
        except InputError as error:
            errors.append(str(error))
    resolved = resolver.resolve_files(sized, rig)
    items = []
    for files in sized:
        try:
            if isinstance(placed := resolved[files], InputError):
                raise placed
            items.append(_on_its_map(Item(placed, _name_below(roots, files.path), sized[files].get("visible")), spec))
        except InputError as error:
            errors.append(str(error))
    return items, errors


def with_zooms(items: Sequence[Item], detector: Detector) -> list[Item]:
    """The items with the scale at which to search them. Maps keep theirs."""
    frames = [item for item in items if not (item.tiles or item.georeference or item.local_grid)]
    search = partial(detector.infer, concurrent=len(items) > 1)
    zoomed, notes = for_files([item.files for item in frames], [item.size for item in frames], detector.spec, search)
    for note in notes:
        log.info("%s", note)
    changed = {item: replace(item, files=files) for item, files in zip(frames, zoomed, strict=True) if files.zoom != 1}
    return [changed.get(item, item) for item in items]


def _name_below(roots: Sequence[Path], path: Path) -> str:
    return next((path.relative_to(root).as_posix() for root in roots if root in path.parents), path.name)


def _sizes(files: PairFiles) -> dict[Camera, Size]:
    """As far as the resolver needs them. Headers are read only where it does."""
    if files.visible and files.infrared:
        return {"visible": images.displayed_size(files.visible), "infrared": images.displayed_size(files.infrared)}
    return {}


def _on_its_map(item: Item, spec: ModelSpec) -> Item:
    """With its place on the map if it has one, and in windows if it is large."""
    files = item.files
    if not images.is_tiff(files.path):
        return item
    # Where a rig or registration places the infrared image, the visible one still has its coordinates.
    opened = pairs.open_map(files)
    by_window = opened is not None and pairs.is_large(opened)
    if opened is None and len(files.paths) == 2:
        opened = pairs.open_map(PairFiles(files.id, files.visible))
    if opened is None:
        return item
    with closing(opened):
        grid = opened.georeference
        on_earth = grid is not None and grid.on_earth
        item = replace(
            item, size=opened.size, georeference=grid if on_earth else None, local_grid=None if on_earth else grid
        )
        scale = scale_for(spec, opened.size, opened.ground_m, files.path)
    if not by_window:
        return item
    if spec.fit:
        raise InputError(
            item.files.path,
            f"is too large for a model that scales whole images to {spec.fit} px; train one without image_size",
        )
    side, margin = tile_shape(spec)
    margin *= PYRAMID_STEP ** (spec.pyramid - 1)
    side = max(min(side, 32 * int(_MAX_WINDOW_PX * scale / 32)), 4 * margin)
    return replace(item, tiles=tiling.tiles(opened.size, round(side / scale), round(margin / scale)))
