"""From the files that the user named to pairs that are ready to predict: paired, registered, and cut into windows."""

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from duskdet.cameras import pairing, pairs, rigs
from duskdet.cameras.rigs import RigLike
from duskdet.errors import InputError
from duskdet.inference.infer import tile_shape
from duskdet.io import images
from duskdet.ops import tiling
from duskdet.ops.preprocess import PYRAMID_STEP, scale_for
from duskdet.spec import ModelSpec
from duskdet.types import PairFiles, Size

if TYPE_CHECKING:
    from duskdet.io.maps import Georeference

log = logging.getLogger(__name__)
_MAX_WINDOW_PX = 4096


@dataclass(frozen=True, eq=False)
class Item:
    """One pair of the input, which gives one result."""

    files: PairFiles
    file_name: str
    """Relative to the folder that the user gave."""
    size: Size | None = None
    georeference: "Georeference | None" = None
    tiles: Sequence[tiling.Tile] = ()
    """The windows of a large map."""

    def units(self) -> list[PairFiles]:
        return [replace(self.files, window=tile.window) for tile in self.tiles] or [self.files]


def gather(
    spec: ModelSpec, visible: Path | None, infrared: Path | None, stacked: Path | None, rig: RigLike
) -> tuple[list[Item], list[str]]:
    """Pair the files, register them and lay windows over the maps. Returns the items, and why any pair is unusable."""
    paired = pairing.pair_sources(visible, infrared, stacked)
    errors = [str(problem) for problem in paired.problems if problem.severity == "error"]
    for problem in paired.problems:
        if problem.severity == "warning":
            log.warning("%s", problem)
    roots = [source for source in (stacked, visible, infrared) if source and source.is_dir()]
    items, sized = [], {}
    for pair in paired.pairs:
        name = next(
            (pair.path.relative_to(root).as_posix() for root in roots if root in pair.path.parents), pair.path.name
        )
        item = Item(pair, name)
        try:
            if rig is None or len(pair.paths) == 1:
                item = _as_map(item, spec)
            if pair.visible and pair.infrared and item.size is None:
                sized[pair] = images.displayed_size(pair.visible), images.displayed_size(pair.infrared)
            items.append(item)
        except InputError as error:
            errors.append(str(error))
    aligned = rigs.align(sized, rig)
    errors += (str(result) for result in aligned.values() if isinstance(result, InputError))
    placed = ((item, aligned.get(item.files, item.files)) for item in items)
    return [replace(item, files=pair) for item, pair in placed if isinstance(pair, PairFiles)], errors


def _as_map(item: Item, spec: ModelSpec) -> Item:
    if (opened := pairs.open_map(item.files)) is None:
        return item
    with closing(opened):
        item = replace(item, size=opened.size, georeference=opened.georeference)
        scale = scale_for(spec, opened.size, opened.ground_m, item.files.path)
        if not pairs.is_large(opened):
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
