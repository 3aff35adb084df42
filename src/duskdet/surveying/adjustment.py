"""Bundle adjustment: the poses and lenses that best agree with both the tags and the tie points.

The unknowns are six numbers for each photo, each flight and each lens (of which a lens uses three). The points are
eliminated by the Schur complement, and triangulated afresh in each Gauss-Newton step.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

from duskdet.surveying import pose
from duskdet.surveying.priors import DISTORTION, EAST, FOCAL, LAG, NORTH, PITCH, ROLL, UP, YAW, Prior
from duskdet.surveying.terrain import Terrain
from duskdet.surveying.ties import Ties
from duskdet.surveying.views import Views, group_means, triangulate, turned
from duskdet.types import Array

SAMPLES = 32
BLOCK_PHOTOS = 600
"""A larger flight is adjusted in overlapping blocks, so that time and memory grow no faster than it does."""
_MAX_STEPS = 20
_ANCHOR_TIES_PER_PHOTO = 20
_MIN_TIES = 3
"""For a photo to count as corrected."""


@dataclass(frozen=True, eq=False)
class Adjusted:
    views: Views
    samples: list[Views]
    """Other cameras that would explain the evidence as well. Their scatter is the error of whatever they project."""
    tied: Array
    """A mask of the photos that tie points bear out."""
    anchors: KDTree | None
    """Some of the tie points."""
    anchor_rises: Array
    """(anchors, SAMPLES)."""

    def ground_rises(self, places: Array) -> Array:
        """(N, SAMPLES) how much higher each sample has the ground at (N, 2) places. It moves with the cameras."""
        if self.anchors is None:
            return np.zeros((len(places), SAMPLES), np.float32)
        return np.median(self.anchor_rises[self.anchors.query(places, [1, 2, 3, 4, 5])[1]], axis=1)


@dataclass(frozen=True, eq=False)
class Points:
    places: Array
    """(P, 3)."""
    height_variance: Array
    terrain_height: Array
    height_sd: Array
    """Of the prior about the terrain's height."""
    clearance: Array
    """The height of a camera that sees the point, above the terrain."""


def locate_points(views: Views, ties: Ties, terrain: Terrain) -> Points:
    lines = views.lines(ties.photo, ties.pixels)
    first = lines[ties.firsts]
    level = terrain.meet(first)
    clearance = np.maximum(first.origin[:, 2] - level, pose.MIN_HEIGHT_M)
    height_sd = ties.height_sd[ties.firsts] * clearance
    weight = (ties.error_px * lines.distance(level[ties.point]) / views.focal_px[ties.photo]) ** -2.0
    places, variance = triangulate(ties.point, lines, weight, level, height_sd)
    # A wrong match can put a point anywhere, even behind the cameras.
    places[:, 2] = np.clip(places[:, 2], level - clearance, level + 0.7 * clearance)
    places[:, :2] = group_means(ties.point, lines.at(places[ties.point, 2]), weight)
    return Points(places, variance, terrain.height(places[:, :2]), height_sd, clearance)


