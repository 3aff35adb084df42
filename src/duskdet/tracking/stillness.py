"""Telling that a fixed camera still shows what was last searched, so that the network need not run again."""

import cv2

from duskdet.ops.preprocess import Canvas

_MAX_CHANGE = 6
"""Grey levels, in any one of the network's pixels. No object that faint is found."""
_MAX_SKIPPED = 30


class Stillness:
    def __init__(self) -> None:
        self._searched: Canvas | None = None
        self._skipped = 0

    def is_unchanged(self, canvas: Canvas) -> bool:
        """Each frame is compared with the last that was not, so that slow changes add up."""
        last = self._searched
        if (
            last is not None
            and self._skipped < _MAX_SKIPPED
            and (last.extent, last.pixels.shape) == (canvas.extent, canvas.pixels.shape)
            and cv2.norm(last.pixels, canvas.pixels, cv2.NORM_INF) <= _MAX_CHANGE
        ):
            self._skipped += 1
            return True
        self._searched, self._skipped = canvas, 0
        return False
