import itertools

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.enums import ColorInterp
from support import UTM, put, put_tiff, stacked

import duskdet
from duskdet.cameras.encoding import stated
from duskdet.cameras.pairs import as_pair, read_pair
from duskdet.datasets.scan import inferences, role_of, scan
from duskdet.datasets.scenes import scene
from duskdet.errors import InputError, UsageError
from duskdet.io import images
from duskdet.ops import thermal
from duskdet.ops.preprocess import prepare
from duskdet.spec import Architecture, ModelSpec, ThermalRule
from duskdet.types import PairFiles

PAIR, _ = scene(0, (192, 160))
FOUR = stacked(PAIR)
RED, GREEN, BLUE, HEAT = FOUR.transpose(2, 0, 1)
OTHER, OPAQUE = 255 - GREEN, np.full_like(RED, 255)
SPEC = ModelSpec(name="any", architecture=Architecture(family="dusk"), classes=("a",))
MAP_SPEC = SPEC.replace(thermal=ThermalRule(keep_8bit=True, scale_reflectance=True))


def put_bands(path, planes, tags=None, descriptions=None):
    put_tiff(path, np.dstack(planes), photometric="MINISBLACK", **UTM)
    with rasterio.open(path, "r+") as file:
        if tags:
            file.colorinterp = [ColorInterp[tag] for tag in tags.split()]
        if descriptions:
            file.descriptions = descriptions.split(",")
    return path


@pytest.mark.parametrize(
    ("planes", "named"),
    [
        ([BLUE, GREEN, RED, HEAT], {"tags": "blue green red undefined"}),
        ([HEAT, RED, GREEN, BLUE], {"tags": "undefined red green blue"}),
        ([RED, GREEN, BLUE, HEAT, OPAQUE], {"tags": "red green blue undefined alpha"}),
        ([RED, GREEN, BLUE, HEAT, OPAQUE], {}),
        ([RED, GREEN, BLUE, HEAT, OPAQUE], {"tags": "red green blue alpha undefined"}),
        ([RED, GREEN, BLUE, OPAQUE, HEAT], {"tags": "red green blue alpha undefined"}),
        ([BLUE, GREEN, RED, HEAT], {"tags": "red green blue alpha", "descriptions": "Blue,Green,Red,NIR"}),
        ([BLUE, GREEN, RED, OTHER, HEAT], {"descriptions": "Blue-475,Green-560,Red-668,Red edge-717,NIR-842"}),
        ([RED, GREEN, BLUE, HEAT, OTHER, OPAQUE], {"descriptions": "Red,Green,Blue,NIR,RedEdge,"}),
        ([OTHER, BLUE, GREEN, RED, HEAT], {"descriptions": "coastal_blue,blue,green,red,near infrared"}),
    ],
)
def test_tags_and_descriptions_name_the_bands(tmp_path, planes, named):
    path = put_bands(tmp_path / "a.tif", planes, **named)
    assert role_of([path]) == "stacked"
    assert np.array_equal(stacked(read_pair(PairFiles("a", stacked=path))), FOUR)
    assert np.array_equal(stacked(read_pair(PairFiles("a", stacked=path, window=(9, 9, 99, 99)))), FOUR[9:99, 9:99])


@pytest.mark.parametrize(
    ("descriptions", "cause"),
    [(None, "does not say which is infrared"), ("Blue,Green,Red,LWIR,NIR", "both nir and thermal")],
)
def test_bands_that_are_in_doubt_must_be_named(tmp_path, descriptions, cause):
    path = put_bands(tmp_path / "a.tif", [BLUE, GREEN, RED, OTHER, HEAT], descriptions=descriptions)
    with pytest.raises(InputError, match=f"{cause}.*--bands"):
        as_pair(None, None, path)
    assert np.array_equal(stacked(as_pair(None, None, path, encoding=stated("blue, green, red, -, nir"))), FOUR)
    with pytest.raises(InputError, match=r"has 4 band.*5 are named"):
        as_pair(None, None, FOUR, encoding=stated("blue,green,red,-,nir"))


