"""Every result format reads back as written: by GDAL, by pycocotools or by duskdet's own readers."""

import csv
import json
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from typing import get_args

import numpy as np
import pyogrio
import pytest
import shapely
from pycocotools.coco import COCO
from pyproj import CRS, Transformer
from rasterio.crs import CRS as RasterCRS
from rasterio.transform import Affine
from shapely.affinity import affine_transform
from support import detections, load, messages, noise, put, put_tiff

from duskdet.errors import InputError
from duskdet.io.georeference import Georeference
from duskdet.model_files import locate, spec_of_weights
from duskdet.ops import boxes
from duskdet.results import readers, writers
from duskdet.results.formats import gis
from duskdet.results.geometry import Layer
from duskdet.results.rows import Result
from duskdet.types import Detections

CLASSES = ("car", 'a,b "<i>" & 100%s', "Bäume 树")
SIZE = (900, 700)
BOX_TYPES = ("boxes", "oriented", "points")
PLACES = {
    "EPSG:32611": Affine(0.6, 0, 400_000, 0, -0.6, 3_750_000),
    "EPSG:2263": Affine(0.8, -0.6, 990_000, 0.6, 0.8, 200_000),
    "EPSG:4326": Affine(1e-5, 0, 18.4, 0, -1e-5, -33.9),
}


def spec_for(box_type):
    return spec_of_weights(locate("street").weights).replace(classes=CLASSES, box_type=box_type)


def random_detections(random, box_type, count):
    xywhr = random.uniform((50, 50, 1, 1, -1.5), (850, 650, 60, 60, 1.5), (count, 5)).astype(np.float32)
    corners = boxes.corners_of_xywhr(xywhr) if box_type == "oriented" else None
    xyxy = boxes.around(xywhr[:, :2], xywhr[:, 2:4] / 2) if corners is None else boxes.envelope(corners)
    score, class_id = random.uniform(0.01, 1, count).astype(np.float32), random.integers(3, size=count)
    return Detections(xyxy, score, class_id, corners, classes=CLASSES)


def random_results(seed, box_type, georeference=None):
    """Three pairs: one in several parts as a map is, one without detections, and a plain one."""
    random = np.random.default_rng(seed)
    return [
        Result(name, SIZE, [random_detections(random, box_type, n) for n in counts], f"{name}.tif", georeference)
        for name, counts in (("día/1", (7, 0, 12)), ("empty", (0,)), ("b & c", (random.integers(1, 30),)))
    ]


def joined(results):
    return Detections.concatenate([part for result in results for part in result.parts])


def names(found):
    return [found.classes[index] for index in found.class_id]


def georeference_in(crs):
    return Georeference(RasterCRS.from_user_input(crs), PLACES[crs])


@pytest.mark.parametrize("box_type", BOX_TYPES)
@pytest.mark.parametrize(("format", "name"), [("jsonl", "a.jsonl"), ("coco", "a.json")])
def test_json_reads_back(tmp_path, format, name, box_type):
    for seed in range(5):
        results = random_results(seed, box_type)
        writers.write(tmp_path / name, format, results, spec_for(box_type))
        for image, result in zip(readers.read(tmp_path / name).images, results, strict=True):
            expected = joined([result])
            assert image.size == SIZE
            assert image.id == result.id if format == "jsonl" else image.file_name == result.file_name
            assert names(image.found) == names(expected)
            assert image.found.score == pytest.approx(expected.score, abs=1e-4)
            assert boxes.corners_of(image.found) == pytest.approx(boxes.corners_of(expected), abs=0.011)
    if format == "coco":
        assert len(COCO(tmp_path / name).anns) == len(joined(results))


@pytest.mark.parametrize("box_type", BOX_TYPES)
def test_csv_reads_back(tmp_path, box_type):
    results = random_results(0, box_type, georeference_in("EPSG:4326"))
    writers.write(tmp_path / "a.csv", "csv", results, spec_for(box_type))
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    expected = joined(results)

    def columns(*keys):
        return np.array([[float(row[key]) for key in keys] for row in rows])

    assert [row["class"] for row in rows] == names(expected)
    assert columns("x1", "y1", "x2", "y2") == pytest.approx(expected.xyxy, abs=0.006)
    lonlat = np.array([18.4, -33.9]) + expected.centres.astype(float) * [1e-5, -1e-5]
    assert columns("longitude", "latitude") == pytest.approx(lonlat, abs=1e-8)
    if box_type == "oriented":
        assert columns("corner3_x", "corner3_y") == pytest.approx(expected.corners[:, 2], abs=0.006)


