"""Labels drawn in a GIS, written here by GDAL as QGIS writes them, and maps that are labelled in part."""

import json
import re
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import CRS, Transformer
from rasterio.transform import from_origin
from shapely import affinity
from support import UTM, load, messages, noise, put, put_tiff

import duskdet
from duskdet.datasets.areas import Area
from duskdet.ops import boxes

CAR, PERSON = (10, 20, 50, 40), (70, 10, 78, 30)
OBJECTS = [shapely.box(*CAR), shapely.box(*PERSON)]
CORNER = (400_000, 3_750_000)
SUFFIXES = ("gpkg", "shp", "geojson")


def put_map(folder, size=(100, 80), name="site.tif", **place):
    pixels = np.tile(noise(0, (100, 100)), (size[1] // 100 + 1, size[0] // 100 + 1, 1))[: size[1], : size[0]]
    return put_tiff(folder / name, pixels, **(UTM | place))


def on_ground(in_pixels, crs=UTM["crs"]):
    to_crs = Transformer.from_crs(UTM["crs"], crs, always_xy=True)
    return shapely.transform(in_pixels, lambda xy: np.column_stack(to_crs.transform(*(xy * (0.6, -0.6) + CORNER).T)))


def put_layer(path, in_pixels, crs=UTM["crs"], layer=None, **fields):
    geometries = shapely.to_wkb(on_ground(np.array(in_pixels, object), crs))
    columns = [np.array(values, object if isinstance(values[0], str) else None) for values in fields.values()]
    pyogrio.raw.write(path, geometries, columns, list(fields), layer=layer, geometry_type="Unknown", crs=crs)
    return path


def put_geojson(path, in_pixels, crs):
    features = [{"type": "Feature", "geometry": geometry.__geo_interface__} for geometry in on_ground(in_pixels)]
    return put(path, json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))


def objects(dataset):
    labels = dataset.records[0].labels
    return sorted(zip((dataset.classes[index] for index in labels.class_id), labels.xyxy.round().tolist(), strict=True))


def expected(*names):
    return sorted(zip(names, (list(CAR), list(PERSON)), strict=True))


@pytest.mark.parametrize("crs", ["EPSG:32611", "EPSG:4326", "EPSG:3857", "EPSG:32611+5703"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_layers_land_on_their_pixels_from_any_system(tmp_path, suffix, crs):
    put_map(tmp_path)
    put_layer(tmp_path / f"labels.{suffix}", OBJECTS, crs, Species=["Eiche ä", "树"])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    dataset = load(tmp_path)
    assert (dataset.problems, dataset.box_type, objects(dataset)) == ([], "boxes", expected("Eiche ä", "树"))
    assert dataset.format == {"gpkg": "geopackage", "shp": "shapefile"}.get(suffix, suffix)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("fields", "extra", "names"),
    [
        ({"class_id": [0, 1]}, {}, ("0", "1")),
        ({"class_id": [1.0, 0.0]}, {"classes.txt": "person\ncar\n"}, ("car", "person")),
        ({"id": [5, 6], "category_id": [1, 2], "category_name": ["car", "person"]}, {}, ("car", "person")),
        ({"name": ["car", "person"]}, {}, ("car", "person")),
        ({"name": ["tree 1", "tree 2"]}, {}, ("object", "object")),
        ({"Baumart": ["Eiche", "Buche"]}, {"duskdet.yaml": "class_field: baumart"}, ("Eiche", "Buche")),
        ({"class": ["oak", "elm"], "score": [3, 5]}, {}, ("oak", "elm")),
    ],
)
@pytest.mark.filterwarnings("ignore:Normalized")
def test_the_class_is_found_in_the_usual_fields(tmp_path, fields, extra, names):
    put_map(tmp_path)
    put_layer(tmp_path / "labels.shp", OBJECTS, **fields)
    for name, text in extra.items():
        put(tmp_path / name, text)
    assert objects(load(tmp_path)) == expected(*names)


def test_layer_names_are_classes_unless_they_cover_different_ground(tmp_path):
    put_map(tmp_path / "a")
    put_layer(tmp_path / "a/labels.gpkg", OBJECTS[:1], layer="car")
    put_layer(tmp_path / "a/labels.gpkg", OBJECTS[1:], layer="site_person_labels")
    assert objects(load(tmp_path / "a")) == expected("car", "person")
    put_map(tmp_path / "b")
    points = np.random.default_rng(0).uniform(0, 35, (9, 2))
    put_layer(tmp_path / "b/north.shp", shapely.points(points))
    put_layer(tmp_path / "b/south.geojson", shapely.points(points + 40))
    dataset = load(tmp_path / "b")
    assert (dataset.classes, dataset.box_type, len(dataset.records[0].labels)) == (("object",), "points", 18)


def test_far_parts_are_two_objects_and_close_parts_one(tmp_path):
    put_map(tmp_path)
    split_car = shapely.MultiPolygon([shapely.box(10, 50, 29, 70), shapely.box(30, 50, 50, 70)])
    put_layer(tmp_path / "labels.gpkg", [shapely.MultiPolygon(OBJECTS), split_car])
    assert [box for _, box in objects(load(tmp_path))] == [list(CAR), [10, 50, 50, 70], list(PERSON)]


def test_turned_rectangles_are_oriented_and_other_outlines_are_not(tmp_path):
    turned, crown = affinity.rotate(OBJECTS[0], 25), shapely.Point(60, 50).buffer(10)
    for name, geometry in (("turned", turned), ("crown", affinity.rotate(affinity.scale(crown, 2), 30))):
        put_map(tmp_path / name)
        put_layer(tmp_path / name / "labels.geojson", [geometry], "EPSG:4326")
    corners = load(tmp_path / "turned").records[0].labels.corners[0]
    assert shapely.hausdorff_distance(shapely.Polygon(corners), turned) < 0.01
    assert load(tmp_path / "crown").box_type == "boxes"


def test_features_that_cannot_be_labels_are_counted_and_skipped(tmp_path):
    put_map(tmp_path)
    path = put_layer(tmp_path / "labels.geojson", [*OBJECTS, shapely.LineString([(0, 0), (9, 9)])], "EPSG:4326")
    document = json.loads(path.read_text())
    for geometry in (None, {"type": "Point", "coordinates": [-27, 0]}, {"type": "Point", "coordinates": [10, 95]}):
        document["features"].append({"type": "Feature", "properties": None, "geometry": geometry})
    dataset = load(put(path, json.dumps(document)).parent)
    assert (objects(dataset), messages(dataset, "error")) == (expected("object", "object"), "")
    assert "2 features lie on no raster" in messages(dataset)
    assert "2 features are neither points nor polygons" in messages(dataset)


def test_edits_that_qgis_has_not_yet_merged_into_the_file_are_read(tmp_path):
    put_map(tmp_path)
    path = put_layer(tmp_path / "labels.gpkg", OBJECTS, label=["car", "person"])
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode = WAL; DELETE FROM labels WHERE label = 'car'")
        assert objects(load(tmp_path)) == [("person", list(PERSON))]


def test_a_layer_in_two_formats_counts_once_and_predictions_not_at_all(tmp_path):
    put_map(tmp_path)
    put_layer(tmp_path / "found.shp", [shapely.box(1, 1, 9, 9)], score=[0.8])
    assert "found.shp, which is a model's output" in messages(load(tmp_path), "error")
    put_layer(tmp_path / "labels.gpkg", OBJECTS, layer="labels")
    put_layer(tmp_path / "labels.gpkg", [shapely.box(1, 1, 9, 9)], layer="detections", score=[0.8])
    put_layer(tmp_path / "labels.geojson", OBJECTS, "EPSG:4326")
    assert objects(load(tmp_path)) == expected("object", "object")
    put(tmp_path / "duskdet.yaml", "labels: found.shp")
    assert objects(load(tmp_path)) == [("object", [1, 1, 9, 9])]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.with_suffix(".dbf").unlink(), "labels.dbf is missing"),
        (lambda path: put(path, path.read_bytes()[:-20]), "is truncated"),
        (lambda path: put(path.with_suffix(".prj"), "UTM 11"), "labels.prj: its coordinate system is not valid"),
        (lambda path: put(path.with_suffix(".prj"), CRS(32612).to_wkt()), "really in WGS 84 / UTM zone 12N"),
        (lambda path: put(path.with_name("more.gpkg"), "text"), "more.gpkg: is not a whole GeoPackage"),
    ],
)
def test_a_damaged_layer_names_the_cause(tmp_path, damage, cause):
    put_map(tmp_path)
    damage(put_layer(tmp_path / "labels.shp", OBJECTS))
    assert cause in messages(load(tmp_path), "error")


