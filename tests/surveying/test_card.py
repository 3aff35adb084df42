import numpy as np
import pytest
from flights import save_photo
from PIL.ExifTags import Base

from duskdet.errors import InputError
from duskdet.surveying.card import read_card


def card_of(root, files):
    """`files` gives each name its time. Visible ones are in colour."""
    random = np.random.default_rng(0)
    for name, time in files.items():
        thermal = "_T" in name or "_R" in name
        pixels = random.integers(0, 255, (32, 40) if thermal else (48, 64, 3), np.uint8)
        save_photo(root / name, pixels, exif={Base.DateTimeOriginal: f"2025:06:01 {time}"})
    card = read_card(root)
    return [(shot.flight, *(shot.paths[camera].name for camera in sorted(shot.paths))) for shot in card.shots]


def test_triples_take_the_wide_photo_and_pairs_whichever_there_is(tmp_path):
    names = ["120000_0001_T", "120001_0001_W", "120001_0001_Z", "120001_0001_S", "120005_0002_T", "120005_0002_Z"]
    names += ["120009_0003_T_point3", "120009_0003_V_point3", "120015_0004_T", "120020_0005_W"]
    files = {f"DJI_20250601{name}.JPG": f"12:00:{name[4:6]}" for name in names}
    shots = [[name[12:-4] for name in shot[1:]] for shot in card_of(tmp_path, files)]
    assert shots == [names[:2], names[4:6], names[6:8], names[8:9], names[9:]]


def test_flights_are_told_by_time_and_repeated_names_by_folder(tmp_path):
    folders = {"DCIM/100MEDIA": "12:00:00", "DCIM/101MEDIA": "12:00:04", "DCIM/102MEDIA": "12:30:00"}
    files = {f"{folder}/DJI_0001_{camera}.JPG": time for folder, time in folders.items() for camera in "TW"}
    assert card_of(tmp_path, files) == [(flight, "DJI_0001_T.JPG", "DJI_0001_W.JPG") for flight in (0, 0, 1)]
    assert all(len({path.parent for path in shot.paths.values()}) == 1 for shot in read_card(tmp_path).shots)


@pytest.mark.parametrize("maker", ["DJI", "IMG"])
def test_files_that_are_numbered_in_turn_pair_by_time(tmp_path, maker):
    times = ["12:00:00", "12:00:00", "12:00:02", "12:00:04", "12:00:04"]
    names = ["DJI_0001.jpg", "DJI_0002_R.JPG", "DJI_0004_R.JPG", "DJI_0005.jpg", "DJI_0006_R.JPG"]
    names = [name.replace("DJI", maker) for name in names]
    shots = card_of(tmp_path, dict(zip(names, times, strict=True)))
    assert shots == [(0, names[1], names[0]), (0, names[2]), (0, names[4], names[3])]


def test_a_folder_without_photos_is_refused(tmp_path):
    (tmp_path / "DJI_0001.MP4").touch()
    with pytest.raises(InputError, match="holds no photos"):
        read_card(tmp_path)
