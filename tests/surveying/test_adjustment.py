import numpy as np
from flights import camera_to_ground

from duskdet.surveying.adjustment import adjust, locate_points
from duskdet.surveying.priors import Prior
from duskdet.surveying.tags import Tags
from duskdet.surveying.terrain import Flat
from duskdet.surveying.ties import Ties
from duskdet.surveying.views import Views


def test_thousands_of_points_on_tall_things_do_not_flatten_the_scene():
    """From straight above, a shorter lens at a lower height gives the same photos of a flatter scene."""
    random, count = np.random.default_rng(0), 24
    cameras = np.array([(10 * strip, 6 * step, 30) for strip in range(4) for step in range(6)], float)
    rotations = np.tile(camera_to_ground(0, -90, 0), (count, 1, 1))
    points = random.uniform((-5, -5, 0), (35, 35, 9), (5000, 3))
    points[1200:, 2] = 0
    seen = (points[:, None] - cameras) @ rotations[0]
    pixels = 750 * seen[..., :2] / seen[..., 2:] + (320, 256)
    point, photo = np.nonzero(((pixels > 0) & (pixels < (640, 512))).all(2))
    noisy = pixels[point, photo] + random.normal(0, 0.7, (len(point), 2))
    ties = Ties(point, photo, noisy, np.ones(len(point)), np.ones(len(point))).in_short_chains()
    tagged = cameras + random.normal(0, (0.7, 0.7, 0.1), cameras.shape)
    views = Views(tagged, rotations, np.tile([320.0, 256], (count, 1)), np.full(count, 750.0), np.zeros(count))

    adjusted = adjust(Prior.of(views, [Tags((640, 512))] * count, [0] * count, Flat()), ties, Flat())
    assert adjusted.tied.all() and 690 < adjusted.views.focal_px[0] < 810
    assert np.abs(adjusted.views.position - cameras)[:, :2].max() < 0.7
    assert 8 < np.ptp(np.quantile(locate_points(adjusted.views, ties, Flat()).places[:, 2], [0.2, 0.999])) < 10
