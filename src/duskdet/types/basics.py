"""Arrays, sizes and cameras."""

from typing import Any, Literal, Protocol

from numpy.typing import NDArray

Array = NDArray[Any]
Camera = Literal["visible", "infrared"]
Size = tuple[int, int]
"""Width, height."""
Window = tuple[int, int, int, int]
"""Left, top, right, bottom."""

CAMERAS: tuple[Camera, Camera] = ("visible", "infrared")
BANDS: dict[Camera, slice] = {"visible": slice(0, 3), "infrared": slice(3, 4)}
"""Where each camera sits among a network's four input channels."""


def size_of(pixels: Array) -> Size:
    return pixels.shape[1], pixels.shape[0]


class Backend(Protocol):
    """A network in some runtime. It may be called from several threads."""

    def __call__(self, images: Array) -> tuple[Array, Array]:
        """(B, H, W, 4) uint8 to boxes (B, N, 4) as xyxy or (B, N, 5) as xywhr, and scores (B, N, classes)."""
