"""Frames of videos: a thumbnail of each candidate first, and then the chosen ones as image files."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from duskdet.cameras import names, pairing
from duskdet.cameras.rigs import NAMED
from duskdet.datasets.description import Description
from duskdet.datasets.scan import thumbnail_of
from duskdet.errors import InputError
from duskdet.inference.journal import stamp
from duskdet.io import files
from duskdet.io.bands import Bands
from duskdet.progress import counted
from duskdet.tracking.decoding import open_decoder
from duskdet.tracking.settings import RigSettings
from duskdet.tracking.sources import open_sources
from duskdet.types import CAMERAS, Array, Camera, Detections, Pair, PairFiles, Record

_SUFFIXES = frozenset({".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv"})
_CANDIDATES_PER_S = 5


@dataclass(frozen=True, eq=False)
class Recording:
    """The videos that the cameras of one rig made at the same time."""

    files: PairFiles
    split: str | None
    settings: RigSettings


@dataclass(frozen=True)
class VideoFrame:
    recording: Recording
    number: int
    thumbnail: bytes

    @property
    def split(self) -> str | None:
        return self.recording.split


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def pair_videos(paths: Mapping[Path, Camera | None], description: Description, errors: list[str]) -> list[Recording]:
    """By their names and folders, as images are. Why any cannot be used is added to `errors`."""
    named = [_named(path, description.path) for path in paths]
    paired = pairing.Paired()
    by_camera: dict[Camera, list[pairing.Named]] = {"visible": [], "infrared": []}
    for video in named:
        named_camera = paths[video.path] or video.marked or video.place.camera
        if video.mark and not named_camera:
            continue  # A recording of the pilot's screen.
        try:
            by_camera[named_camera or _camera_by_pixels(video.path)].append(video)
        except InputError as error:
            errors.append(str(error))
    if all(by_camera.values()):
        paired = pairing.match(by_camera["visible"], by_camera["infrared"], may_be_unpaired=True)
    else:
        for camera, videos in by_camera.items():
            for video in videos:
                paired.add(video.path.stem, **{camera: video})
        paired = paired.finished()
    errors += map(str, paired.problems)
    rig = description.rig if description.rig in (None, *NAMED) else description.path / str(description.rig)
    stated = description.model_dump(include={"white_level", "palette", "polarity"})
    recordings = []
    for pair in paired.pairs:
        sources = {camera: getattr(pair, camera) for camera in CAMERAS}
        settings = RigSettings.model_validate({**sources, **stated, "rig": rig})
        recordings.append(Recording(pair, paired.places[pair].split, settings))
    return recordings


def _named(path: Path, root: Path) -> pairing.Named:
    """A video's whole name may be that of its camera, as a folder's is: visible.mp4."""
    video = pairing.Named.of(path, root)
    place = names.place_of((path.stem,))
    if place.camera and not place.words:
        return replace(video, bare="video", marked=place.camera)
    return video


def _camera_by_pixels(path: Path) -> Camera:
    with closing(open_decoder(str(path), "visible")) as decoder:
        first = decoder.read()
    return "infrared" if first and Bands(str(path), np.atleast_3d(first.pixels)).is_grey else "visible"


def candidates(recording: Recording) -> list[VideoFrame]:
    """A few frames of each second, but none that repeats the one before."""
    frames: list[VideoFrame] = []
    due_s = 0.0
    for number, pair in _pairs(recording):
        time_s = pair.time_s or 0
        if time_s >= due_s:
            due_s = time_s + 0.99 / _CANDIDATES_PER_S
            thumbnail = thumbnail_of(pair)
            if not frames or thumbnail != frames[-1].thumbnail:
                frames.append(VideoFrame(recording, number, thumbnail))
    return frames


def extract(frames: Sequence[VideoFrame], folder: Path) -> list[Record]:
    """Saves them without loss. Those that an interrupted run saved stay as they are, so that their labels hold."""
    records = []
    for recording in dict.fromkeys(frame.recording for frame in frames):
        wanted = {frame.number: frame for frame in frames if frame.recording is recording}
        origin = ascii([list(map(stamp, recording.files.paths)), recording.settings]).encode()
        name = f"{recording.files.path.stem}-{hashlib.sha256(origin).hexdigest()[:8]}"
        for number, pair in _pairs(recording):
            if frame := wanted.pop(number, None):
                saved = _save(pair, folder, f"{name}-{number:06d}")
                records.append(Record(saved, pair.size, Detections.empty(), frame.split, thumbnail=frame.thumbnail))
            if not wanted:
                break
    return records


def _pairs(recording: Recording) -> Iterator[tuple[int, Pair]]:
    """Registered, and numbered as in the video. Damaged frames are passed over."""
    (sources,) = open_sources([recording.settings])
    with closing(sources):
        watched = counted(sources.pairs(0), sources.length, f"Reading {recording.files.path.name}")
        for number, (pair, _) in enumerate(watched):
            # Labels are in the pixels of the first camera.
            if (pair.visible if recording.files.visible else pair.infrared) is not None:
                yield number, pair


def _save(pair: Pair, folder: Path, name: str) -> PairFiles:
    visible = infrared = None
    if pair.visible is not None:
        visible = _save_image(folder / "visible", name, cv2.cvtColor(pair.visible, cv2.COLOR_RGB2BGR))
    if pair.infrared is not None:
        infrared = _save_image(folder / "infrared", name, pair.infrared)
    rigs = () if pair.infrared_to_visible is None else (pair.infrared_to_visible,)
    return PairFiles(name, visible, infrared, rigs=rigs)


def _save_image(folder: Path, name: str, pixels: Array) -> Path:
    path = folder / f"{name}{'.png' if pixels.dtype.kind == 'u' else '.tif'}"
    if not path.exists():
        files.write(path, cv2.imencode(path.suffix, pixels)[1].tobytes())
    return path
