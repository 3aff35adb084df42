"""Frames from video files, folders and live sources; matching two streams by time; writing video."""

import logging
import queue
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Protocol

import cv2

from duskdet.errors import InputError
from duskdet.io import files, images
from duskdet.io.bands import Bands, check_size
from duskdet.types import Array, Camera, Pair, size_of

DEFAULT_FPS = 25.0
_LIVE_PATIENCE_S = 1.0
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Frame:
    id: str
    time_s: float
    pixels: Array


class Capture(Protocol):
    """The part of `cv2.VideoCapture` that is used here."""

    def read(self) -> tuple[bool, Array]: ...
    def get(self, property: int, /) -> float: ...
    def release(self) -> None: ...


def is_live(source: str) -> bool:
    """A camera number, a device or a URL."""
    return (source.isdecimal() and not Path(source).exists()) or "://" in source or source.startswith("/dev/video")


def open_capture(source: str) -> Capture:
    if not is_live(source) and not Path(source).is_file():
        raise InputError(source, "no such file or folder")
    capture = cv2.VideoCapture(int(source)) if is_live(source) and source.isdecimal() else cv2.VideoCapture(source)
    if not capture.isOpened():
        raise InputError(source, "cannot be opened as a video")
    check_size(source, int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)))
    return capture


def _as_camera(bgr: Array, camera: Camera) -> Array:
    return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB if camera == "visible" else cv2.COLOR_BGR2GRAY)


class Recording:
    """A video file, or a folder of frames in the order of their names."""

    def __init__(self, source: str, camera: Camera, fps: float | None = None) -> None:
        self.source, self.camera = source, camera
        self.paths = (
            [path for path in files.walk(Path(source)) if files.is_image(path)] if Path(source).is_dir() else None
        )
        if self.paths is None:
            capture = open_capture(source)
            self.fps = capture.get(cv2.CAP_PROP_FPS) or DEFAULT_FPS
            self.length = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
            capture.release()
        elif self.paths:
            self.fps, self.length = fps or DEFAULT_FPS, len(self.paths)
        else:
            raise InputError(source, "holds no images")

    def frames(self) -> Generator[Frame, None, None]:
        if self.paths is not None:
            for index, path in enumerate(self.paths):
                yield Frame(path.stem, index / self.fps, getattr(images.read(path), self.camera)())
            return
        capture = open_capture(self.source)
        stamp = -1.0
        try:
            for index in count():
                read, bgr = capture.read()
                if not read:
                    if index == 0:
                        raise InputError(self.source, "holds no frame that can be decoded")
                    if index < 0.95 * self.length - 2:
                        log.warning(
                            "%s: ends after %d of %d frames; it may be truncated", self.source, index, self.length
                        )
                    return
                if index == 0 and self.camera == "infrared" and Bands(self.source, bgr).colourful:
                    log.warning("%s: is in false colour; its brightness is used", self.source)
                # Some containers carry no time stamps.
                stated = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                stamp = stated if stated > stamp else stamp + 1 / self.fps
                yield Frame(f"{index:06d}", stamp, _as_camera(bgr, self.camera))
        finally:
            capture.release()


def recorded_pairs(
    visible: Recording | None, infrared: Recording | None, offset_s: float = 0
) -> Generator[Pair, None, None]:
    """One pair per visible frame, with the infrared frame nearest in time. `offset_s` is added to infrared times."""
    lead = visible or infrared
    assert lead is not None
    if not (visible and infrared):
        for frame in lead.frames():
            yield Pair(id=frame.id, time_s=frame.time_s, **{lead.camera: frame.pixels})  # type: ignore[arg-type]
        return
    with closing(infrared.frames()) as others:
        current, upcoming = next(others), next(others, None)
        for frame in visible.frames():
            wanted = frame.time_s - offset_s
            while upcoming and abs(upcoming.time_s - wanted) < abs(current.time_s - wanted):
                current, upcoming = upcoming, next(others, None)
            fresh = abs(current.time_s - wanted) <= 1.5 / infrared.fps
            yield Pair(frame.pixels, current.pixels if fresh else None, id=frame.id, time_s=frame.time_s)