def adjust(prior: Prior, ties: Ties, terrain: Terrain) -> Adjusted:
    count = len(prior.views)
    # All blocks draw the same errors of the tags, so that their samples agree where they meet.
    random = np.random.default_rng(0)
    draws = random.standard_normal((count + len(prior.flight_sd) + len(prior.lens_sd), 6, SAMPLES))
    draws /= np.sqrt((draws**2).mean(2, keepdims=True))
    poses, lenses = np.zeros((count, 6, 1 + SAMPLES)), np.zeros((count, 6, 1 + SAMPLES))
    tied = np.zeros(count, bool)
    for core in _blocks(prior.views.position[:, :2], np.arange(count)):
        own_ties = ties[np.isin(ties.point, ties.point[np.isin(ties.photo, core)])]
        photos = np.union1d(core, own_ties.photo)
        own_ties.photo[:] = np.searchsorted(photos, own_ties.photo)
        block = _Block(prior[photos], own_ties, terrain)
        solutions, block_tied = block.solve(np.concatenate([draws[photos], draws[count:]]), random)
        inner = np.searchsorted(photos, core)
        poses[core], lenses[core], tied[core] = solutions[inner], solutions[block.lens_node[inner]], block_tied[inner]
    views, *samples = (_corrected(prior.views, poses[..., index], lenses[..., index]) for index in range(1 + SAMPLES))
    few = ties[ties.point % (1 + len(ties) // (_ANCHOR_TIES_PER_PHOTO * count)) == 0]
    if len(few.firsts) < 5:
        return Adjusted(views, samples, tied, None, np.zeros((0, SAMPLES)))
    anchors = locate_points(views, few, terrain).places
    rises = np.column_stack([locate_points(sample, few, terrain).places[:, 2] - anchors[:, 2] for sample in samples])
    return Adjusted(views, samples, tied, KDTree(anchors[:, :2]), rises.astype(np.float32))


def _blocks(places: Array, photos: Array) -> Iterator[Array]:
    if len(photos) <= BLOCK_PHOTOS:
        yield np.sort(photos)
        return
    longer_axis = np.ptp(places[photos], axis=0).argmax()
    for half in np.array_split(photos[np.argsort(places[photos, longer_axis], kind="stable")], 2):
        yield from _blocks(places, half)


def _heading(views: Views) -> Array:
    """The turn from east to each camera's right-hand side. Pitch and roll are corrected about axes so turned."""
    return np.arctan2(views.rotation[:, 1, 0], views.rotation[:, 0, 0])


def _corrected(views: Views, poses: Array, lenses: Array) -> Views:
    heading = _heading(views)
    tilt = turned(0, poses[:, PITCH]) @ turned(1, poses[:, ROLL])
    return Views(
        views.position + poses[:, :YAW],
        turned(2, heading + poses[:, YAW]) @ tilt @ turned(2, -heading) @ views.rotation,
        views.centre,
        views.focal_px * np.exp(lenses[:, FOCAL]),
        views.distortion + lenses[:, DISTORTION],
    )


def _height_sd(points: Points) -> Array:
    """Ground that proves to follow the terrain is held to it, which steadies the scale of a small oblique flight.

    Neighbouring points rise and fall together, so many say no more than a few hundred.
    """
    unevenness = np.quantile(np.abs(points.places[:, 2] - points.terrain_height) / points.clearance, 0.7)
    share = max(0.1, 10 * unevenness) * np.sqrt(max(1, len(points.places) / 300))
    return np.minimum(points.height_sd, share * points.clearance)


def _block_matrix(blocks: Array, columns: Array, count: int) -> sparse.bsr_array:
    """From (rows, k, height, width) blocks and their (rows, k) places among `count` columns of blocks."""
    rows, per_row, height, width = blocks.shape
    starts = np.arange(rows + 1) * per_row
    content = blocks.reshape(-1, height, width), columns.ravel(), starts
    return sparse.bsr_array(content, shape=(rows * height, count * width))


class _Block:
    """The unknowns are rows of six: first the photos, then the flights, then the lenses."""

    def __init__(self, prior: Prior, ties: Ties, terrain: Terrain) -> None:
        self.prior, self.ties, self.terrain = prior, ties, terrain
        self.photos = len(prior.views)
        self.flight_node = self.photos + prior.flight
        self.lens_node = self.photos + len(prior.flight_sd) + prior.lens
        self.nodes = self.photos + len(prior.flight_sd) + len(prior.lens_sd)
        self.deviations = self._deviations()

    def solve(self, draws: Array, random: np.random.Generator) -> tuple[Array, Array]:
        """(nodes, 6, 1 + SAMPLES) the best corrections and the samples, and a mask of the photos that are tied."""
        unknowns = np.zeros((self.nodes, 6))
        tied = np.zeros(self.photos, bool)
        last = not len(self.ties)
        for step in range(_MAX_STEPS):
            last |= step == _MAX_STEPS - 1
            jacobian, residuals = self._tag_terms(unknowns, tied, robust=step > 0)
            if last:
                residuals = np.column_stack([residuals, residuals + draws.reshape(-1, SAMPLES)])
            normal, gradient = jacobian.T @ jacobian, jacobian.T @ residuals
            if len(self.ties):
                tie_normal, tie_gradient, tied = self._tie_terms(unknowns, random if last else None)
                normal, gradient = normal + tie_normal.tocsr(), gradient + tie_gradient
            factors = splu(normal.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
            change = -factors.solve(gradient).reshape(self.nodes, 6, -1)
            if last:
                break
            unknowns += change[..., 0]
            last = step > 2 and np.quantile(np.abs(change[: self.photos, :UP, 0]), 0.98) < 0.03
        return unknowns[..., None] + change, tied

    def _deviations(self) -> sparse.csr_array:
        """Turns the unknowns into what should be near 0: for a photo, what its flight's bias and the lag leave over."""
        photos = np.arange(self.photos)
        rows = [6 * photos + axis for axis in (*range(6), EAST, NORTH)]
        columns = [6 * self.flight_node + axis for axis in range(6)] + [6 * self.lens_node + LAG] * 2
        values = [np.ones(6 * self.photos), *self.prior.velocity.T]
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
        return (sparse.eye_array(6 * self.nodes) - sparse.coo_array(entries, shape=(6 * self.nodes,) * 2)).tocsr()

    def _tag_terms(self, unknowns: Array, tied: Array, robust: bool) -> tuple[sparse.csr_array, Array]:
        """The tags' weighted Jacobian and residuals."""
        deviations = (self.deviations @ unknowns.ravel()).reshape(-1, 6)
        lens_sd = np.pad(self.prior.lens_sd, ((0, 0), (0, 3)), constant_values=1)
        sd = np.concatenate([self.prior.photo_sd, self.prior.flight_sd, lens_sd])
        if robust and tied.sum() >= 10:
            # Where the ties show the tags to be worse than expected, they are trusted less. Not so the tilts: a gimbal
            # holds them well, and they could stand in for any error of position.
            scatter = 1.7 * np.median(np.abs(deviations[: self.photos][tied, :PITCH]), axis=0)
            scatter[:UP] = scatter[:UP].max()
            sd[: self.photos, :PITCH] = np.maximum(sd[: self.photos, :PITCH], scatter)
        if robust:
            # Heavy tails: a Zenmuse XT2's tags can be seconds old, and in a turn 25 m and 45 degrees off.
            may_be_gross = np.ones_like(sd, bool)
            may_be_gross[self.flight_node, :YAW] = may_be_gross[self.lens_node, FOCAL] = False
            sd = np.maximum(sd, may_be_gross * np.abs(deviations) / 2)
        jacobian = sparse.diags_array(1 / sd.ravel()) @ self.deviations
        return jacobian, (deviations / sd).reshape(-1, 1)

    def _tie_terms(self, unknowns: Array, random: np.random.Generator | None) -> tuple[sparse.bsr_array, Array, Array]:
        """The ties' part of the normal equations, and the photos that are tied. With `random`, for the samples too."""
        ties = self.ties
        views = _corrected(self.prior.views, unknowns[: self.photos], unknowns[self.lens_node])
        points = locate_points(views, ties, self.terrain)
        residuals, by_camera, by_point = self._reprojection(views, unknowns, points.places[ties.point])

        # Cauchy's loss. It is as wide as the residuals at first, and narrows as they shrink.
        misfit = np.linalg.norm(residuals, axis=1) / ties.error_px
        width = max(1.0, float(np.median(misfit)))
        weight = 1 / (width * ties.error_px * np.sqrt(1 + (misfit / (2 * width)) ** 2))
        tied = np.bincount(ties.photo[misfit < 3 * width], minlength=self.photos) >= _MIN_TIES
        by_point = by_point * weight[:, None, None]
        nodes = np.column_stack([ties.photo, self.lens_node[ties.photo]])
        cameras = _block_matrix(by_camera * weight[:, None, None, None], nodes, self.nodes)
        spots = _block_matrix(by_point[:, None], ties.point[:, None], len(points.places))
        residuals = (residuals * weight[:, None]).reshape(-1, 1)
        height_sd = _height_sd(points)
        heights = ((points.places[:, 2] - points.terrain_height) / height_sd)[:, None]
        # `height_sd` grows with the camera's height. Without its derivative, flattening the scene would seem to pay.
        by_clearance = np.zeros((self.nodes, 6))
        np.add.at(by_clearance[:, UP], ties.photo[ties.firsts], -(heights[:, 0] ** 2) / points.clearance)
        if random:
            residuals, heights = (
                np.column_stack([values, values + random.standard_normal((len(values), SAMPLES))])
                for values in (residuals, heights)
            )

        point_normal = np.add.reduceat(by_point.swapaxes(1, 2) @ by_point, ties.firsts)
        point_normal[:, 2, 2] += height_sd**-2.0
        point_gradient = spots.T @ residuals
        point_gradient[2::3] += heights / height_sd[:, None]
        each_point = np.arange(len(point_normal))[:, None]
        inverse = _block_matrix(np.linalg.inv(point_normal + 1e-9 * np.eye(3))[:, None], each_point, len(each_point))
        transposed = cameras.T
        coupling = transposed @ spots
        eliminated = coupling @ inverse
        normal = transposed @ cameras - eliminated @ coupling.T
        gradient = transposed @ residuals - eliminated @ point_gradient + by_clearance.reshape(-1, 1)
        return normal, gradient, tied

    def _reprojection(self, views: Views, unknowns: Array, places: Array) -> tuple[Array, Array, Array]:
        """(N, 2) errors in pixels, and their derivatives: (N, 2, 2, 6) by photo and lens, (N, 2, 3) by point."""
        photo = self.ties.photo
        to_camera, focal_px = views.rotation[photo].swapaxes(1, 2), views.focal_px[photo, None]
        sight = places - views.position[photo]
        in_camera = (to_camera @ sight[..., None])[..., 0]
        depth = np.maximum(in_camera[:, 2:], 0.1)
        projected = in_camera[:, :2] / depth
        offsets = self.ties.pixels - views.centre[photo]
        bulge = offsets * pose.radius_squared(offsets, views.centre[photo])[:, None]
        residuals = focal_px * projected - offsets - views.distortion[photo, None] * bulge

        by_point = (to_camera[:, :2] - projected[..., None] * to_camera[:, 2:]) * (focal_px / depth)[..., None]
        yawed = turned(2, _heading(self.prior.views) + unknowns[: self.photos, YAW])
        pitched = yawed @ turned(0, unknowns[: self.photos, PITCH])
        axes = np.stack([yawed[..., 2], yawed[..., 0], pitched[..., 1]], axis=1)[photo]
        by_camera = np.zeros((len(photo), 2, 2, 6))
        by_camera[:, 0, :, :YAW] = -by_point
        by_camera[:, 0, :, YAW:] = by_point @ np.cross(sight[:, None], axes).swapaxes(1, 2)
        by_camera[:, 1, :, FOCAL] = focal_px * projected
        by_camera[:, 1, :, DISTORTION] = -bulge
        return residuals, by_camera, by_point