@pytest.mark.parametrize(
    "wrong",
    [
        {"bands": "red,green,bleu,nir"},
        {"bands": "red,red,blue,nir"},
        {"bands": "red,nir"},
        {"bands": "nir,thermal"},
        {"bands": ""},
        {"white_level": 0},
        {"palette": "pink"},
        {"polarity": "hot"},
    ],
)
def test_mistyped_statements_are_refused(wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        stated(**wrong)


@pytest.mark.parametrize(("dtype", "bits"), [(np.uint8, 8), (np.uint16, 16), (np.uint16, 12)])
def test_white_may_be_stored_as_zero(tmp_path, dtype, bits):
    values = HEAT.astype(dtype)
    path = put_tiff(tmp_path / "a.tif", 2**bits - 1 - values, photometric="MINISWHITE", nbits=bits)
    assert np.array_equal(images.read(path).infrared(), values)


@pytest.mark.parametrize(
    "alpha",
    [
        np.full_like(RED, 128),
        np.broadcast_to(np.linspace(20, 255, 192).astype(np.uint8), RED.shape),
        OPAQUE - (RED > 150),
    ],
    ids=["even", "fading", "nearly opaque"],
)
def test_partial_alpha_is_not_the_thermal_image(tmp_path, alpha):
    rgba = np.dstack([HEAT, HEAT, HEAT, alpha])
    Image.fromarray(rgba).save(tmp_path / "a.png")
    for form in (rgba, tmp_path / "a.png", put_tiff(tmp_path / "a.tif", rgba)):
        assert np.array_equal(as_pair(None, form).infrared, HEAT)
    assert role_of([tmp_path / "a.png"]) == "infrared"


def test_a_grey_visible_picture_may_be_stacked_with_infrared():
    assert np.array_equal(as_pair(None, None, np.dstack([GREEN, GREEN, GREEN, HEAT])).infrared, HEAT)


@pytest.mark.parametrize("way", ["mask band", "no-data value", "alpha"])
@pytest.mark.parametrize("gain", [np.uint8(1), np.uint16(16)], ids=["8 bits", "12 bits"])
@pytest.mark.parametrize("window", [None, (0, 0, 192, 160)])
def test_what_is_masked_is_neither_seen_nor_measured(tmp_path, way, gain, window):
    pixels, mask = FOUR.clip(1, 250) * gain, OPAQUE.copy()
    mask[:, :80] = 0
    pixels[:, :80] = top = np.iinfo(pixels.dtype).max - 2
    if way == "alpha":
        pixels = np.dstack([pixels, mask])
    path = put_tiff(tmp_path / "a.tif", pixels, nodata=top if way == "no-data value" else None, **UTM)
    if way == "mask band":
        with rasterio.open(path, "r+") as file:
            file.write_mask(mask)
    canvas = prepare(read_pair(PairFiles("a", stacked=path, window=window)), SPEC).pixels
    expected = prepare(as_pair(None, None, FOUR.clip(1, 250)[:, 80:]), SPEC).pixels
    assert not canvas[:, :80].any()
    assert np.abs(canvas[:, 80:].astype(int) - expected).mean(axis=(0, 1)).max() < 4


@pytest.mark.parametrize("gain", [np.uint16(257), np.uint16(16), np.float32(1 / 255)])
def test_near_infrared_of_any_depth_looks_like_its_8_bit_twin(tmp_path, gain):
    deep = FOUR * gain
    apart = {"visible": deep[..., :3], "infrared": deep[..., 3]}
    forms = (
        as_pair(None, None, deep),
        read_pair(PairFiles("a", stacked=put_tiff(tmp_path / "a.tif", deep, **UTM), window=(0, 0, 192, 160))),
        read_pair(PairFiles("a", **{role: put_tiff(tmp_path / f"{role}.tif", apart[role], **UTM) for role in apart})),
    )
    for pair in forms:
        assert np.abs(prepare(pair, MAP_SPEC).pixels.astype(int) - FOUR).max() <= 1


def test_heat_on_a_map_and_weights_that_learnt_the_curve_keep_it():
    counts = HEAT.astype(np.uint16) * 5 + 7000
    curve = thermal.scale_infrared(counts, ThermalRule())
    assert np.array_equal(prepare(as_pair(None, counts), MAP_SPEC).pixels[..., 3], curve)
    deep = HEAT.astype(np.uint16) * 5
    released = SPEC.replace(thermal=ThermalRule(keep_8bit=True))
    assert np.array_equal(prepare(as_pair(None, deep), released).pixels[..., 3], curve)
    assert np.array_equal(prepare(as_pair(None, deep, encoding=stated("thermal")), MAP_SPEC).pixels[..., 3], curve)


def test_a_stated_white_level_is_used_and_checked():
    deep = PAIR.visible.astype(np.uint16) * 10
    assert np.array_equal(as_pair(deep, None, encoding=stated(white_level=2550)).visible, PAIR.visible)
    with pytest.raises(InputError, match="above the stated white level, 255"):
        as_pair(deep, None, encoding=stated(white_level=255))


def test_the_scan_says_what_was_inferred_and_digests_both_files(tmp_path):
    visible = put(tmp_path / "visible.png", PAIR.visible.astype(np.uint16) * 16)
    files = [PairFiles("a", visible, put(tmp_path / f"{index}.png", heat)) for index, heat in enumerate((HEAT, OTHER))]
    files.append(PairFiles("b", stacked=put_tiff(tmp_path / "b.tif", FOUR * np.uint16(257))))
    first, second, third = scan(files)
    assert first.digest == second.digest
    assert first.infrared_digest != second.infrared_digest
    assert inferences(first, files[0]) == {"white_level": "4095", "polarity": "white-hot", "rig": "aligned"}
    assert inferences(third, files[2]) == {"white_level": "65535", "bands": "red,green,blue,nir"}


def test_trees_finds_the_same_in_a_map_with_a_mask_band_or_more_bits(tmp_path):
    orchard = np.full((128, 160, 4), (170, 145, 115, 130), np.uint8)
    for x, y in itertools.product((30, 80, 130), (35, 90)):
        cv2.circle(orchard, (x - 3, y - 4), 7, (35, 40, 50, 30), -1)
        cv2.circle(orchard, (x, y), 7, (70, 95, 65, 190), -1)
    grain = np.random.default_rng(0).normal(0, 8, (128, 160, 1))
    planes = list(cv2.split(cv2.blur((orchard + grain).clip(1, 254).astype(np.uint8), (3, 3))))
    put_bands(tmp_path / "plain.tif", planes)
    put_bands(tmp_path / "masked.tif", [*planes, np.full_like(planes[0], 255)], "red green blue undefined alpha")
    for gain in (np.uint16(16), np.uint16(257)):
        put_bands(tmp_path / f"times {gain}.tif", [plane * gain for plane in planes])
    found = dict(duskdet.stream(stacked=tmp_path, model=duskdet.load("trees", "onnxruntime")))
    assert len(found) == 4
    assert len(found["plain"]) == 6
    for other in found.values():
        assert np.sort(other.centres, axis=0) == pytest.approx(np.sort(found["plain"].centres, axis=0), abs=0.5)
