import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from duskdet.ops import boxes
from duskdet.reviewing import regions

box = st.tuples(st.integers(-5, 30), st.integers(-5, 30), st.integers(1, 20), st.integers(1, 20)).map(
    lambda row: (row[0], row[1], row[0] + row[2], row[1] + row[3])
)


def union(xyxy):
    return shapely.union_all(shapely.box(*xyxy.T))


@given(box, st.lists(box, max_size=8))
def test_without_equals_shapelys_difference(region, holes):
    region, holes = np.array([region], float), np.array(holes, float).reshape(-1, 4)
    parts, expected = regions.without(region, holes), union(region).difference(union(holes))
    assert union(parts).symmetric_difference(expected).area == 0
    assert boxes.area(parts).sum() == expected.area
