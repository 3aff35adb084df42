"""The pictures that the viewer shows: any part of either camera's image, at any scale up to its real pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np

from duskdet.cameras.pairs import read_pair
from duskdet.io.images import encode
from duskdet.ops import boxes, thermal
from duskdet.ops.preprocess import resize, scaled_size, stretch, translation, warp
from duskdet.spec import ThermalRule
from duskdet.types import Array, Camera, Pair, Record, Size, Window, size_of
from duskdet.web.rendering import data_uri

WHOLE_SIDE = 640
"""A report holds images up to this size whole. Of a larger one it holds an overview, and tiles around the marks."""
_TILE, _TILE_COLUMNS, _MAX_TILES = 32, 8, 128
"""A tile's side is a multiple of JPEG's blocks, so that neighbours on the sheet do not bleed into each other."""
_TILE_MARGIN = 10
_REPORT_QUALITY = 75
_NO_MARKS = np.zeros((0, 4))
_OUTWARDS = np.array([-1, -1, 1, 1])


@dataclass(frozen=True, eq=False)
class CameraImage:
    """One camera's 8-bit pixels, and where they lie among the coordinates that boxes have."""

    pixels: Array
    homography: Array | None = None
    """From its own pixels to those coordinates. None if they are the same."""

    @property
    def density(self) -> float:
        """Its own pixels along one unit of those coordinates, but at least 1."""
        if self.homography is None:
            return 1.0
        return max(abs(np.linalg.det(self.homography[:2, :2] / self.homography[2, 2])) ** -0.5, 1.0)

    def bounds(self) -> Array:
        frame = np.array([[0, 0, *size_of(self.pixels)]], float)
        if self.homography is None:
            return frame[0]
        return boxes.envelope(boxes.project(boxes.corners_of_xyxy(frame), self.homography))[0]

    def crop(self, window: Window, scale: float = 1) -> Array:
        """Black where the camera sees nothing."""
        left, top, right, bottom = window
        size = scaled_size((right - left, bottom - top), scale)
        width, height = size_of(self.pixels)
        if self.homography is None and min(left, top) >= 0 and right <= width and bottom <= height:
            return resize(self.pixels[top:bottom, left:right], size)
        homography = np.eye(3) if self.homography is None else self.homography
        # Reducing a whole large image for a small window would take most of the time.
        corners = boxes.project(boxes.corners_of_xyxy(np.array([window])), np.linalg.inv(homography))
        needed = boxes.envelope(corners) + 4 * _OUTWARDS
        x, y, end_x, end_y = _enclosing(boxes.clip(needed, (0, 0, width, height)))
        if end_x <= x or end_y <= y:
            return np.zeros((size[1], size[0], *self.pixels.shape[2:]), np.uint8)
        to_crop = stretch((right - left, bottom - top), size) @ translation(-left, -top)
        return warp(self.pixels[y:end_y, x:end_x], to_crop @ homography @ translation(x, y), size)


@dataclass(frozen=True, eq=False)
class Scene:
    """The cameras of one pair, laid over each other."""

    images: dict[Camera, CameraImage]
    size: Size
    """Of the image in whose pixels the boxes are."""

    @classmethod
    def of(cls, pair: Pair) -> Self:
        images: dict[Camera, CameraImage] = {}
        if pair.visible is not None:
            images["visible"] = CameraImage(pair.visible)
        if pair.infrared is not None:
            grey = thermal.scale_infrared(pair.infrared, ThermalRule(), pair.infrared_levels)
            images["infrared"] = CameraImage(grey, pair.infrared_to_visible)
        return cls(images, pair.size)

    @property
    def extent(self) -> Window:
        """The image in whose pixels the boxes are, and what the infrared camera sees around it."""
        width, height = self.size
        bounds = [np.array([0, 0, width, height])]
        if "infrared" in self.images:
            bounds.append(boxes.clip(self.images["infrared"].bounds(), (-width, -height, 2 * width, 2 * height)))
        return _enclosing(np.array(bounds))


def _enclosing(xyxy: Array) -> Window:
    left, top, right, bottom = np.rint(boxes.envelope(xyxy.reshape(-1, 2))).astype(int).tolist()
    return left, top, right, bottom


def embedded(record: Record, marks: Array = _NO_MARKS, max_side: int = WHOLE_SIDE) -> dict[str, Any]:
    """A scene for a report. If it is too large to hold whole, the first `marks` (xyxy) keep their real pixels."""
    scene = Scene.of(read_pair(record.files))
    extent = _enclosing(np.vstack([(0, 0, *scene.size), boxes.clip(marks, scene.extent)]))
    longest = max(extent[2] - extent[0], extent[3] - extent[1])
    scale, places = 1.0, []
    if longest > max_side:
        scale = max_side / longest
        places = _tiles_around(marks, extent, round(_MAX_TILES * (max_side / WHOLE_SIDE) ** 2))
    described = {
        "id": record.files.id,
        "extent": extent,
        "scale": scale,
        "cameras": list(scene.images),
        "pictures": [_jpeg_uri(image.crop(extent, scale)) for image in scene.images.values()],
    }
    if places:
        sheets = [_jpeg_uri(_sheet(image, places)) for image in scene.images.values()]
        described["tiles"] = {"side": _TILE, "columns": _TILE_COLUMNS, "places": places, "pictures": sheets}
    return described


def _jpeg_uri(pixels: Array) -> str:
    return data_uri(encode(pixels, quality=_REPORT_QUALITY), "jpeg")


def _tiles_around(marks: Array, extent: Window, max_tiles: int) -> list[tuple[int, int]]:
    """The top-left corners of the tiles that cover as many of the marks as fit, in their order."""
    places: dict[tuple[int, int], None] = {}
    for box in marks:
        left, top, right, bottom = boxes.clip(box + _TILE_MARGIN * _OUTWARDS, extent).astype(int)
        columns, rows = range(left - left % _TILE, right, _TILE), range(top - top % _TILE, bottom, _TILE)
        # An object this large is plain enough in the overview.
        if len(columns) * len(rows) > max_tiles // 3:
            continue
        joined = places | dict.fromkeys((x, y) for y in rows for x in columns)
        if len(joined) <= max_tiles:
            places = joined
    return list(places)


def _sheet(image: CameraImage, places: Sequence[tuple[int, int]]) -> Array:
    tiles = [image.crop((x, y, x + _TILE, y + _TILE)) for x, y in places]
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _TILE_COLUMNS)
    return np.vstack([np.hstack(tiles[start : start + _TILE_COLUMNS]) for start in range(0, len(tiles), _TILE_COLUMNS)])


def of_features(features: Array) -> dict[str, str]:
    """(C, h, w) features as their strength, and as colours along their three main directions. Keys are captions."""
    flat = features.reshape(len(features), -1).T.astype(np.float64)
    centred = flat - flat.mean(0)
    directions = np.linalg.eigh(centred.T @ centred)[1][:, -3:]

    def stretched(values: Array) -> Array:
        low, high = np.quantile(values, [0.01, 0.99], axis=0)
        levels = ((values - low) / np.maximum(high - low, 1e-9)).clip(0, 1) * 255
        return levels.astype(np.uint8).reshape(*features.shape[1:], -1)

    strength = stretched(np.linalg.norm(centred, axis=1, keepdims=True))
    by_caption = {
        "How strongly they respond": cv2.applyColorMap(strength, cv2.COLORMAP_INFERNO),
        "Their three main patterns, as colours": stretched(centred @ directions),
    }
    return {caption: data_uri(cv2.imencode(".png", bgr)[1].tobytes(), "png") for caption, bgr in by_caption.items()}
