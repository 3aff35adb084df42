"""Frames from video files and folders, and matching two recordings by time or by name."""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from duskdet.cameras import pairing, pairs
from duskdet.errors import InputError
from duskdet.io import files, images
from duskdet.io.bands import Bands
from duskdet.machine import ordered_map
from duskdet.tracking import addresses
from duskdet.tracking.decoding import Decoded, Decoder, open_decoder
from duskdet.tracking.frames import Frame, FrameConverter
from duskdet.types import CAMERAS, Array, Camera, Encoding, Pair, PairFiles

DEFAULT_FPS = 25.0
"""Of a folder of frames."""
MAX_DAMAGED_FRAMES = 3000
"""In a row. A decoder reports damage and the end of a file alike, and asking again at the end costs microseconds."""
_STEADY_FRAMES = 5
_REORDERED_FRAMES = 16
"""A decoder may report damage this many frames before the missing one is due."""
log = logging.getLogger(__name__)

OnError = Callable[[InputError], None]
"""Receives each file that cannot be read. The frames after it still come."""


class Video:
    """A video file. `fps` starts as the rate that the file states, and may be set to correct it."""

    def __init__(self, source: str, camera: Camera, encoding: Encoding, stated_fps: float | None, length: int) -> None:
        self.name, self.camera = addresses.shown(source), camera
        self.fps = self.stated_fps = stated_fps
        self.length = length
        self._source, self._encoding = source, encoding

    def frames(self, report: bool = True) -> Generator[Frame, None, None]:
        """A frame that is damaged or missing keeps its place, so that the later ones keep their numbers and times."""
        assert self.fps
        convert, index, previous_s = FrameConverter(self.name, self.camera, self._encoding), 0, -1 / self.fps
        with closing(open_decoder(self._source, self.camera)) as decoder:
            for decoded, time_s, missing in self._timed(decoder, self.fps):
                if missing and report:
                    log.warning(
                        "%s: %d damaged or missing frame(s) from frame %d, at %.2f s",
                        *(self.name, missing, index, previous_s + 1 / self.fps),
                    )
                for step in range(1, missing + 1):
                    yield Frame(f"{index:06d}", previous_s + step / self.fps, None)
                    index += 1
                yield Frame(f"{index:06d}", time_s, convert(decoded.pixels))
                index, previous_s = index + 1, time_s
        if index == 0:
            raise InputError(self.name, "holds no frame that can be decoded")
        # Some containers only estimate their length.
        if index < 0.95 * self.length - 2 and report:
            log.warning("%s: ends after %d of %d frames; it may be truncated", self.name, index, self.length)

    def _timed(self, decoder: Decoder, fps: float) -> Iterator[tuple[Decoded, float, int]]:
        """Each frame that can be decoded, with its time and the number of frames that were lost just before it."""
        stretch = self.stated_fps / fps if self.stated_fps else 0
        previous_s = previous_stamp = -1 / fps
        steady, since_damage = 0, _REORDERED_FRAMES
        for decoded, failures in _past_damage(decoder):
            since_damage = 0 if failures else since_damage + 1
            stamp = decoded.time_s * stretch
            step_s = stamp - previous_stamp
            if step_s <= 0:
                # There are no time stamps, or they began anew, as in files that were joined.
                step_s = (1 + failures) / fps
            skipped = max(round(step_s * fps) - 1, 0)
            # In a video of varying rate, a long step is no loss.
            lost = steady >= _STEADY_FRAMES or since_damage < _REORDERED_FRAMES
            steady = steady + 1 if abs(step_s * fps - 1) < 0.25 else 0
            previous_s, previous_stamp = previous_s + step_s, stamp
            yield decoded, round(previous_s, 9), min(skipped, MAX_DAMAGED_FRAMES) if lost else 0


def _past_damage(decoder: Decoder) -> Iterator[tuple[Decoded, int]]:
    """Each frame, with the number of reads that failed just before it."""
    failures, reads = 0, 0
    while failures <= (_REORDERED_FRAMES if 0 < decoder.length < reads else MAX_DAMAGED_FRAMES):
        decoded, reads = decoder.read(), reads + 1
        if decoded is None:
            failures += 1
        else:
            yield decoded, failures
            failures = 0


