"""Estimating the homography from infrared to visible pixels, from a few pairs and no weights.

A coarse search over scale, rotation and shift correlates edge fields by FFT; block matching then refines it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from duskdet.cameras import edges
from duskdet.cameras.edges import COARSE_WIDTH, View
from duskdet.errors import UnsureError
from duskdet.machine import ordered_map
from duskdet.ops import boxes
from duskdet.ops.edges import edge_field, peak_offset
from duskdet.ops.preprocess import resize, scaled_size, stretch, translation
from duskdet.types import Array, Size, size_of

MIN_CONFIDENCE = 1.5
_SCALES = 1.04 ** np.arange(-26, 24)
"""Width of the infrared view over that of the visible one: 0.36 to 2.5."""
_DEGREES = (0, -2.5, 2.5, -5, 5)
_REACH = COARSE_WIDTH // 4
_BLOCK, _SEARCH = 48, 8


@dataclass(frozen=True, eq=False)
class Estimate:
    homography: Array
    confidence: float
    """The winning correlation peak over the best one that means a different alignment."""


def distance(first: Array, second: Array, visible: Size, infrared: Size) -> float:
    """Mean disagreement of two homographies over what both cameras see, as a share of the visible width."""
    steps = np.linspace(0.025, 0.975, 20)
    grid = np.stack(np.meshgrid(steps * infrared[0], steps * infrared[1]), axis=-1).reshape(-1, 2)
    here, there = boxes.project(grid, first), boxes.project(grid, second)
    seen = boxes.inside(here, (0, 0, *visible))
    return float(np.hypot(*(here - there)[seen].T).mean() / visible[0]) if seen.any() else np.inf


def estimate(views: Sequence[View]) -> Estimate:
    """The rig that all these pairs share. Raises `UnsureError` where the evidence is thin."""
    sizes = views[0].visible_size, views[0].infrared_size
    if not all(0.2 <= height / width <= 5 and min(width, height) >= 32 for width, height in sizes):
        raise UnsureError("the images are too small or too narrow to register")
    mask = None
    for _ in range(2):
        winner, rival, confidence = _search(views, mask)
        agreed = [sum((edges.cells(view, guess) for view in views), np.zeros(1)) for guess in (winner, rival)]
        if confidence >= MIN_CONFIDENCE:
            refined = refine(views, winner)
            if edges.widespread(sum((edges.cells(view, refined) for view in views), np.zeros(1))):
                return Estimate(refined, confidence)
        # Burnt-in text matches itself in a few cells. Search once more without the cells that stand out.
        loudest = np.maximum(*agreed)
        mask = resize((loudest < np.quantile(loudest, 0.8)).astype(np.float32), views[0].grid(COARSE_WIDTH))
    if confidence >= MIN_CONFIDENCE:
        raise UnsureError("only a small part of the images matches, as burnt-in text would")
    raise UnsureError(f"no alignment stands out (confidence {confidence:.2f}, where {MIN_CONFIDENCE} is needed)")


def best_shift(views: Sequence[View], homography: Array) -> Estimate:
    """The homography after the shift that fits these pairs best. The confidence is the z-score of its peak."""
    width, height = views[0].grid(COARSE_WIDTH)
    padded = cv2.getOptimalDFTSize(height + _REACH), cv2.getOptimalDFTSize(width + _REACH)
    product = sum(
        _spectrum(view.visible_field(COARSE_WIDTH), padded, 0, 0)
        * _spectrum(view.infrared_field(homography, COARSE_WIDTH), padded, 0, 0).conj()
        for view in views
    )
    wrapped = cv2.idft(np.asarray(product)[..., None].view(np.float32))[..., 0]
    offsets = np.arange(-_REACH, _REACH + 1)
    surface = wrapped.take(offsets, axis=0, mode="wrap").take(offsets, axis=1, mode="wrap")
    y, x = np.add(np.unravel_index(surface[1:-1, 1:-1].argmax(), (2 * _REACH - 1,) * 2), 1)
    across = offsets[x] + peak_offset(*surface[y, x - 1 : x + 2])
    down = offsets[y] + peak_offset(*surface[y - 1 : y + 2, x])
    scale = views[0].visible_size[0] / width
    peak = float((surface[y, x] - surface.mean()) / (surface.std() + 1e-9))
    return Estimate(translation(across * scale, down * scale) @ homography, peak)


def from_points(infrared: Array, visible: Array) -> Array:
    """The rig through points that a user picked: a similarity from 2, an affine map from 3, else a homography."""
    homography: Array | None
    if len(infrared) >= 4:
        homography, _ = cv2.findHomography(infrared, visible)
    else:
        fit = cv2.estimateAffine2D if len(infrared) == 3 else cv2.estimateAffinePartial2D
        affine = fit(infrared, visible)[0] if len(infrared) > 1 else None
        homography = None if affine is None else np.vstack([affine, [0, 0, 1]])
    if homography is None or not np.isfinite(homography).all() or np.linalg.cond(homography[:2, :2]) > 10:
        raise UnsureError("the points fix no alignment: give at least two, far apart and not in one line")
    return homography


def _spectrum(field: Array, shape: tuple[int, int], left: int, top: int) -> Array:
    placed = cv2.warpAffine(field, np.array([[1.0, 0, left], [0, 1, top]]), shape[::-1], flags=cv2.INTER_NEAREST)
    return cv2.dft(placed).view(np.complex64)[..., 0]


def _search(views: Sequence[View], mask: Array | None) -> tuple[Array, Array, float]:
    """The best alignment, the best clearly different one, and the ratio of their peaks."""
    width, height = grid = views[0].grid(COARSE_WIDTH)
    visible_size, infrared_size = views[0].visible_size, views[0].infrared_size
    shape = cv2.getOptimalDFTSize(height + 2 * _REACH), cv2.getOptimalDFTSize(width + 2 * _REACH)
    turns = [np.vstack([cv2.getRotationMatrix2D((width / 2, height / 2), angle, 1), [0, 0, 1]]) for angle in _DEGREES]
    greys = [resize(view.visible, grid) for view in views]
    valid = np.ones((height, width), np.uint8) if mask is None else (mask > 0.6).astype(np.uint8)

    # Turning only the visible image and scaling only the infrared one saves most of the forward transforms.
    def turned(turn: Array) -> list[Array]:
        seen = cv2.warpAffine(valid, turn[:2], grid, flags=cv2.INTER_NEAREST)
        fields = (edge_field(cv2.warpAffine(grey, turn[:2], grid), seen) for grey in greys)
        return [_spectrum(field, shape, 0, 0).conj() for field in fields]

    visible_spectra = list(ordered_map(turned, turns))

    def candidates(scale: float) -> list[tuple[float, Array]]:
        size = scaled_size(infrared_size, scale * width / infrared_size[0])
        left, top = (width - size[0]) // 2 + _REACH, (height - size[1]) // 2 + _REACH
        cut_x, cut_y = max(-left, 0), max(-top, 0)
        parts = (resize(view.infrared, size)[cut_y : cut_y + shape[0], cut_x : cut_x + shape[1]] for view in views)
        spectra = [_spectrum(edge_field(part), shape, left + cut_x, top + cut_y) for part in parts]
        found = []
        for turn, references in zip(turns, visible_spectra, strict=True):
            product = sum(spectrum * reference for spectrum, reference in zip(spectra, references, strict=True))
            surface = cv2.idft(np.asarray(product)[..., None].view(np.float32))[: 2 * _REACH + 1, : 2 * _REACH + 1, 0]
            y, x = np.unravel_index(surface.argmax(), surface.shape)
            place = translation(left - int(x), top - int(y)) @ stretch(infrared_size, size)
            peak = float((surface[y, x] - surface.mean()) / (surface.std() + 1e-9))
            found.append((peak, stretch(grid, visible_size) @ np.linalg.inv(turn) @ place))
        return found

    ranked = sorted((item for items in ordered_map(candidates, _SCALES) for item in items), key=lambda item: -item[0])
    best, winner = ranked[0]
    second, rival = next(
        (item for item in ranked if distance(winner, item[1], visible_size, infrared_size) > 0.05), ranked[0]
    )
    return winner, rival, best / max(second, 1e-9)


def refine(views: Sequence[View], homography: Array) -> Array:
    """Improve a homography that is within 2.5% of the width, by matching blocks."""
    visible_size = views[0].visible_size
    for width, step, perspective in ((320, 24, False), (320, 24, True), (edges.FINE_WIDTH, 32, True)):
        width = min(width, max(visible_size[0], 320))
        source, target = _block_matches(views, homography, width, step)
        if len(source) >= 8:
            to_grid = stretch(visible_size, views[0].grid(width))
            homography = np.linalg.inv(to_grid) @ _robust_fit(source, target, perspective) @ to_grid @ homography
    return homography / homography[2, 2]


def _block_matches(views: Sequence[View], homography: Array, width: int, step: int) -> tuple[Array, Array]:
    """Centres of blocks of the warped infrared image, and where each fits the visible one best over all pairs."""
    fields = list(ordered_map(lambda view: (view.visible_field(width), view.infrared_field(homography, width)), views))
    width, height = size_of(fields[0][0])
    seen = fields[0][1][..., 0] != 0
    span = _BLOCK + 2 * _SEARCH

    def match(corner: tuple[int, int]) -> tuple[float, ...] | None:
        left, top = corner
        block = np.s_[top + _SEARCH : top + _SEARCH + _BLOCK, left + _SEARCH : left + _SEARCH + _BLOCK]
        if seen[block].mean() < 0.6:
            return None
        surfaces = (
            cv2.matchTemplate(visible[top : top + span, left : left + span], infrared[block], cv2.TM_CCORR)
            for visible, infrared in fields
        )
        surface = sum(surfaces, np.zeros(1))
        y, x = (int(index) for index in np.unravel_index(surface.argmax(), surface.shape))
        if not (0 < x < 2 * _SEARCH and 0 < y < 2 * _SEARCH):
            return None
        centre_x, centre_y = left + span / 2, top + span / 2
        across, down = peak_offset(*surface[y, x - 1 : x + 2]), peak_offset(*surface[y - 1 : y + 2, x])
        return centre_x, centre_y, centre_x + x - _SEARCH + across, centre_y + y - _SEARCH + down

    corners = [(left, top) for top in range(0, height - span + 1, step) for left in range(0, width - span + 1, step)]
    matches = np.array([found for found in ordered_map(match, corners) if found]).reshape(-1, 4)
    return matches[:, :2].copy(), matches[:, 2:].copy()


def _robust_fit(source: Array, target: Array, perspective: bool) -> Array:
    """Affine RANSAC, then least squares that gives little weight to blocks more than 2 px off."""
    affine, _ = cv2.estimateAffine2D(source, target, ransacReprojThreshold=2)
    if affine is None:
        return np.eye(3)
    fit = np.vstack([affine, [0, 0, 1]])
    plane = np.column_stack([source, np.ones(len(source))])
    rows = [
        np.hstack([plane, 0 * plane, -source * target[:, :1]]),
        np.hstack([0 * plane, plane, -source * target[:, 1:]]),
    ]
    design = np.vstack(rows)[:, : 8 if perspective else 6]
    for _ in range(15):
        root = np.tile(1 / (1 + ((boxes.project(source, fit) - target) ** 2).sum(1) / 4), 2)
        solution = np.linalg.lstsq(design * root[:, None], target.T.ravel() * root)[0]
        fit = np.concatenate([solution, [0, 0, 1][len(solution) - 6 :]]).reshape(3, 3)
    return fit
