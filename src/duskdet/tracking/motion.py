"""Measuring how the camera moved between two frames, from corners of the background followed by optical flow."""

from dataclasses import dataclass

import cv2
import numpy as np

from duskdet.ops.preprocess import Canvas, resize, scaled_size
from duskdet.types import Array, Detections, Window, size_of

_CELLS = (8, 6)
_MIN_CORNERS = 8
_MAX_CORNERS = 48
_MAX_GUESSED_FRAMES = 3
"""While a moving picture is too blurred to measure, the last motion is taken to go on for this long."""
_FLOW_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)


@dataclass(frozen=True, eq=False)
class Thumbnail:
    planes: tuple[Array, Array]
    """The visible camera's green, and the infrared."""
    extent: Window

    @classmethod
    def of(cls, canvas: Canvas) -> "Thumbnail":
        left, _, right, _ = canvas.extent
        longest = 160 if right - left <= 1000 else 320
        size = size_of(canvas.pixels)
        small = resize(canvas.pixels, scaled_size(size, min(1, longest / max(size))))
        return cls((cv2.extractChannel(small, 1), cv2.extractChannel(small, 3)), canvas.extent)

    def lines_up_with(self, other: "Thumbnail") -> bool:
        return self.extent == other.extent and self.planes[0].shape == other.planes[0].shape

    @property
    def from_picture(self) -> Array:
        """3x3, from the pair's pixels to the thumbnail's, whose centres have whole coordinates."""
        left, top, right, bottom = self.extent
        width, height = size_of(self.planes[0])
        x, y = width / (right - left), height / (bottom - top)
        return np.array([[x, 0, -left * x - 0.5], [0, y, -top * y - 0.5], [0, 0, 1]])


class CameraMotion:
    def __init__(self) -> None:
        self._previous: tuple[Thumbnail, Detections] | None = None
        self._motion: Array | None = None
        """2x3, in the thumbnail's pixels."""
        self._guessed = 0

    def update(self, current: Thumbnail, found: Detections) -> Array | None:
        """The 2x3 shift, turn and zoom from the last frame's pixels to this one's. None if the camera stands still."""
        previous, self._previous = self._previous, (current, found)
        if previous is None or not previous[0].lines_up_with(current):
            self._motion = None
        else:
            self._measure(*previous, current)
        if self._motion is None:
            return None
        from_picture = current.from_picture
        return (np.linalg.inv(from_picture) @ np.vstack([self._motion, [0, 0, 1]]) @ from_picture)[:2]

    def _measure(self, previous: Thumbnail, found: Detections, current: Thumbnail) -> None:
        for before, after in zip(previous.planes, current.planes, strict=True):
            share = _changed_share(before, after)
            if share is None:
                continue
            if share < 0.5:
                self._motion = None
                return
            motion = _estimate(before, after, _background(previous, found), self._motion)
            if motion is not None:
                corners = np.array([[0, 0, 1], [*size_of(before), 1]]).T
                self._motion = motion if np.abs(motion @ corners - corners[:2]).max() > 0.1 else None
                self._guessed = 0
                return
        self._guessed += 1
        if self._guessed > _MAX_GUESSED_FRAMES:
            self._motion = None


def _changed_share(before: Array, after: Array) -> float | None:
    """Of the cells with texture, the share that changed as much as a shift by a fraction of a pixel would cause.

    This takes microseconds, and spares a fixed camera the optical flow. None if there is next to no texture.
    """
    if min(before.shape) < 16:
        return None
    inner = before[1:, 1:]
    texture = _cell_means(cv2.max(cv2.absdiff(inner, before[:-1, 1:]), cv2.absdiff(inner, before[1:, :-1])))
    textured = texture > 1
    if textured.sum() < 6 or not after.any():
        return None
    change = _cell_means(cv2.absdiff(before, after)[1:, 1:])
    return float((change[textured] > 0.35 * texture[textured]).mean())


def _cell_means(values: Array) -> Array:
    columns, rows = _CELLS
    height, width = values.shape[0] // rows, values.shape[1] // columns
    sums = cv2.integral(values)[: rows * height + 1 : height, : columns * width + 1 : width]
    return (sums[1:, 1:] - sums[:-1, 1:] - sums[1:, :-1] + sums[:-1, :-1]) / (height * width)


def _background(thumbnail: Thumbnail, found: Detections) -> Array:
    """A mask without the objects, which move by themselves."""
    mask = np.full_like(thumbnail.planes[0], 255)
    from_picture = thumbnail.from_picture
    for corners in found.xyxy.reshape(-1, 2, 2) * from_picture.diagonal()[:2] + from_picture[:2, 2]:
        (left, top), (right, bottom) = corners.astype(int).tolist()
        mask[max(top - 3, 0) : max(bottom + 5, 0), max(left - 3, 0) : max(right + 5, 0)] = 0
    return mask


def _estimate(before: Array, after: Array, background: Array, last: Array | None) -> Array | None:
    """None unless many corners, spread over the picture, agree."""
    corners = cv2.goodFeaturesToTrack(before, _MAX_CORNERS, 0.005, max(before.shape) / 14, mask=background)
    if corners is None or len(corners) < _MIN_CORNERS:
        return None
    corners = corners.reshape(-1, 2)
    # From where the last motion leads, and else from no motion at all, as when a pan turns back.
    for guess in [corners] if last is None else [corners @ last[:, :2].T + last[:, 2], corners]:
        moved, status, _ = cv2.calcOpticalFlowPyrLK(
            *(before, after, corners, guess.astype(np.float32)),
            winSize=(9, 9),
            maxLevel=3,
            criteria=_FLOW_STOP,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        followed = status.ravel() > 0
        if followed.sum() < _MIN_CORNERS:
            continue
        motion, agrees = cv2.estimateAffinePartial2D(
            corners[followed], moved[followed], ransacReprojThreshold=0.7, maxIters=100
        )
        agreeing = corners[followed][agrees.ravel() > 0]
        enough = motion is not None and len(agreeing) >= max(_MIN_CORNERS, 0.4 * followed.sum())
        if enough and (np.ptp(agreeing, axis=0) > np.array(size_of(before)) / 2).any():
            return motion
    return None
