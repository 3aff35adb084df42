import cv2
import numpy as np
import pytest
import rasterio
from rasterio.control import GroundControlPoint
from rasterio.transform import from_origin
from rasterio.windows import Window
from support import UTM, put, put_tiff, stacked

from duskdet.cameras import pairs
from duskdet.cameras.pairs import read_pair
from duskdet.datasets.scenes import scene
from duskdet.errors import InputError
from duskdet.inference.sources import gather
from duskdet.ops.preprocess import prepare
from duskdet.spec import Architecture, ModelSpec, ThermalRule
from duskdet.types import PairFiles

PAIR, _ = scene(0)
FOUR = stacked(PAIR)
RULE = ThermalRule(keep_8bit=True, scale_reflectance=True)
SPEC = ModelSpec(name="any", architecture=Architecture(family="dusk"), classes=("a",), ground_m=0.6, thermal=RULE)
LOCAL = 'LOCAL_CS["site",UNIT["{}",{}],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
DEGREE = 111_195


def only_item(visible=None, infrared=None, stacked=None, rig=None):
    (item,), errors = gather(SPEC, visible, infrared, stacked, rig)
    assert not errors
    return item


def difference(found, expected):
    return np.nanmean(np.abs(found.astype(np.float32) - expected))


@pytest.mark.parametrize(
    "grid",
    [
        {"transform": from_origin(1000, 5000, 0.3, 0.3)},
        {"transform": from_origin(10, 0, 0.3 / DEGREE, 0.3 / DEGREE)},
        {"transform": from_origin(0, 0, 0.3, 0.3), "crs": LOCAL.format("metre", 1)},
        {"transform": from_origin(0, 0, 0.3 / 0.3048, 0.3 / 0.3048), "crs": LOCAL.format("foot", 0.3048)},
    ],
    ids=["no system", "degrees without a system", "local", "local in feet"],
)
def test_a_grid_without_a_place_on_the_earth_still_gives_the_scale(tmp_path, grid):
    item = only_item(stacked=put_tiff(tmp_path / "a.tif", FOUR, **grid))
    assert item.georeference is None
    assert item.local_grid.transform == grid["transform"]
    assert prepare(read_pair(item.files), SPEC).pixels.shape == (144, 192, 4)


def test_a_grid_that_only_counts_pixels_gives_none(tmp_path):
    path = put_tiff(tmp_path / "a.tif", FOUR, transform=from_origin(0, 288, 1, 1))
    assert read_pair(PairFiles("a", stacked=path)).ground_m is None


def test_a_caller_may_state_the_ground_resolution(tmp_path):
    files = PairFiles("a", put(tmp_path / "a.png", PAIR.visible), ground_m=0.3)
    assert prepare(read_pair(files), SPEC).pixels.shape == (144, 192, 4)


def test_pixels_in_degrees_are_made_square(tmp_path):
    wide = cv2.resize(FOUR, None, fx=2, fy=1, interpolation=cv2.INTER_NEAREST)
    path = put_tiff(tmp_path / "a.tif", wide, crs="EPSG:4326", transform=from_origin(10, 60, *[0.6 / DEGREE] * 2))
    canvas = prepare(read_pair(PairFiles("a", stacked=path)), SPEC)
    assert np.array_equal(canvas.pixels, FOUR)
    assert canvas.scale == (0.5, 1)


@pytest.mark.parametrize("window", [None, (100, 50, 300, 250)])
def test_16_bit_rgba_on_another_grid_gives_its_grey_values(tmp_path, window):
    counts = cv2.resize(PAIR.infrared, (192, 144), interpolation=cv2.INTER_AREA).astype(np.uint16) * 5 + 7000
    alpha = np.full_like(counts, 65535)
    alpha[:40] = 0
    coarse = UTM | {"transform": from_origin(400_000, 3_750_000, 1.2, 1.2)}
    infrared = put_tiff(tmp_path / "b.tif", np.dstack([counts] * 3 + [alpha]), photometric="RGB", alpha="YES", **coarse)
    read = read_pair(PairFiles("a", put_tiff(tmp_path / "a.tif", PAIR.visible, **UTM), infrared, window=window))
    left, top, right, bottom = window or (0, 0, 384, 288)
    assert np.isnan(read.infrared[: 79 - top]).all()
    assert not np.isnan(read.infrared[81 - top :]).any()
    assert difference(read.infrared, cv2.resize(counts, (384, 288))[top:bottom, left:right]) < 1


