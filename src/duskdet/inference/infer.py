"""From a canvas to detections: pyramid levels, tiles, the network, and suppression."""

import numpy as np

from duskdet.models.families import family_of
from duskdet.ops import boxes, tiling
from duskdet.ops.preprocess import Canvas, level_range, pyramid
from duskdet.ops.suppression import MAX_CANDIDATES, MAX_SOFT_CANDIDATES, suppress
from duskdet.spec import STRIDE, ModelSpec
from duskdet.types import Array, Backend, Detections, size_of


def tile_shape(spec: ModelSpec) -> tuple[int, int]:
    """Side and margin of a tile in network pixels. Both keep the tiles on the network's own grid."""
    margin = STRIDE * int(max(2, np.ceil(min(spec.longest, 256) / 2 / STRIDE + 1)))
    side = 1024 if family_of(spec).lightweight else 640
    return max(spec.fit or 0, side, 4 * margin), margin


def infer(canvas: Canvas, backend: Backend, spec: ModelSpec, min_score: float, side: int | None = None) -> Detections:
    """Detections in the pixels of the pair, best first. `side` overrides the size of the tiles."""
    width, height = size_of(canvas.pixels)
    found = []
    for level, pixels in enumerate(pyramid(canvas.pixels, spec.pyramid)):
        part = _infer_level(pixels, backend, spec, min_score, side)
        if spec.pyramid > 1:
            low, high = level_range(spec, level)
            long_side = part.sides.max(1)
            part = part[(long_side >= low / 1.25) & (long_side <= high * 1.25)].moved(
                (width / pixels.shape[1], height / pixels.shape[0])
            )
        found.append(part)
    if len(found) == 1:
        return canvas.to_image(found[0])
    across_levels = spec.suppression.replace(method="nms")
    return canvas.to_image(suppress(Detections.concatenate(found), across_levels, min_score))


def _infer_level(pixels: Array, backend: Backend, spec: ModelSpec, min_score: float, side: int | None) -> Detections:
    usual, margin = tile_shape(spec)
    side = side or usual
    if max(pixels.shape[:2]) <= side:
        return _infer_tile(pixels, backend, spec, min_score)

    def part(tile: tiling.Tile) -> tuple[tiling.Tile, Detections]:
        left, top, right, bottom = tile.window
        return tile, _infer_tile(pixels[top:bottom, left:right], backend, spec, min_score)

    found = Detections.concatenate(list(tiling.stitch(map(part, tiling.tiles(size_of(pixels), side, margin)))))
    return found[np.argsort(-found.score, kind="stable")]


def padded(pixels: Array, spec: ModelSpec) -> Array:
    """A batch of one, filled up at the right and bottom to sides that the network takes."""
    height, width = (-(-max(side, spec.fit or 0) // STRIDE) * STRIDE for side in pixels.shape[:2])
    batch = np.full((1, height, width, 4), spec.fill, np.uint8)
    batch[0, : pixels.shape[0], : pixels.shape[1]] = pixels
    return batch


def _infer_tile(pixels: Array, backend: Backend, spec: ModelSpec, min_score: float) -> Detections:
    if not (pixels[::16, ::16].any() or pixels.any()):
        return Detections.empty(spec.classes)
    all_boxes, all_scores = backend(padded(pixels, spec))
    scores = all_scores.ravel()
    slots = np.flatnonzero(scores >= max(min_score, 1e-6))
    limit = MAX_CANDIDATES if spec.suppression.method == "nms" else MAX_SOFT_CANDIDATES
    if len(slots) > limit:
        confident = int(np.count_nonzero(scores[slots] >= spec.min_score))
        limit = min(max(limit, confident), MAX_CANDIDATES)
        slots = slots[np.argsort(-scores[slots], kind="stable")[:limit]]
    cells, class_id = np.divmod(slots, len(spec.classes))
    chosen, frame = all_boxes[0, cells], (0, 0, *size_of(pixels))
    corners = boxes.corners_of_xywhr(chosen) if spec.box_type == "oriented" else None
    whole = chosen if corners is None else boxes.envelope(corners)
    found = Detections(
        whole if spec.box_type == "points" else boxes.clip(whole, frame),
        scores[slots],
        class_id,
        corners,
        classes=spec.classes,
    )
    seen = boxes.inside(found.centres, frame) if spec.box_type == "points" else boxes.area(found.xyxy) > 0
    return suppress(found if seen.all() else found[seen], spec.suppression, min_score)
