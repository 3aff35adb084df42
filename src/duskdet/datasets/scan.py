"""Decoding every pair once, for its sizes, a digest and what is wrong with it. Remembered until a file changes."""

import hashlib
import json
import sqlite3
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import cv2
import numpy as np
from platformdirs import user_cache_path

from duskdet.cameras import pairs, rigs
from duskdet.errors import InputError
from duskdet.io import images
from duskdet.io.bands import Bands
from duskdet.machine import ordered_map
from duskdet.ops import thermal
from duskdet.ops.sampling import evenly_spaced
from duskdet.progress import counted
from duskdet.spec import ThermalRule
from duskdet.types import CAMERAS, INFERRED, Array, Camera, Encoding, Pair, PairFiles, Size, Window, size_of

THUMBNAIL = (24, 18)
_CACHE_NAME = "scan-2.sqlite"
_DIGESTED_BYTES = 64 << 20


@dataclass
class PairInfo:
    sizes: dict[Camera, Size] = field(default_factory=dict)
    digest: str = ""
    """Of the file in whose pixels results are given."""
    infrared_digest: str = ""
    """Of the infrared file, where that is a second one."""
    thumbnail: str = ""
    """Grey pixels, in hexadecimal."""
    content: Window | None = None
    ground_m: float | None = None
    is_map: bool = False
    is_colour: bool = False
    """Of a file without a partner: whether it is a colour photograph, whatever camera it was taken for."""
    notices: list[tuple[str, int, str]] = field(default_factory=list)
    """Severity, the file's index among the pair's paths, and the cause."""
    inferred: dict[str, str] = field(default_factory=dict)
    """What the pixels showed, under the keys by which a YAML file can state it."""


def inferences(info: PairInfo, files: PairFiles) -> dict[str, str]:
    """How a pair is read, once `files` is resolved. Keys that do not apply to it are left out."""
    found = dict(info.inferred)
    if "white_level" in found:
        found["white_level"] = f"{max(float(found['white_level']), files.encoding.min_white_level):g}"
    if files.encoding.polarity:
        found["polarity"] = files.encoding.polarity
    if files.visible and files.infrared and info.sizes:
        by_coordinates = info.is_map and info.ground_m and not files.rigs
        sizes = info.sizes["visible"], info.sizes["infrared"]
        found["rig"] = "by coordinates" if by_coordinates else rigs.name_of(files.rigs, sizes)
    return found


def role_of(paths: Sequence[Path], encoding: Encoding = INFERRED) -> str:
    """'stacked', 'visible' or 'infrared', for files whose names do not say."""
    roles = []
    for path in evenly_spaced(paths, 5):
        with suppress(InputError):
            roles.append(_role(_sample_of(path, encoding)))
    return max(("visible", "stacked", "infrared"), key=roles.count)


def _sample_of(path: Path, encoding: Encoding) -> Bands:
    if not images.is_tiff(path):
        return images.read(path, encoding)
    from duskdet.io.tiff import Tiff

    with Tiff(path, encoding) as tiff:
        return tiff.sample


def _role(bands: Bands) -> str:
    if bands.has_infrared_band or (bands.as_stacked.has_infrared_band and _has_detail(bands.pixels[..., 3])):
        return "stacked"
    return "visible" if _is_colour(bands) and not bands.encoding.palette else "infrared"


def _has_detail(band: Array) -> bool:
    """Opacity is even, or fades smoothly. A camera's picture does neither."""
    bends = np.abs(np.diff(band[::4].astype(np.float32), n=2, axis=1))
    return bool(np.count_nonzero(bends > (1 if band.dtype.kind in "iu" else 1e-4)) > 0.1 * bends.size)


def _is_colour(bands: Bands) -> bool:
    bands = bands.whole or bands
    if bands.counts is not None or len(bands.layout.colours) < 3:
        return False
    # A colour camera sees nearly grey by night, so only equal bands count as grey.
    red, green, blue = (np.nan_to_num(bands.pixels[::8, ::8, band]) for band in bands.layout.colours)
    return not (np.array_equal(red, green) and np.array_equal(green, blue)) and not pairs.is_false_colour(bands)


def scan(all_files: Sequence[PairFiles]) -> list[PairInfo]:
    keys = [_key(files) for files in all_files]
    known: dict[str, PairInfo] = {}
    # The cache only saves time, so one that is locked, damaged or read-only is no reason to stop.
    with suppress(sqlite3.Error, OSError), closing(_cache()) as cache:
        for name, stamp in keys:
            if row := cache.execute("SELECT info FROM pairs WHERE name = ? AND stamp = ?", (name, stamp)).fetchone():
                known[name] = _restored(row[0])
    new = [(files, key) for files, key in zip(all_files, keys, strict=True) if key[0] not in known]
    read = counted(ordered_map(_read, (files for files, _ in new)), len(new), "Reading")
    known |= {key[0]: info for info, (_, key) in zip(read, new, strict=True)}
    with suppress(sqlite3.Error, OSError), closing(_cache()) as cache, cache:
        rows = ((*key, json.dumps(asdict(known[key[0]]))) for _, key in new if known[key[0]].sizes)
        cache.executemany("REPLACE INTO pairs VALUES (?, ?, ?)", rows)
    return [known[name] for name, _ in keys]


