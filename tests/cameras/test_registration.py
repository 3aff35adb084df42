import numpy as np
import pytest
from support import through_rig, with_text

from duskdet.cameras import alignment, edges, registration
from duskdet.cameras.edges import View
from duskdet.cameras.pairs import as_pair
from duskdet.datasets.scenes import scene
from duskdet.errors import UnsureError
from duskdet.types import Pair

SIZE = (640, 480)


@pytest.fixture(scope="module")
def pairs():
    return [scene(seed, SIZE)[0] for seed in range(0, 24, 2)]


@pytest.fixture(scope="module")
def street(real):
    paths = sorted((real / "msrs/visible/train").glob("*.jpg"))[::61]
    return [as_pair(path, real / "msrs/infrared/train" / path.name) for path in paths]


def rigged(pairs, seed):
    view, truth = through_rig(pairs[0].infrared, np.random.default_rng(seed))
    return [Pair(pair.visible, view(pair.infrared)) for pair in pairs], truth


def error(found, truth):
    return registration.distance(truth, found, SIZE, (320, 240))


@pytest.mark.parametrize("seed", range(2))
def test_a_random_rig_is_recovered(pairs, seed):
    moved, truth = rigged(pairs[:4], seed)
    assert error(registration.estimate([View.of(pair) for pair in moved]).homography, truth) < 0.005


def test_a_rig_is_recovered_from_real_pairs(street):
    moved, truth = rigged(street[::2], 3)
    assert error(registration.estimate([View.of(pair) for pair in moved]).homography, truth) < 0.01


@pytest.mark.parametrize("mark", [lambda image: image, with_text])
def test_unrelated_pairs_are_refused(street, mark):
    views = [View.of(Pair(mark(a.visible), mark(b.infrared))) for a, b in zip(street[:8], street[8:], strict=True)]
    with pytest.raises(UnsureError):
        registration.estimate(views)


def test_aligned_pairs_stay_untouched(pairs, street):
    assert alignment.find_rigs([View.of(pair) for pair in pairs]) == ()
    assert alignment.find_rigs([View.of(pair) for pair in street]) == ()


def test_a_shift_between_images_of_one_size_is_found(pairs):
    (rig,) = alignment.find_rigs([View.of(Pair(pair.visible, np.roll(pair.infrared, 25, 1))) for pair in pairs[:4]])
    assert registration.distance(rig, np.array([[1, 0, -25], [0, 1, 0], [0, 0, 1]]), SIZE, SIZE) < 0.005


def test_two_rigs_in_one_folder(pairs):
    (first, first_truth), (second, second_truth) = rigged(pairs[:6], 1), rigged(pairs[6:], 2)
    rigs = alignment.find_rigs([View.of(pair) for pair in first + second])
    assert error(edges.best_fitting(first[0], rigs), first_truth) < 0.01
    assert error(edges.best_fitting(second[0], rigs), second_truth) < 0.01


def test_points_in_a_line_are_refused():
    line = np.array([[0, 0], [10, 10], [20, 20], [30, 30.0]])
    with pytest.raises(UnsureError):
        registration.from_points(line, 2 * line)