@pytest.mark.parametrize("box_type", BOX_TYPES)
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.json", "a.geojson", "a.gpkg", "a.shp", "yolo"])
def test_results_that_are_named_as_labels_read_back(tmp_path, name, box_type):
    place, spec = georeference_in("EPSG:32611"), spec_for(box_type)
    put_tiff(tmp_path / "site.tif", noise(0, SIZE), crs=place.crs, transform=place.transform)
    found = random_detections(np.random.default_rng(len(name)), box_type, 20)
    if box_type == "points":
        found = replace(found, xyxy=boxes.around(found.centres, 10))
    format = "yolo" if name == "yolo" else writers.format_of(tmp_path / name, get_args(writers.Format))
    writers.write(
        tmp_path / name, format, [Result("site", SIZE, [found], "site.tif", place)], spec, Layer.of(spec, [place])
    )
    dataset = load(put(tmp_path / "duskdet.yaml", f"labels: {name}"))
    labels = dataset.records[0].labels
    assert (names(labels), messages(dataset, "error")) == (names(found), "")
    assert labels.centres == pytest.approx(found.centres, abs=0.02)
    if box_type != "points":
        assert boxes.overlaps(labels, found).min() > 0.97
    assert dataset.box_type == ("boxes" if (name, box_type) == ("yolo", "points") else box_type)


def test_names_stay_text_in_csv(tmp_path):
    found = detections([[0, 0, 1, 1]] * 2, class_id=[0, 1])
    spec = spec_for("boxes").replace(classes=("a,b", "@x"))
    writers.write(tmp_path / "a.csv", "csv", [Result("=1+1", (9, 9), [found])], spec)
    with (tmp_path / "a.csv").open() as file:
        rows = [(row["id"], row["class"], row["latitude"]) for row in csv.DictReader(file)]
    assert rows == [("'=1+1", "a,b", ""), ("'=1+1", "'@x", "")]


def read_with_gdal(path):
    about, _, geometries, columns = pyogrio.raw.read(path)
    return CRS(about["crs"]), shapely.from_wkb(geometries), dict(zip(about["fields"], columns, strict=True))


@pytest.mark.parametrize(("crs", "box_type"), list(zip(PLACES, BOX_TYPES, strict=True)))
@pytest.mark.parametrize("format", writers.MAP_FORMATS)
def test_gdal_finds_each_feature_on_its_pixels(tmp_path, monkeypatch, format, crs, box_type):
    monkeypatch.setattr(gis, "_BATCH", 10)
    place, spec = georeference_in(crs), spec_for(box_type)
    results = random_results(1, box_type, place)
    writers.write(tmp_path / f"a.{format}", format, results, spec, Layer.of(spec, [place]))
    system, geometries, fields = read_with_gdal(tmp_path / f"a.{format}")
    expected = joined(results)
    assert system.equals(crs if format in ("gpkg", "shp") else "EPSG:4326", ignore_axis_order=True)
    assert fields["class"].tolist() == names(expected)
    assert fields["score"] == pytest.approx(expected.score, abs=1e-4)
    assert fields["image" if format == "kml" else "id"][[0, -1]].tolist() == ["día/1", "b & c"]
    to_map = Transformer.from_crs(system, crs, always_xy=True)
    on_map = shapely.transform(geometries, lambda xy: np.column_stack(to_map.transform(*xy.T)))
    in_pixels = [affine_transform(geometry, (~PLACES[crs]).to_shapely()) for geometry in on_map]
    truth = shapely.points(expected.centres) if box_type == "points" else shapely.polygons(boxes.corners_of(expected))
    assert shapely.hausdorff_distance(in_pixels, truth).max() < 0.01
    if format == "geojson" and box_type != "points":
        assert shapely.is_ccw(shapely.get_exterior_ring(geometries)).all()


@pytest.mark.parametrize("format", writers.MAP_FORMATS)
def test_a_file_without_detections_is_valid_under_any_name(tmp_path, format):
    out = tmp_path / f"wow! a;b/ü!.{format}"
    writers.write(out, format, random_results(0, "boxes")[1:2], spec_for("boxes"))
    assert sorted(out.parent.iterdir()) == sorted([out, *writers.companions(out, format)])
    for path in out.parent.iterdir():
        path.rename(tmp_path / f"a{path.suffix}")
    if format != "kml":
        assert pyogrio.read_info(tmp_path / f"a.{format}")["features"] == 0


def test_maps_in_different_projections_share_wgs84(tmp_path):
    places, spec = [georeference_in(crs) for crs in PLACES], spec_for("points")
    results = [Result("a", SIZE, [detections([[0, 0, 0, 0]])], georeference=place) for place in places]
    writers.write(tmp_path / "a.gpkg", "gpkg", results, spec, Layer.of(spec, places))
    system, points, _ = read_with_gdal(tmp_path / "a.gpkg")
    assert system.to_epsg() == 4326
    assert shapely.get_x(points) == pytest.approx([-118.08, -73.98, 18.4], abs=0.01)