def _cache() -> sqlite3.Connection:
    cache = sqlite3.connect(user_cache_path("duskdet", ensure_exists=True) / _CACHE_NAME)
    cache.execute("CREATE TABLE IF NOT EXISTS pairs (name TEXT PRIMARY KEY, stamp TEXT, info TEXT)")
    return cache


def _key(files: PairFiles) -> tuple[str, str]:
    paths = [path and str(path.absolute()) for path in (files.visible, files.infrared, files.stacked)]
    name = ascii(paths if files.encoding == INFERRED else [*paths, files.encoding])
    try:
        return name, str([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files.paths)])
    except OSError:
        return name, ""


def _restored(text: str) -> PairInfo:
    info = PairInfo(**json.loads(text))
    info.sizes = {camera: (size[0], size[1]) for camera, size in info.sizes.items()}
    return info


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            start = file.read(_DIGESTED_BYTES)
    except OSError as error:
        raise InputError(path, (error.strerror or "cannot be read").lower()) from None
    return hashlib.sha256(start + str(path.stat().st_size).encode()).hexdigest()[:12]


def _read(files: PairFiles) -> PairInfo:
    info = PairInfo()

    def note(severity: str, error: InputError) -> None:
        index = next((index for index, path in enumerate(files.paths) if str(path) == error.source), 0)
        info.notices.append((severity, index, error.cause))

    try:
        digests = [_digest(path) for path in files.paths]
        if len(set(digests)) < len(digests) and files.path.stat().st_size:
            raise InputError(files.paths[1], f"is the same file as {files.path.name} of the other camera")
        if opened := pairs.open_map(files):
            with closing(opened):
                corner = 0, 0, min(256, opened.size[0]), min(256, opened.size[1])
                large = pairs.is_large(opened)
                pair, bands = opened.read_with_bands(corner if large else None)
            info.is_map = True
        else:
            bands = pairs.read_bands(files.visible, files.infrared, files.stacked, files.encoding)
            large, pair = False, pairs.from_bands(bands, files.id, lambda error: note("warning", error))
    except InputError as error:
        note("error", error)
        return info
    info.digest, info.infrared_digest = digests[0], "".join(digests[1:])
    info.content, info.ground_m, info.inferred = pair.content, pair.ground_m, _inferred(pair, bands)
    if len(bands) == 1 and not files.stacked:
        info.is_colour = _is_colour(*bands.values())
    for camera in CAMERAS:
        if (pixels := getattr(pair, camera)) is None:
            continue
        info.sizes[camera] = opened.size if opened else size_of(pixels)
        if not large and (fault := thermal.fault(pixels)):
            path = getattr(files, camera) or files.path
            note("warning", InputError(path, f"the {camera} image is {fault}, and counts as absent"))
    info.thumbnail = "" if large else thumbnail_of(pair).hex()
    return info


def _inferred(pair: Pair, bands: dict[str, Bands]) -> dict[str, str]:
    found: dict[str, str] = {}
    if "stacked" in bands:
        bands = {"stacked": bands["stacked"].as_stacked}
    for each in bands.values():
        names = each.layout.names
        if len(names) > 3 or names == ("blue", "green", "red"):
            # The band that is only known to be infrared is named by the way in which it is scaled.
            kind = "nir" if pair.infrared_white else "thermal"
            if each.pixels.dtype == np.uint8:
                kind = "infrared"
            found.setdefault("bands", ",".join(kind if name == "infrared" else name for name in names))
    colours, infrared = bands.get("visible") or bands.get("stacked"), bands.get("infrared")
    if colours and colours.pixels.dtype != np.uint8:
        found["white_level"] = f"{colours.white:g}"
    if infrared and infrared.palette:
        found["palette"] = infrared.palette.name
    if infrared and infrared.counts is None and infrared.pixels.dtype == np.uint8 and not infrared.pixel_m:
        found["polarity"] = "white-hot"
    return found


def thumbnail_of(pair: Pair) -> bytes:
    step = max(1, min(pair.size) // 72)
    if pair.visible is not None:
        grey = cv2.cvtColor(np.ascontiguousarray(pair.visible[::step, ::step]), cv2.COLOR_RGB2GRAY)
    else:
        assert pair.infrared is not None
        grey = thermal.scale_infrared(np.ascontiguousarray(pair.infrared[::step, ::step]), ThermalRule())
    if pair.content:
        left, top, right, bottom = (edge // step for edge in pair.content)
        grey = grey[top + 1 : bottom, left + 1 : right]
    return cv2.resize(grey, THUMBNAIL, interpolation=cv2.INTER_AREA).tobytes()
