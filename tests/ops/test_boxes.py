import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapely import Polygon
from support import detections, random_boxes

from duskdet.ops import boxes

coordinate, side = st.floats(-30, 30), st.floats(0.5, 60)
angle = st.one_of(st.floats(-4, 4), st.sampled_from([0, np.pi / 2, np.pi / 4, np.pi]))
oriented = st.tuples(coordinate, coordinate, side, side, angle)


def corners(box):
    return boxes.corners_of_xywhr(np.array([box], float))


@given(oriented, oriented, st.booleans())
def test_oriented_intersection_agrees_with_shapely(first, second, backwards):
    a, b = corners(first), corners(second)[:, :: -1 if backwards else 1]
    expected = Polygon(a[0]).intersection(Polygon(b[0]), grid_size=1e-9).area
    assert boxes.oriented_intersection(a, b)[0] == pytest.approx(expected, abs=1e-3)


@given(oriented)
def test_boxes_that_share_edges(box):
    a = corners(box)
    along = a[:, 1:2] - a[:, :1]
    shared = [boxes.oriented_intersection(a, a + step * along)[0] / (box[2] * box[3]) for step in (0, 0.5, 1)]
    assert shared == pytest.approx([1, 0.5, 0], abs=1e-4)


@given(oriented, st.permutations(range(4)))
def test_corners_in_any_order_give_the_same_rectangle(box, order):
    rectangle = boxes.enclosing_rectangles(corners(box)[:, order])
    again = boxes.corners_of_xywhr(boxes.xywhr_of_corners(rectangle))
    assert Polygon(again[0]).hausdorff_distance(Polygon(corners(box)[0])) < 1e-2


def test_touching_finds_every_overlap_among_many():
    random = np.random.default_rng(0)
    a, b = random_boxes(random, 700, 900), random_boxes(random, 600, 900)
    expected = np.argwhere(boxes.iou(a[:, None], b) > 0)
    assert sorted(zip(*boxes.touching(a, b), strict=True)) == sorted(map(tuple, expected))


def test_one_index_selects_from_every_field():
    found = detections([[0, 0, 1, 1], [2, 2, 4, 4]], [0.9, 0.8], [0, 1], track=np.array([7, 8]), classes=("a", "<b>"))
    for picked in (found[1], found[-1], found[1:], found[found.class_id == 1], found[[1]]):
        assert (picked.xyxy.tolist(), picked.track.tolist(), len(picked)) == ([[2, 2, 4, 4]], [8], 1)
    assert "&lt;b&gt;" in found._repr_html_()