@pytest.mark.parametrize("format", ["gpkg", "shp"])
def test_a_grid_without_a_system_keeps_its_own_coordinates(tmp_path, format):
    place, spec = Georeference(None, Affine(0.5, 0, 1000, 0, -0.5, 2000)), spec_for("boxes")
    result = Result("a", SIZE, [detections([[0, 0, 10, 20]])], georeference=place)
    writers.write(tmp_path / f"a.{format}", format, [result], spec, Layer.of(spec, [place]))
    about, _, geometries, _ = pyogrio.raw.read(tmp_path / f"a.{format}")
    assert (about["crs"], shapely.from_wkb(geometries[0]).bounds) == (None, (1000, 1990, 1005, 2000))


def test_a_box_across_the_antimeridian_stays_small(tmp_path):
    x, y = Transformer.from_crs(4326, 32760, always_xy=True).transform(180, -17)
    place = Georeference(RasterCRS.from_epsg(32760), Affine(1, 0, x - 5, 0, -1, y))
    result = Result("fiji", SIZE, [detections([[0, 0, 10, 10]])], georeference=place)
    writers.write(tmp_path / "a.geojson", "geojson", [result], spec_for("boxes"))
    west, _, east, _ = read_with_gdal(tmp_path / "a.geojson")[1][0].bounds
    assert east - west < 0.001


@pytest.mark.parametrize("format", ["geojson", "gpkg"])
def test_memory_does_not_grow_with_the_detections(tmp_path, monkeypatch, format):
    monkeypatch.setattr(gis, "_BATCH", 1000)
    part, spec = random_detections(np.random.default_rng(0), "points", 500), spec_for("points")
    peaks = []
    for windows in (4, 24):
        result = Result("map", SIZE, [part] * windows, georeference=georeference_in("EPSG:32611"))
        tracemalloc.start()
        writers.write(tmp_path / f"{windows}.{format}", format, [result], spec)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0] + (tmp_path / f"24.{format}").stat().st_size / 4


UNDER_A_LIMIT = """
import pathlib, pickle, resource, sys
from duskdet.results import writers
results, spec = pickle.load(sys.stdin.buffer)
for format in ("jsonl", "csv", "coco", "yolo", *writers.MAP_FORMATS):
    whole = pathlib.Path(sys.argv[1], f"whole.{format}")
    writers.write(whole, format, results, spec)
    size = max(path.stat().st_size for path in [whole, *writers.companions(whole, format), *whole.rglob("*.txt")])
    for limit in (size // 20, size // 2, size - 2):
        out = pathlib.Path(sys.argv[1], "cut", f"a.{format}")
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
        try:
            writers.write(out, format, results, spec)
        except OSError as error:
            assert error.filename.startswith(str(out.with_suffix(""))), error
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert not list(out.parent.glob("*")), (format, limit)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_no_format_leaves_a_broken_file_on_a_full_disk(tmp_path):
    import pickle

    found = random_detections(np.random.default_rng(0), "boxes", 1500)
    results = [Result("map", SIZE, [found], "map.tif", georeference_in("EPSG:32611"))]
    arguments = [sys.executable, "-B", "-c", UNDER_A_LIMIT, tmp_path]
    done = subprocess.run(arguments, input=pickle.dumps((results, spec_for("boxes"))), capture_output=True, check=False)
    assert (done.returncode, done.stderr.decode()) == (0, "")


def test_cocos_bare_list_of_results_is_read(tmp_path):
    rows = [(7, 10, [1, 2, 3, 4], 0.5), ("b", 2, [0, 0, 1, 1], 1), (7.0, 2, [5, 5, 1, 1], 0.25)]
    entries = [dict(zip(("image_id", "category_id", "bbox", "score"), row, strict=True)) for row in rows]
    read = readers.read(put(tmp_path / "a.json", "\ufeff" + json.dumps(entries, indent=1)))
    assert (read.bare, read.classes, [image.id for image in read.images]) == (True, ("2", "10"), ["7", "b"])
    assert read.images[0].found.xyxy.tolist() == [[1, 2, 4, 6], [5, 5, 6, 6]]
    assert names(read.images[0].found) == ["10", "2"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.jsonl", '{"id": "a", "detections": []}\n{"id": "b", "detec', r"a\.jsonl:2: .*JSON"),
        ("a.jsonl", '{"id": "a", "detections": []}\n' * 2, "has a line already"),
        ("a.jsonl", '{"id": 1, "detections": [{"class": 0, "score": 1, "box": [5, 5, 2, 2]}]}', "left, top, right"),
        ("a.json", '[{"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1]}]', "score: field required"),
        ("a.json", '[{"image_id": 1, "category_id": 1, "bbox": [0, 0, NaN, 1], "score": 1}]', "finite"),
        ("a.json", '[{"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1], "score": 93}]', "score"),
        ("a.csv", "", "must be a .jsonl"),
    ],
)
def test_unusable_detections_name_the_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=cause):
        readers.read(put(tmp_path / name, text))
