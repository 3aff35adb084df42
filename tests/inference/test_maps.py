import csv
import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from rasterio import warp
from rasterio.transform import array_bounds, from_origin
from shapely.geometry import shape
from support import UTM, command, lines, mosaic, put_tiff, share_matched

import duskdet
from duskdet.cameras import pairs

PIXELS = mosaic(5, 5)


@pytest.fixture
def by_window(monkeypatch):
    monkeypatch.setattr(pairs, "WHOLE_PIXELS", 1000)


def found_in(detector, **sources):
    ((_, found),) = duskdet.stream(model=detector, **sources)
    return found


def test_windows_give_what_the_whole_image_gives(run, tmp_path, by_window):
    detector = duskdet.load(run.path, "onnxruntime", pixel_scale=1)
    whole, windowed = (
        detector.predict(stacked=PIXELS),
        found_in(detector, stacked=put_tiff(tmp_path / "a.tif", PIXELS, **UTM)),
    )
    assert len(whole) > 100
    assert min(share_matched(whole, windowed), share_matched(windowed, whole)) > 0.96


def test_coordinates_are_right_within_a_pixel(run, tmp_path, by_window):
    path = put_tiff(tmp_path / "a.tif", PIXELS, **UTM)
    for name in ("a.geojson", "a.csv"):
        assert command("predict", "--stacked", path, "--model", run.path, "--out", tmp_path / name) == 0
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    with (tmp_path / "a.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) > 100
    for feature, row in zip(features, rows, strict=True):
        polygon = shape(feature["geometry"])
        assert polygon.exterior.is_ccw
        east, north = warp.transform(
            "EPSG:4326",
            UTM["crs"],
            [polygon.centroid.x, float(row["longitude"])],
            [polygon.centroid.y, float(row["latitude"])],
        )
        assert east == pytest.approx([400_000 + 0.6 * float(row["x"])] * 2, abs=0.05, rel=0)
        assert north == pytest.approx([3_750_000 - 0.6 * float(row["y"])] * 2, abs=0.05, rel=0)


def test_rasters_are_aligned_by_their_coordinates(detector, tmp_path, by_window):
    height, width = PIXELS.shape[:2]
    transform, across, down = warp.calculate_default_transform(
        UTM["crs"],
        "EPSG:4326",
        width,
        height,
        *array_bounds(height, width, UTM["transform"]),
        dst_width=1700,
        dst_height=1200,
    )
    degrees = np.full((down, across), -99, np.float32)
    warp.reproject(
        PIXELS[..., 3] / np.float32(9),
        degrees,
        UTM["transform"],
        src_crs=UTM["crs"],
        dst_transform=transform,
        dst_crs="EPSG:4326",
        dst_nodata=-99,
        resampling=warp.Resampling.bilinear,
    )
    visible = put_tiff(tmp_path / "rgb.tif", PIXELS[..., :3], **UTM)
    infrared = put_tiff(tmp_path / "heat.tif", degrees, crs="EPSG:4326", transform=transform, nodata=-99)
    assert (
        share_matched(detector.predict(stacked=PIXELS), found_in(detector, visible=visible, infrared=infrared), 0.6)
        > 0.9
    )
    elsewhere = put_tiff(tmp_path / "far.tif", degrees, crs=UTM["crs"], transform=from_origin(500_000, 3_750_000, 1, 1))
    with pytest.raises(duskdet.DuskdetError, match="covers none of the ground"):
        found_in(detector, visible=visible, infrared=elsewhere)


def test_a_finer_map_is_searched_at_the_trained_ground_scale(run, tmp_path):
    detector = duskdet.load(run.path)
    detector.spec = detector.spec.replace(ground_m=0.6)
    part = PIXELS[:288, :768]
    finer = put_tiff(
        tmp_path / "a.tif",
        cv2.resize(part, None, fx=3, fy=3, interpolation=cv2.INTER_NEAREST),
        crs=UTM["crs"],
        transform=from_origin(400_000, 3_750_000, 0.2, 0.2),
    )
    assert (
        share_matched(detector.predict(stacked=part, min_score=0.6).moved((3, 3)), detector.predict(stacked=finer), 0.7)
        > 0.9
    )


def test_empty_areas_never_reach_the_network(run, tmp_path, by_window, monkeypatch):
    sparse = np.zeros((4000, 4000, 4), np.uint8)
    sparse[:576, :768] = PIXELS[:576, :768]
    searched = []
    monkeypatch.setattr(
        "duskdet.inference.infer.padded", lambda pixels, spec: searched.append(1) or np.zeros((1, 32, 32, 4), np.uint8)
    )
    found_in(duskdet.load(run.path), stacked=put_tiff(tmp_path / "a.tif", sparse, nodata=0, compress="lzw", **UTM))
    assert len(searched) == 1


def test_geojson_needs_a_place_on_the_earth(run, tmp_path, capsys):
    assert (
        command(
            "predict",
            "--stacked",
            put_tiff(tmp_path / "a.tif", PIXELS[:99]),
            "--model",
            run.path,
            "--out",
            tmp_path / "a.geojson",
        )
        == 1
    )
    assert "a.tif: is not georeferenced" in capsys.readouterr().err


def test_two_ray_nodes_give_the_single_process_result_though_a_worker_is_killed(run, scenes, tmp_path):
    folder = tmp_path / "images"
    for index in range(120):
        put_tiff(folder / f"{index}.tif", PIXELS[index * 4 : index * 4 + 288, :384])
    put_tiff(folder / "map.tif", np.tile(PIXELS, (3, 3, 1)), **UTM)
    duskdet.predict(stacked=folder, model=run.path, out=tmp_path / "alone.jsonl")
    script = Path(__file__).with_name("two_nodes.py")
    report = subprocess.run(
        [sys.executable, script, folder, run.path, tmp_path], capture_output=True, text=True, timeout=400, check=False
    )
    assert report.stdout.splitlines()[-1:] == ["2 nodes, 1 killed"], report.stderr[-2000:]
    assert lines(tmp_path / "cluster.jsonl") == lines(tmp_path / "alone.jsonl")


def test_cluster_local_starts_ray_itself(run, few_scenes, tmp_path):
    arguments = ["predict", "--visible", few_scenes / "visible", "--model", run.path]
    subprocess.run(
        [sys.executable, "-m", "duskdet", *arguments, "--cluster", "local", "--out", tmp_path / "a.jsonl"],
        check=True,
        timeout=300,
    )
    assert command(*arguments, "--out", tmp_path / "b.jsonl") == 0
    assert lines(tmp_path / "a.jsonl") == lines(tmp_path / "b.jsonl")
