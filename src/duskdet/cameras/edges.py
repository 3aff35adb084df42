"""What two cameras have in common: where edges run, whichever side is brighter."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from duskdet.ops import thermal
from duskdet.ops.preprocess import resize, scaled_size, stretch, warp
from duskdet.spec import ThermalRule
from duskdet.types import Array, Pair, Size, size_of

COARSE_WIDTH = 160
FINE_WIDTH = 640
_CELLS = (10, 8)


def edge_field(grey: Array, valid: Array | None = None) -> Array:
    """(H, W, 2): the squared complex gradient at unit length. Squaring removes polarity."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.8)
    x, y = cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1)
    xx, yy = x * x, y * y
    power = xx + yy
    usual = np.sort(power[::4, ::4] if valid is None else power[::4, ::4][valid[::4, ::4] > 0], axis=None)
    weight = 1 / (power + max(usual[len(usual) // 2] if len(usual) else 0, 4))
    if valid is None:
        valid = np.ones(grey.shape, np.uint8)
    # Eroding drops the false edges along the border of what was seen.
    inner = cv2.erode(valid, np.ones((5, 5), np.uint8), borderValue=(0,)).astype(np.float32)
    weight *= inner
    planes = [(xx - yy) * weight, 2 * x * y * weight]
    return cv2.merge([(plane - cv2.blur(plane, (15, 15))) * inner for plane in planes])


@dataclass(frozen=True, eq=False)
class View:
    """A pair in grey, reduced to what registration needs."""

    visible: Array
    infrared: Array
    visible_size: Size
    """At full size, like `infrared_size`: homographies always map full-size pixels."""
    infrared_size: Size
    _fields: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, pair: Pair) -> "View":
        assert pair.visible is not None and pair.infrared is not None
        greys = cv2.cvtColor(pair.visible, cv2.COLOR_RGB2GRAY), thermal.scale_infrared(pair.infrared, ThermalRule())
        visible, infrared = (
            resize(grey, scaled_size(size_of(grey), min(1, FINE_WIDTH / grey.shape[1]))) for grey in greys
        )
        return cls(visible, infrared, size_of(pair.visible), size_of(pair.infrared))

    def grid(self, width: int) -> Size:
        return scaled_size(self.visible_size, width / self.visible_size[0])

    def visible_field(self, width: int) -> Array:
        if width not in self._fields:
            self._fields[width] = edge_field(resize(self.visible, self.grid(width)))
        return self._fields[width]

    def infrared_field(self, homography: Array, width: int) -> Array:
        """The infrared edges, laid over the visible ones."""
        size = self.grid(width)
        route = stretch(self.visible_size, size) @ homography @ stretch(size_of(self.infrared), self.infrared_size)
        seen = warp(np.full_like(self.infrared, 255), route, size) == 255
        return edge_field(warp(self.infrared, route, size), seen.astype(np.uint8))


def agreement(visible: Array, infrared: Array) -> Array:
    """How well two edge fields agree in each cell of a grid; exactly 0 where one sees nothing."""
    product = visible * infrared
    return cv2.resize(product[..., 0] + product[..., 1], _CELLS, interpolation=cv2.INTER_AREA)


def cells(view: View, homography: Array) -> Array:
    return agreement(view.visible_field(COARSE_WIDTH), view.infrared_field(homography, COARSE_WIDTH))


def support(agreements: Array) -> float:
    """How surely most cells agree, as a z-score."""
    seen = agreements[agreements != 0]
    return float(np.sign(seen).sum() / np.sqrt(max(len(seen), 1)))


def widespread(agreements: Array) -> bool:
    """Whether the agreement outlasts the loss of its best fifth of the cells.

    Of a true alignment, 20 to 60% remains. Of text burnt into two unrelated images, next to nothing does.
    """
    seen = np.sort(agreements[agreements != 0])
    return support(agreements) >= 3 and bool(seen[: len(seen) * 4 // 5].sum() > 0.13 * seen.sum() > 0)


def best_fitting(pair: Pair, homographies: tuple[Array, ...]) -> Array:
    if len(homographies) == 1:
        return homographies[0]
    view = View.of(pair)
    return max(homographies, key=lambda homography: float(cells(view, homography).sum()))
