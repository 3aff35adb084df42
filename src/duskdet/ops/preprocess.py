"""A pair as the network sees it: four aligned 8-bit channels at the model's scale. Shared by every verb."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from duskdet.errors import InputError
from duskdet.ops import boxes, thermal
from duskdet.ops.visible import scale_reflectance
from duskdet.spec import ModelSpec, ThermalRule
from duskdet.types import BANDS, Array, Camera, Detections, Pair, Size, Window, size_of

PYRAMID_STEP = 4
_MAX_ENLARGEMENT = 4


@dataclass(frozen=True, eq=False)
class Canvas:
    """(H, W, 4) uint8 pixels: R, G, B, infrared. Where a camera sees nothing, its channels are 0."""

    pixels: Array
    extent: Window
    """What the canvas covers, in the pair's pixels. It passes the visible image where only infrared sees."""
    faults: tuple[tuple[Camera, str], ...] = ()
    """Cameras that were treated as absent, and why."""

    @property
    def scale(self) -> tuple[float, float]:
        left, top, right, bottom = self.extent
        return self.pixels.shape[1] / (right - left), self.pixels.shape[0] / (bottom - top)

    def from_image(self, found: Detections) -> Detections:
        x, y = self.scale
        return found.moved((x, y), (-self.extent[0] * x, -self.extent[1] * y))

    def to_image(self, found: Detections) -> Detections:
        x, y = self.scale
        return found.moved((1 / x, 1 / y), self.extent[:2])

    def only(self, camera: Camera) -> "Canvas":
        pixels = np.zeros_like(self.pixels)
        pixels[..., BANDS[camera]] = self.pixels[..., BANDS[camera]]
        return replace(self, pixels=pixels)


def scale_for(spec: ModelSpec, size: Size, ground_m: float | None, source: Path | str = "the map") -> float:
    """Network pixels per image pixel."""
    if spec.fit:
        return spec.fit / max(size)
    if not ground_m or not spec.ground_m:
        return spec.pixel_scale
    coarser = ground_m / spec.ground_m
    if not 1 / 64 <= coarser <= _MAX_ENLARGEMENT:
        raise InputError(
            source, f"has pixels of {ground_m:.3g} m, too far from the {spec.ground_m:.3g} m that the model knows"
        )
    return spec.pixel_scale if _nearly_one(coarser) else spec.pixel_scale * coarser


def _nearly_one(factor: float) -> bool:
    """Whether resampling by this factor would blur more than it helps."""
    return 0.9 < factor < 1.1


def resize(pixels: Array, size: Size) -> Array:
    if size_of(pixels) == size:
        return pixels
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if size[0] < pixels.shape[1] else cv2.INTER_LINEAR)


def scaled_size(size: Size, scale: float) -> Size:
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def pyramid(pixels: Array, levels: int) -> list[Array]:
    smaller = [pixels]
    for _ in range(levels - 1):
        smaller.append(resize(smaller[-1], scaled_size(size_of(smaller[-1]), 1 / PYRAMID_STEP)))
    return smaller


def stretch(source: Size, target: Size) -> Array:
    """The homography that lays one image exactly over another."""
    return np.diag([target[0] / source[0], target[1] / source[1], 1.0])


def translation(x: float, y: float) -> Array:
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


def warp(pixels: Array, homography: Array, size: Size) -> Array:
    """Resample through a homography between corner-based coordinates, without aliasing. Outside is 0."""
    zoom = abs(np.linalg.det(homography[:2, :2] / homography[2, 2])) ** 0.5
    if zoom < 0.7:
        smaller = scaled_size(size_of(pixels), zoom)
        homography, pixels = homography @ stretch(smaller, size_of(pixels)), resize(pixels, smaller)
    half = translation(0.5, 0.5)
    return cv2.warpPerspective(pixels, np.linalg.inv(half) @ homography @ half, size)


def _joint_extent(pair: Pair) -> Window:
    """What either camera sees, up to one visible frame beyond each side."""
    assert pair.infrared is not None and pair.infrared_to_visible is not None
    width, height = pair.size
    frame = boxes.corners_of_xyxy(np.array([[0, 0, *size_of(pair.infrared)]], float))
    seen = boxes.clip(
        boxes.envelope(boxes.project(frame, pair.infrared_to_visible)), (-width, -height, 2 * width, 2 * height)
    )
    left, top, right, bottom = np.rint(seen[0]).astype(int).tolist()
    return min(left, 0), min(top, 0), max(right, width), max(bottom, height)


def prepare(pair: Pair, spec: ModelSpec, zoom: float = 1) -> Canvas:
    """The canvas for a model; `zoom` enlarges it beyond the model's scale."""
    images = {camera: pixels for camera in spec.cameras if (pixels := getattr(pair, camera)) is not None}
    rig = None if pair.visible is None or pair.infrared is None else pair.infrared_to_visible
    if rig is not None:
        extent = _joint_extent(pair)
    elif pair.content:
        left, top, right, bottom = extent = pair.content
        images = {camera: pixels[top:bottom, left:right] for camera, pixels in images.items()}
    else:
        extent = (0, 0, *pair.size)

    # A window of a map may well be plain, so only whole images are judged.
    judged = {} if pair.is_window else images
    faults = tuple((camera, fault) for camera, pixels in judged.items() if (fault := thermal.fault(pixels)))
    for camera, _ in faults:
        del images[camera]
    if "infrared" in images:
        images["infrared"] = _infrared_bytes(images["infrared"], pair, spec.thermal)

    covered = extent[2] - extent[0], extent[3] - extent[1]
    scale = zoom * pair.zoom * scale_for(spec, covered, pair.ground_m)
    size = _canvas_size(covered, scale, 1 if spec.fit else pair.pixel_aspect)
    if rig is None:
        placed = {camera: resize(pixels, size) for camera, pixels in images.items()}
    else:
        to_canvas = stretch(covered, size) @ translation(-extent[0], -extent[1])
        assert pair.visible is not None
        routes = {"visible": to_canvas @ stretch(size_of(pair.visible), pair.size), "infrared": to_canvas @ rig}
        placed = {camera: warp(pixels, routes[camera], size) for camera, pixels in images.items()}

    if "visible" in placed:
        stack = cv2.cvtColor(placed["visible"], cv2.COLOR_RGB2RGBA)
    else:
        stack = np.zeros((size[1], size[0], 4), np.uint8)
    if "infrared" in placed:
        cv2.mixChannels([placed["infrared"]], [stack], [0, 3])
    else:
        stack[..., 3] = 0
    return Canvas(stack, extent, faults)


def _infrared_bytes(infrared: Array, pair: Pair, rule: ThermalRule) -> Array:
    if rule.scale_reflectance and pair.infrared_white:
        return scale_reflectance(infrared, pair.infrared_white)
    return thermal.scale_infrared(infrared, rule, pair.infrared_levels)


def _canvas_size(covered: Size, scale: float, pixel_aspect: float) -> Size:
    """With pixels that are square on the ground."""
    if _nearly_one(pixel_aspect):
        return scaled_size(covered, scale)
    taller = pixel_aspect**0.5
    return scaled_size(covered, scale / taller)[0], scaled_size(covered, scale * taller)[1]


def level_range(spec: ModelSpec, level: int) -> tuple[float, float]:
    """The longest sides, in that level's own pixels, of the objects that a pyramid level answers for."""
    return spec.longest / PYRAMID_STEP if level else 0, spec.longest if level < spec.pyramid - 1 else np.inf