class LiveFeed:
    """Reads a source as fast as it delivers and keeps only the newest frame, so its consumer never falls behind."""

    def __init__(self, capture: Capture, camera: Camera) -> None:
        self.camera = camera
        self.newest: tuple[int, float, Array] | None = None
        self.ended = False
        self.dropped = 0
        self.arrived = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(capture,), daemon=True)
        self._thread.start()

    def _run(self, capture: Capture) -> None:
        for index in count():
            read, bgr = capture.read()
            if not read or self.ended:
                break
            self.newest = index, time.monotonic(), bgr
            self.arrived.set()
        capture.release()
        self.ended = True
        self.arrived.set()

    def close(self) -> None:
        self.ended = True
        self._thread.join(_LIVE_PATIENCE_S)


def live_pairs(feeds: list[LiveFeed]) -> Generator[Pair, None, None]:
    """The newest frames, each time the first camera that still delivers has a new one."""
    start = time.monotonic()
    taken = dict.fromkeys(feeds, -1)
    try:
        for feed in feeds:
            feed.arrived.wait(5 * _LIVE_PATIENCE_S)
        while not all(feed.ended and (not feed.newest or feed.newest[0] == taken[feed]) for feed in feeds):
            now = time.monotonic()
            fresh = {
                feed: frame
                for feed in feeds
                if (frame := feed.newest) and (now - frame[1] < _LIVE_PATIENCE_S or frame[0] > taken[feed])
            }
            lead = next((feed for feed in fresh if not feed.ended or fresh[feed][0] > taken[feed]), None)
            if lead is None or fresh[lead][0] == taken[lead]:
                time.sleep(0.001)
                continue
            index, stamp, _ = fresh[lead]
            if index > taken[lead] + 1:
                if not lead.dropped:
                    log.warning("the %s source delivers faster than detection runs, so frames are dropped", lead.camera)
                lead.dropped += index - taken[lead] - 1
            taken |= {feed: frame[0] for feed, frame in fresh.items()}
            pixels = {feed.camera: _as_camera(frame[2], feed.camera) for feed, frame in fresh.items()}
            yield Pair(pixels.get("visible"), pixels.get("infrared"), id=f"{index:06d}", time_s=max(stamp - start, 0))
    finally:
        for feed in feeds:
            feed.close()
            if feed.dropped:
                log.warning("dropped %d frames of the %s source", feed.dropped, feed.camera)


class VideoWriter:
    """Encodes RGB frames on its own thread. Later frames take the size of the first."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._frames: queue.Queue[Array | None] = queue.Queue(8)
        self._thread: threading.Thread | None = None

    def add(self, rgb: Array) -> None:
        if self._thread is None:
            codec = cv2.VideoWriter.fourcc(*("MJPG" if self._path.suffix.lower() == ".avi" else "mp4v"))
            writer = cv2.VideoWriter(str(self._path), codec, self._fps, size_of(rgb))
            if not writer.isOpened():
                raise InputError(self._path.parent, f"a {self._path.suffix} video cannot be written here")
            self._thread = threading.Thread(target=self._run, args=(writer, size_of(rgb)), daemon=True)
            self._thread.start()
        self._frames.put(rgb)

    def _run(self, writer: cv2.VideoWriter, size: tuple[int, int]) -> None:
        while (rgb := self._frames.get()) is not None:
            rgb = rgb[: size[1], : size[0]]
            full = cv2.copyMakeBorder(rgb, 0, size[1] - rgb.shape[0], 0, size[0] - rgb.shape[1], cv2.BORDER_CONSTANT)
            writer.write(cv2.cvtColor(full, cv2.COLOR_RGB2BGR))
        writer.release()

    def close(self) -> None:
        if self._thread:
            self._frames.put(None)
            self._thread.join()


@contextmanager
def writing(path: Path, fps: float) -> Iterator[VideoWriter]:
    with files.atomic(path) as temporary, closing(VideoWriter(temporary, fps)) as writer:
        yield writer