@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(257)], ids=["8 bits", "16 bits"])
def test_a_map_with_data_in_a_few_small_patches(tmp_path, gain):
    layout = {"tiled": True, "sparse_ok": True, "dtype": gain.dtype, **UTM}
    with rasterio.open(path := tmp_path / "a.tif", "w", "GTiff", 4200, 4200, 4, **layout) as file:
        for corner in (5, 4080):
            file.write((FOUR[60:150, :90] * gain).transpose(2, 0, 1), window=Window(corner, corner, 90, 90))
    first, empty, *_ = (prepare(read_pair(unit), SPEC).pixels for unit in only_item(stacked=path).units())
    assert np.array_equal(first[5:95, 5:95], FOUR[60:150, :90])
    assert not empty.any()


@pytest.mark.parametrize("by_window", [False, True])
@pytest.mark.parametrize("rig", ["aligned", "mirrored"])
def test_a_stated_rig_places_the_infrared_map_and_keeps_the_coordinates(tmp_path, monkeypatch, rig, by_window):
    monkeypatch.setattr(pairs, "WHOLE_PIXELS", 1000 if by_window else 10**6)
    misplaced = UTM | {"transform": from_origin(400_018, 3_750_000, 0.6, 0.6)}
    infrared = put_tiff(tmp_path / "b.tif", PAIR.infrared[:, :: 1 if rig == "aligned" else -1], **misplaced)
    item = only_item(put_tiff(tmp_path / "a.tif", PAIR.visible, **UTM), infrared, rig=rig)
    assert item.georeference.transform == UTM["transform"]
    assert bool(item.tiles) == by_window
    pair = read_pair(item.units()[0])
    assert pair.ground_m == pytest.approx(0.6, rel=0.01)
    assert difference(prepare(pair, SPEC).pixels, FOUR) < 0.01


def test_a_map_keeps_its_coordinates_beside_a_plain_infrared_picture(tmp_path):
    infrared = put(tmp_path / "b.png", cv2.resize(PAIR.infrared, (192, 144)))
    item = only_item(put_tiff(tmp_path / "a.tif", PAIR.visible, **UTM), infrared)
    assert item.georeference.transform == UTM["transform"]
    assert read_pair(item.files).ground_m == pytest.approx(0.6, rel=0.01)


def control_points(bent=0):
    corners = [(0, 0), (384, 0), (0, 288), (384, 288)]
    points = [GroundControlPoint(y, x, 400_000 + 0.6 * x, 3_750_000 - 0.6 * y) for x, y in corners]
    points[0].x += bent
    return {"gcps": points, "crs": UTM["crs"]}


def test_control_points_place_a_map_or_say_why_not(tmp_path, caplog):
    item = only_item(stacked=put_tiff(tmp_path / "a.tif", FOUR, **control_points()))
    assert item.georeference.transform.almost_equals(UTM["transform"], 1e-5)
    assert only_item(stacked=put_tiff(tmp_path / "b.tif", FOUR, **control_points(bent=40))).georeference is None
    assert caplog.text.count("b.tif: its control points are up to") == 1


def test_maps_across_the_antimeridian(tmp_path):
    step = 0.6 / DEGREE
    degrees = {"crs": "EPSG:4326", "transform": from_origin(180 - 192.5 * step, 288 * step, step, step)}
    (east,), (north,) = rasterio.warp.transform("EPSG:4326", "EPSG:3832", [180 - 192.5 * step], [288 * step])
    (far_east,), (south,) = rasterio.warp.transform("EPSG:4326", "EPSG:3832", [-180 + 191.5 * step], [0])
    metres = {"crs": "EPSG:3832", "transform": rasterio.transform.from_bounds(east, south, far_east, north, 384, 288)}
    for index, (first, second) in enumerate([(degrees, metres), (metres, degrees)]):
        visible = put_tiff(tmp_path / f"{index}.tif", PAIR.visible, **first)
        item = only_item(visible, put_tiff(tmp_path / f"heat{index}.tif", PAIR.infrared, **second))
        assert difference(prepare(read_pair(item.files), SPEC).pixels, FOUR) < 0.2
        places = item.georeference.to_lonlat(pixels := np.array([[10.0, 10], [380, 10]]))
        assert places[:, 0] == pytest.approx([180 - 182.5 * step, -180 + 187.5 * step], abs=step / 10)
        assert item.georeference.to_pixels(places) == pytest.approx(pixels, abs=0.01)


def test_a_local_grid_cannot_be_laid_over_a_map_of_the_earth(tmp_path):
    local = {"transform": from_origin(0, 0, 0.6, 0.6), "crs": LOCAL.format("metre", 1)}
    files = PairFiles(
        "a", put_tiff(tmp_path / "a.tif", PAIR.visible, **UTM), put_tiff(tmp_path / "b.tif", FOUR, **local)
    )
    with pytest.raises(InputError, match="only one has a local grid"):
        read_pair(files)