class Folder:
    """Images, in the order of their names."""

    def __init__(self, source: str, camera: Camera, encoding: Encoding, on_error: OnError) -> None:
        self.name, self.camera, self._encoding, self._on_error = source, camera, encoding, on_error
        self._paths = [path for path in files.walk(Path(source)) if files.is_image(path)]
        if not self._paths:
            raise InputError(source, "holds no images")
        self.fps: float | None = DEFAULT_FPS
        self.length = len(self._paths)

    def frames(self, report: bool = True) -> Generator[Frame, None, None]:
        assert self.fps
        for index, path in enumerate(self._paths):
            pixels: Array | None = None
            try:
                bands = images.as_bands(path, self.name, self._encoding)
                pixels = bands.visible() if self.camera == "visible" else bands.infrared()
            except InputError as error:
                if report:
                    self._on_error(error)
            yield Frame(path.stem, index / self.fps, pixels)


Recording = Video | Folder


def pairs_by_time(
    recordings: dict[Camera, Recording], offset_s: float = 0, report: bool = True
) -> Generator[Pair, None, None]:
    """One pair per visible frame, with the infrared frame nearest in time. `offset_s` is added to infrared times."""
    if len(recordings) == 1:
        [(camera, recording)] = recordings.items()
        for frame in recording.frames(report):
            visible, infrared = (frame.pixels, None) if camera == "visible" else (None, frame.pixels)
            yield Pair(visible, infrared, id=frame.id, time_s=frame.time_s)
        return
    infrared_fps = recordings["infrared"].fps
    assert infrared_fps
    with closing(recordings["infrared"].frames(report)) as others:
        current, upcoming = next(others), next(others, None)
        for frame in recordings["visible"].frames(report):
            wanted = frame.time_s - offset_s
            while upcoming and abs(upcoming.time_s - wanted) < abs(current.time_s - wanted):
                current, upcoming = upcoming, next(others, None)
            fresh = abs(current.time_s - wanted) <= 1.5 / infrared_fps
            yield Pair(frame.pixels, current.pixels if fresh else None, id=frame.id, time_s=frame.time_s)


def match_names(visible: Path, infrared: Path, encoding: Encoding) -> list[PairFiles]:
    try:
        paired = pairing.pair_sources(visible, infrared)
    except InputError as error:
        if "swapped" in error.cause:
            raise
        cause = f"{error.cause}; to match frames by time, give --fps and --infrared-fps"
        raise InputError(error.source, cause) from None
    for problem in paired.problems:
        if problem.severity == "error":
            raise InputError(problem.file, problem.message)
    for problem in paired.problems:
        log.warning("%s: %s", problem.file, problem.message)
    return [replace(pair, encoding=encoding) for pair in paired.pairs]


def pairs_by_name(named: list[PairFiles], fps: float, on_error: OnError | None) -> Iterator[Pair]:
    """If one file of a pair cannot be read, the other serves alone. Without `on_error`, nothing is reported."""
    warned: set[str] = set()
    for index, (pair, errors, warnings) in enumerate(ordered_map(_read_what_can_be, named)):
        if on_error:
            for error in errors:
                on_error(error)
            for doubt in warnings:
                # What is doubtful about one frame usually is about all.
                if doubt.cause not in warned:
                    warned.add(doubt.cause)
                    log.warning("%s", doubt)
        yield replace(pair, time_s=index / fps)


def _read_what_can_be(pair_files: PairFiles) -> tuple[Pair, list[InputError], list[InputError]]:
    """The pair, the errors in reading it, and what is doubtful about it."""
    errors: list[InputError] = []
    warnings: list[InputError] = []
    bands: dict[str, Bands] = {}
    for camera in CAMERAS:
        try:
            if path := getattr(pair_files, camera):
                bands[camera] = images.as_bands(path, camera, pair_files.encoding)
        except InputError as error:
            errors.append(error)
    pair = pairs.from_bands(bands, pair_files.id, warnings.append) if bands else Pair(id=pair_files.id)
    return pair, errors, warnings
