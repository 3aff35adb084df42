from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import load, messages, noise, put, put_pairs, put_tiff

from duskdet.cameras import names
from duskdet.cameras.pairing import pair_sources
from duskdet.errors import InputError


def touch(root, *paths):
    for path in paths:
        put(root / path, "")


def stems(paired):
    return {
        pair.id: (pair.visible and pair.visible.name, pair.infrared and pair.infrared.name) for pair in paired.pairs
    }


def test_by_name_never_by_position_and_orphans_are_named(tmp_path):
    touch(tmp_path, "v/a.jpg", "v/b.jpg", "v/C.JPG", "i/b.png", "i/c.tif", "i/d.png")
    paired = pair_sources(tmp_path / "v", tmp_path / "i")
    assert stems(paired) == {
        "a": ("a.jpg", None),
        "b": ("b.jpg", "b.png"),
        "C": ("C.JPG", "c.tif"),
        "d": (None, "d.png"),
    }
    assert sorted(problem.file[-5:] for problem in paired.problems) == ["a.jpg", "d.png"]


@pytest.mark.parametrize(
    ("visible", "infrared"),
    [
        ("visible/{}.png", "infrared/{}.png"),
        ("Vis/{}.png", "Ir/{}.PNG"),
        ("images/{}.png", "images_ir/{}.png"),
        ("train/rgb/{}.png", "train/thermal/{}.tif"),
        ("trainimg/{}.png", "trainimgr/{}.png"),
        ("{}_co.png", "{}_ir.png"),
        ("all/{}_RGB.png", "all/{}_IR.png"),
        ("{}_W.png", "{}_T.png"),
        ("{}_V.png", "{}_T.png"),
        ("rgb_{}.png", "ir_{}.png"),
        ("{}.png", "{}_ir.png"),
        ("rgb/{}_rgb.png", "lwir/{}_ir.png"),
    ],
)
def test_layouts_in_use(tmp_path, visible, infrared):
    put_pairs(tmp_path, ("é 1", "b2"), visible, infrared)
    touch(tmp_path, "Thumbs.db", ".DS_Store", "__MACOSX/x.png", "visible/._b2.png")
    found = {r.files.id: (r.files.visible, r.files.infrared) for r in load(tmp_path).records}
    assert found == {
        name: (tmp_path / visible.format(name), tmp_path / infrared.format(name)) for name in ("é 1", "b2")
    }


@given(
    st.from_regex(r"[a-z]{0,3}_?[0-9]{1,6}", fullmatch=True),
    st.sampled_from(["_ir", "_T", "-RGB", "_co", ".thermal", ""]),
)
def test_a_marker_never_changes_the_key(name, marker):
    if names.marker(name)[1] is None:
        assert names.key(name + marker) == names.key(name.upper())


def test_dji_stamps_may_differ_and_sequence_numbers_repeat(tmp_path):
    shots = {"20250101115959_0001": "20250101120000_0001", "20250102080000_0001": "20250102080001_0001"}
    touch(tmp_path, *(f"DJI_{w}_W.JPG" for w in shots), *(f"DJI_{t}_T.JPG" for t in shots.values()))
    assert stems(pair_sources(tmp_path, tmp_path)) == {
        f"DJI_{w}": (f"DJI_{w}_W.JPG", f"DJI_{t}_T.JPG") for w, t in shots.items()
    }


def test_two_readings_are_both_named_and_a_pattern_decides(tmp_path):
    touch(tmp_path, "1_W.jpg", "1_Z.jpg", "1_T.jpg")
    (problem,) = pair_sources(tmp_path, tmp_path).problems
    assert (problem.severity, "1_W.jpg" in problem.message, "1_Z.jpg" in problem.message) == ("error", True, True)
    assert stems(pair_sources(tmp_path / "*_Z.jpg", tmp_path / "*_T.jpg")) == {"1": ("1_Z.jpg", "1_T.jpg")}


def test_the_same_file_and_swapped_files_are_said_plainly(tmp_path):
    touch(tmp_path, "a_rgb.jpg", "a_ir.jpg", "rgb/a.jpg", "thermal/a.jpg")
    with pytest.raises(InputError, match="same file"):
        pair_sources(tmp_path / "a_rgb.jpg", tmp_path / "a_rgb.jpg")
    for visible, infrared in (("a_ir.jpg", "a_rgb.jpg"), ("thermal", "rgb")):
        with pytest.raises(InputError, match="swapped"):
            pair_sources(tmp_path / visible, tmp_path / infrared)


