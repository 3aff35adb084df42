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

from duskdet.cameras import pairs
from duskdet.errors import InputError
from duskdet.io import images
from duskdet.machine import ordered_map
from duskdet.ops import thermal
from duskdet.ops.sampling import evenly_spaced
from duskdet.progress import counted
from duskdet.spec import ThermalRule
from duskdet.types import CAMERAS, Camera, Pair, PairFiles, Size, Window, size_of

THUMBNAIL = (24, 18)
_CACHE_NAME = "scan-1.sqlite"
_DIGESTED_BYTES = 64 << 20


@dataclass
class PairInfo:
    sizes: dict[Camera, Size] = field(default_factory=dict)
    digest: str = ""
    thumbnail: str = ""
    """Grey pixels, in hexadecimal."""
    content: Window | None = None
    ground_m: float | None = None
    is_map: bool = False
    notices: list[tuple[str, int, str]] = field(default_factory=list)
    """Severity, the file's index among the pair's paths, and the cause."""


def role_of(paths: Sequence[Path]) -> str:
    """'stacked', 'visible' or 'infrared', for files whose names do not say."""
    roles = []
    for path in evenly_spaced(paths, 5):
        with suppress(InputError):
            if images.is_tiff(path):
                from duskdet.io.tiff import Tiff

                with Tiff(path) as tiff:
                    bands = tiff.sample
            else:
                bands = images.read(path)
            grey = bands.pixels.shape[2] < 3 or not np.ptp(np.nan_to_num(bands.pixels[::8, ::8, :3]), axis=2).any()
            roles.append(
                "stacked" if bands.has_infrared_band else "infrared" if grey or bands.counts is not None else "visible"
            )
    return max(("visible", "stacked", "infrared"), key=roles.count)


def scan(all_files: Sequence[PairFiles]) -> list[PairInfo]:
    keys = [_key(files) for files in all_files]
    known: dict[str, PairInfo] = {}
    # The cache only saves time, so one that is locked, damaged or read-only is no reason to stop.
    with suppress(sqlite3.Error, OSError), closing(_cache()) as cache:
        for name, stamp in keys:
            if row := cache.execute("SELECT infos FROM pairs WHERE name = ? AND stamp = ?", (name, stamp)).fetchone():
                known[name] = _restored(row[0])
    new = [(files, key) for files, key in zip(all_files, keys, strict=True) if key[0] not in known]
    looked = counted(ordered_map(_look, (files for files, _ in new)), len(new), "Reading")
    known |= {key[0]: infos for infos, (_, key) in zip(looked, new, strict=True)}
    with suppress(sqlite3.Error, OSError), closing(_cache()) as cache, cache:
        rows = ((*key, json.dumps(asdict(known[key[0]]))) for _, key in new if known[key[0]].sizes)
        cache.executemany("REPLACE INTO pairs VALUES (?, ?, ?)", rows)
    return [known[name] for name, _ in keys]


def _cache() -> sqlite3.Connection:
    cache = sqlite3.connect(user_cache_path("duskdet", ensure_exists=True) / _CACHE_NAME)
    cache.execute("CREATE TABLE IF NOT EXISTS pairs (name TEXT PRIMARY KEY, stamp TEXT, infos TEXT)")
    return cache


def _key(files: PairFiles) -> tuple[str, str]:
    name = ascii([path and str(path.absolute()) for path in (files.visible, files.infrared, files.stacked)])
    try:
        return name, str([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files.paths)])
    except OSError:
        return name, ""


def _restored(text: str) -> PairInfo:
    infos = PairInfo(**json.loads(text))
    infos.sizes = {camera: (size[0], size[1]) for camera, size in infos.sizes.items()}
    return infos


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.sha256(file.read(_DIGESTED_BYTES) + str(path.stat().st_size).encode()).hexdigest()[:12]


def _look(files: PairFiles) -> PairInfo:
    infos = PairInfo()

    def note(severity: str, error: InputError) -> None:
        index = next((index for index, path in enumerate(files.paths) if str(path) == error.source), 0)
        infos.notices.append((severity, index, error.cause))

    try:
        if opened := pairs.open_map(files):
            with closing(opened):
                large = pairs.is_large(opened)
                pair = opened.read((0, 0, min(256, opened.size[0]), min(256, opened.size[1])) if large else None)
            infos.is_map, infos.ground_m = True, opened.ground_m
        else:
            large, pair = False, pairs.read_pair(files, lambda error: note("warning", error))
        digests = [_digest(path) for path in files.paths]
    except InputError as error:
        note("error", error)
        return infos
    infos.digest, infos.content = digests[0], pair.content
    if len(digests) == 2 and digests[0] == digests[1]:
        note("error", InputError(files.paths[1], f"is the same file as {files.path.name} of the other camera"))
    for camera in CAMERAS:
        if (pixels := getattr(pair, camera)) is not None:
            infos.sizes[camera] = opened.size if opened else size_of(pixels)
            if not large and (fault := thermal.fault(pixels)):
                note(
                    "warning",
                    InputError(
                        getattr(files, camera) or files.path, f"the {camera} image is {fault}, and counts as absent"
                    ),
                )
    infos.thumbnail = "" if large else _thumbnail(pair).hex()
    return infos


def _thumbnail(pair: Pair) -> bytes:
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
