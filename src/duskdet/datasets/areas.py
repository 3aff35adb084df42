"""The labelled area of a map as a mask over a grid of cells: inside an outline, or around the labels."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from duskdet.ops import boxes
from duskdet.types import Array, Size

MIN_GAP_PX = 512
_GAP_IN_SPACINGS = 10
"""Among evenly scattered objects, a square this many times their usual spacing would hold about twenty."""
_MIN_CELL_PX = 8
_MAX_CELLS_ACROSS = 4096


@dataclass(frozen=True, eq=False)
class Area:
    size: Size
    cell: int
    """Pixels along a cell's side."""
    mask: Array
    """True where the map was labelled."""

    @classmethod
    def nothing(cls, size: Size) -> "Area":
        cell = max(_MIN_CELL_PX, -(-max(size) // _MAX_CELLS_ACROSS))
        return cls(size, cell, np.zeros((-(-size[1] // cell), -(-size[0] // cell)), bool))

    @classmethod
    def inside(cls, outline: Any, size: Size) -> "Area":
        """The cells whose centres lie in a shapely geometry, which is in pixels."""
        from rasterio.features import geometry_mask
        from rasterio.transform import Affine

        grid = cls.nothing(size)
        mask = geometry_mask([outline], grid.mask.shape, Affine.scale(grid.cell), invert=True)
        # The centre of a last, narrow cell may lie beyond the map.
        if size[0] % grid.cell and mask.shape[1] > 1:
            mask[:, -1] |= mask[:, -2]
        if size[1] % grid.cell and mask.shape[0] > 1:
            mask[-1] |= mask[-2]
        return cls(size, grid.cell, mask)

    @classmethod
    def around(cls, xyxy: Array, size: Size) -> "Area":
        """All but the gaps: the squares without a label that are too large to be empty by chance."""
        grid = cls.nothing(size).with_boxes(xyxy)
        if not len(xyxy):
            return grid
        reach = round(_gap_px(xyxy) / 2 / grid.cell)
        to_label = cv2.distanceTransform((~grid.mask).astype(np.uint8), cv2.DIST_C, 3)
        is_gap_centre = to_label > reach
        if not is_gap_centre.any():
            return cls(size, grid.cell, np.ones_like(grid.mask))
        to_gap_centre = cv2.distanceTransform((~is_gap_centre).astype(np.uint8), cv2.DIST_C, 3)
        return cls(size, grid.cell, to_gap_centre > reach)

    def with_boxes(self, xyxy: Array) -> "Area":
        """With every cell that these boxes touch."""
        mask = self.mask.copy()
        cells = boxes.clip(xyxy, (0, 0, *self.size)) / self.cell
        for left, top, right, bottom in np.hstack([np.floor(cells[:, :2]), np.ceil(cells[:, 2:])]).astype(int).tolist():
            mask[top:bottom, left:right] = True
        return Area(self.size, self.cell, mask)

    @property
    def share(self) -> float:
        return float(self.mask.mean())

    def rest(self) -> Array:
        """(N, 4) xyxy that cover what was not labelled, without overlapping."""
        rectangles = []
        open_since: dict[tuple[int, int], int] = {}
        for row, labelled in enumerate([*self.mask, np.ones(self.mask.shape[1], bool)]):
            edges = np.flatnonzero(np.diff(labelled, prepend=True, append=True)).tolist()
            runs = set(zip(edges[::2], edges[1::2], strict=True))
            for left, right in sorted(open_since.keys() - runs):
                rectangles.append((left, open_since.pop((left, right)), right, row))
            open_since |= dict.fromkeys(runs - open_since.keys(), row)
        return boxes.clip(np.array(rectangles, np.float32).reshape(-1, 4) * self.cell, (0, 0, *self.size))


def _gap_px(xyxy: Array) -> float:
    from scipy.spatial import KDTree

    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    if len(centres) < 2:
        return MIN_GAP_PX
    spacing = np.median(KDTree(centres).query(centres, k=[2])[0])
    return max(MIN_GAP_PX, _GAP_IN_SPACINGS * float(spacing))