def test_a_layer_beside_plain_images_is_no_obstacle(tmp_path):
    for name in ("a", "b"):
        put(tmp_path / f"visible/{name}.png", noise(0))
    put_layer(tmp_path / "flight.geojson", OBJECTS)
    assert "a.png is not georeferenced" in messages(load(tmp_path), "error")
    put(tmp_path / "labels/a.txt", "0 0.5 0.5 0.2 0.2")
    assert messages(load(tmp_path), "error") == ""


def test_a_shapefile_without_a_system_is_in_the_maps_own(tmp_path):
    put_map(tmp_path)
    put_layer(tmp_path / "labels.shp", OBJECTS).with_suffix(".prj").unlink()
    assert objects(load(tmp_path)) == expected("object", "object")


@pytest.fixture
def server():
    """On the loopback address, and notes every request."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            listening.requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.requests = []
        threading.Thread(target=listening.serve_forever, args=[0.01], daemon=True).start()
        yield listening
        listening.shutdown()


def test_a_file_cannot_lead_to_another_file_or_host(tmp_path, server):
    url = f"http://127.0.0.1:{server.server_port}/a"
    elsewhere = put_layer(tmp_path / "elsewhere.geojson", OBJECTS)
    vrt = f"<OGRVRTDataSource><OGRVRTLayer name='elsewhere'><SrcDataSource>{elsewhere}</SrcDataSource></OGRVRTLayer>"
    data = put_map(tmp_path / "data").parent
    put_geojson(data / "link.geojson", OBJECTS, {"type": "link", "properties": {"href": url, "type": "proj4"}})
    put_geojson(data / "name.geojson", OBJECTS, {"type": "name", "properties": {"name": f"+init={elsewhere}:1"}})
    for suffix in SUFFIXES:
        put(put_layer(data / f"vrt.{suffix}", OBJECTS), vrt + "</OGRVRTDataSource>")
    wkt = CRS(32611).to_wkt("WKT1_GDAL")[:-1] + f',EXTENSION["PROJ4","+proj=utm +zone=11 +nadgrids={url}"]]'
    put(put_layer(data / "grid.shp", OBJECTS).with_suffix(".prj"), wkt)
    with closing(sqlite3.connect(put_layer(data / "grid.gpkg", OBJECTS), isolation_level=None)) as database:
        database.execute("UPDATE gpkg_spatial_ref_sys SET organization = 'none', definition = ?", [wkt])
    with closing(sqlite3.connect(put_layer(data / "table.gpkg", OBJECTS), isolation_level=None)) as database:
        database.execute("PRAGMA writable_schema = ON")
        sql = f"CREATE VIRTUAL TABLE other USING VirtualOGR('{url}')"
        database.execute("INSERT INTO sqlite_master VALUES ('table', 'other', 'other', 0, ?)", [sql])
    dataset = load(data)
    refused = {problem.file.rpartition("/")[2] for problem in dataset.problems if problem.severity == "error"}
    assert refused >= {"link.geojson", "name.geojson", "grid.prj", "grid.gpkg", "table.gpkg", "vrt.gpkg", "vrt.shp"}
    assert (sum(len(record.labels) for record in dataset.records), server.requests) == (0, [])


SIDE = 3072


def scattered(window, count, seed=0):
    return np.random.default_rng(seed).uniform(window[:2], window[2:], (count, 2))


def is_ignored(dataset, x, y):
    """Whether nothing is learnt or scored at this pixel of the map."""
    for record in dataset.records:
        if boxes.inside(np.array([x, y]), record.files.window):
            point = np.array([x, y]) - record.files.window[:2]
            return any(boxes.inside(point, region) for region in record.ignored_regions)
    return True


@pytest.fixture(scope="module")
def large_map(tmp_path_factory):
    return put_map(tmp_path_factory.mktemp("map"), (SIDE, SIDE))


@pytest.fixture
def data(tmp_path, large_map):
    (tmp_path / "site.tif").hardlink_to(large_map)
    return tmp_path


@pytest.mark.parametrize("name", ["trees.gpkg", "site.csv"])
def test_the_labelled_part_is_derived_and_shown(data, name):
    points = np.vstack([scattered((0, 0, 1500, 1000), 600), scattered((2500, 2500, 2900, 2900), 60)])
    if name == "site.csv":
        put(data / name, "x,y\n" + "".join(f"{x},{y}\n" for x, y in points))
    else:
        put_layer(data / name, shapely.points(points))
    dataset = load(data)
    assert (len(dataset.records), sum(len(record.labels) for record in dataset.records)) == (3, 660)
    assert not any(is_ignored(dataset, *point) for point in (*points, *scattered((60, 60, 1440, 940), 200, 1)))
    assert all(is_ignored(dataset, *point) for point in scattered((1530, 0, SIDE, 2470), 200))
    shown = str(duskdet.check(data))
    assert re.search("its labels reach over (19|20)% of it", shown), "18%, and the narrow strips at two edges"
    assert "labelled_area: around the labels" in shown
    put(data / "duskdet.yaml", "unlabelled: background")
    assert [len(record.ignored_regions) for record in load(data).records] == [0] * 9


@pytest.mark.parametrize("count", [12, 150, 5000])
def test_a_map_that_is_labelled_all_over_loses_nothing_much(count):
    labels = (boxes.around(scattered((0, 0, SIDE, SIDE), count, seed), 8) for seed in range(5))
    assert np.mean([Area.around(xyxy, (SIDE, SIDE)).share for xyxy in labels]) > 0.97


@pytest.mark.parametrize("how", ["named", "by its contents", "stated", "a layer", "a class", "beside a table"])
def test_an_area_layer_says_where_the_map_is_labelled(data, how):
    area = shapely.Polygon([(100, 100), (2000, 100), (100, 2000)], [shapely.box(600, 600, 800, 800).exterior])
    points = np.vstack([scattered((150, 150, 500, 500), 30), [[2900, 2900]]])
    if how == "a class":
        put_layer(data / "trees.gpkg", [*shapely.points(points), area], label=["tree"] * 31 + ["labelled area"])
    elif how == "beside a table":
        put(data / "site.csv", "x,y\n" + "".join(f"{x},{y}\n" for x, y in points))
        put_layer(data / "aoi.geojson", [area], "EPSG:4326")
    else:
        put_layer(data / "trees.gpkg", shapely.points(points))
        name = {"named": "study_area.shp", "a layer": "trees.gpkg"}.get(how, "Gebiet.geojson")
        put_layer(data / name, [area], layer="area" if how == "a layer" else None)
    if how == "stated":
        put(data / "duskdet.yaml", "labels: trees.gpkg\nlabelled_area: Gebiet.geojson")
    dataset = load(data)
    assert (len(dataset.classes), len(dataset.records), messages(dataset, "error")) == (1, 3, "")
    assert sum(len(record.labels) for record in dataset.records) == 30
    assert "1 labels lie outside the labelled area" in messages(dataset)
    for point in shapely.points(scattered((0, 0, SIDE, SIDE), 300)):
        if area.boundary.distance(point) > 6:
            assert is_ignored(dataset, point.x, point.y) != area.contains(point)


def test_tiles_that_a_shared_layer_does_not_reach_are_left_out_unless_said_to_be_empty(tmp_path):
    for index, name in enumerate(("a", "b", "c")):
        put_map(tmp_path, name=f"{name}.tif", transform=from_origin(400_000 + 60 * index, 3_750_000, 0.6, 0.6))
    put_layer(tmp_path / "labels.geojson", OBJECTS)
    put(tmp_path / "c.geojson", '{"type": "FeatureCollection", "features": []}')
    dataset = load(tmp_path)
    assert [(record.files.id, len(record.labels)) for record in dataset.records] == [("a", 2), ("c", 0)]
    assert "b.tif: has no labels, and is left out" in messages(dataset)