def test_a_copy_as_the_other_camera_is_an_error(tmp_path):
    for camera in ("visible", "infrared"):
        put(tmp_path / camera / "a.png", noise(0))
    assert "same file" in messages(load(tmp_path), "error")


def test_namesakes_in_subfolders_keep_apart(tmp_path):
    touch(tmp_path, *(f"{camera}/{flight}/1.jpg" for camera in "vi" for flight in ("north", "south")))
    paired = pair_sources(tmp_path / "v", tmp_path / "i")
    assert [(pair.id, pair.infrared.parent.name) for pair in paired.pairs] == [
        ("north/1", "north"),
        ("south/1", "south"),
    ]


@pytest.mark.parametrize(("bands", "role"), [(1, "infrared"), (3, "visible"), (4, "stacked")])
def test_unmarked_files_are_told_by_their_bands(tmp_path, bands, role):
    put_tiff(tmp_path / "images/a.tif", noise(0)[..., [0, 1, 2, 0][:bands]])
    (record,) = load(tmp_path).records
    assert record.files.paths == [getattr(record.files, role)]


SHOT = "DJI_20250101120000_0001"


@pytest.mark.parametrize(
    ("visible", "infrared", "others"),
    [
        (f"{SHOT}_V_point1.JPG", f"{SHOT}_T_point1.JPG", []),
        (f"{SHOT}_W_north gate_2.JPG", "DJI_20250101120001_0001_T_north gate_2.JPG", [f"{SHOT}_S_north gate_2.JPG"]),
        (f"{SHOT}_WIDE.jpg", f"{SHOT}_THRM.jpg", [f"{SHOT}_SCRN.jpg"]),
        (f"{SHOT}_ZOOM.jpg", f"{SHOT}_INFRA.jpg", []),
        (f"{SHOT}_D.JPG", f"{SHOT}_MS_NIR.TIF", [f"{SHOT}_MS_{band}.TIF" for band in ("G", "R", "RE")]),
        ("DJI_0001_W.JPG", "DJI_0002_T.JPG", []),
        ("DJI_0001.jpg", "DJI_0002_R.JPG", []),
        ("DJI_0002.jpg", "DJI_0001_R.JPG", []),
        ("MAX_0001.JPG", "IRX_0001.JPG", []),
        (f"{SHOT}_W_JPG.rf.{'a' * 32}.jpg", f"{SHOT}_T_JPG.rf.{'b' * 32}.jpg", []),
        (f"5f3a9c1e-{SHOT}_W.JPG", f"81234567-{SHOT}_T.JPG", []),
    ],
)
def test_the_names_that_drones_and_labelling_tools_give(tmp_path, visible, infrared, others):
    touch(tmp_path, visible, infrared, *others)
    paired = pair_sources(tmp_path, tmp_path)
    assert list(stems(paired).values()) == [(visible, infrared)]
    assert sorted(Path(problem.file).name for problem in paired.problems) == sorted(others)


def test_the_clock_tells_which_neighbour_is_the_partner(tmp_path):
    """The first and last files have lost their partners, so counting alone would pair the wrong ones."""
    for number, second in enumerate((0, 10, 10, 20, 20, 30), 1):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = f"2025:01:01 12:00:{second:02d}"
        Image.new("RGB", (8, 8)).save(tmp_path / f"DJI_000{number}_{'TW'[number % 2]}.JPG", exif=exif)
    found = [names for names in stems(pair_sources(tmp_path, tmp_path)).values() if all(names)]
    assert found == [("DJI_0003_W.JPG", "DJI_0002_T.JPG"), ("DJI_0005_W.JPG", "DJI_0004_T.JPG")]


def test_unmarked_dji_files_are_told_by_their_size(tmp_path):
    for number in range(1, 5):
        put(tmp_path / f"DJI_000{number}.JPG", noise(number, (200, 150) if number % 2 else (160, 120)))
    assert list(stems(pair_sources(tmp_path, tmp_path)).values()) == [
        ("DJI_0001.JPG", "DJI_0002.JPG"),
        ("DJI_0003.JPG", "DJI_0004.JPG"),
    ]


@pytest.mark.parametrize(
    "stem",
    [
        "20240301-0001",
        "00000012-a",
        "123e4567-e89b-12d3-a456-426614174000",
        "video-frame-Wd2MnBuYtRqPxK4co",
        "scan_0001_R",
    ],
)
def test_ordinary_names_have_neither_mark_nor_decoration(stem):
    assert names.marker(stem) == (stem, None)
