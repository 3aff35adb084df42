"""Writing a video, and making sure that it plays. OpenCV's writer does not report a full disk."""

import logging
import queue
import shutil
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Self

import cv2

from duskdet.errors import InputError, UsageError
from duskdet.io import files
from duskdet.ops.preprocess import resize
from duskdet.tracking.decoding import quieten_opencv
from duskdet.types import Array, size_of

_RESERVED_BYTES, _INDEX_BYTES_PER_FRAME = 1 << 20, 64
"""The room that finishing the file takes. Without its index, an MP4 does not play at all."""
log = logging.getLogger(__name__)


def check_name(path: Path) -> None:
    if path.suffix.lower() not in (".mp4", ".avi", ".mkv", ".mov"):
        raise UsageError(f"{path}: the name of the video must end in .mp4, .avi, .mkv or .mov")


class VideoWriter:
    """Encodes RGB frames on its own thread. Later frames take the size of the first.

    If writing fails, it takes further frames without using them, so that its caller's other work goes on.
    Leaving the block then raises the error. What plays of the video is kept.
    """

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._frames: queue.Queue[Array | Callable[[], Array] | None] = queue.Queue(8)
        self._written = 0
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self) -> Self:
        quieten_opencv()
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._frames.put(None)
        self._thread.join()
        playable = _count_frames(self._path) if self._written else 0
        if playable:
            with files.naming(self._path):
                files.sync(self._path)
        else:
            self._path.unlink(missing_ok=True)
        if playable < self._written:
            kept = f"only {playable} of {self._written} frames play" if playable else "it did not play, and was removed"
            raise InputError(self._path, f"could not be written whole, as when the disk is full; {kept}")
        if self._error:
            raise self._error

    def add(self, frame: Array | Callable[[], Array]) -> None:
        """A frame, or a function that draws it on the writer's thread."""
        if self._error is None:
            self._frames.put(frame)

    def _run(self) -> None:
        writer = cv2.VideoWriter()
        size = 0, 0
        while (frame := self._frames.get()) is not None:
            try:
                rgb = frame() if callable(frame) else frame
                if not self._written:
                    size = size_of(rgb)
                    self._open(writer, size)
                if shutil.disk_usage(self._path).free < _RESERVED_BYTES + _INDEX_BYTES_PER_FRAME * self._written:
                    raise InputError(self._path, f"the disk is full; the video ends after {self._written} frames")
                writer.write(cv2.cvtColor(resize(rgb, size), cv2.COLOR_RGB2BGR))
                self._written += 1
            except Exception as error:
                log.warning("%s", error)
                self._error = error
                break
        writer.release()
        while self._error and self._frames.get() is not None:
            pass

    def _open(self, writer: cv2.VideoWriter, size: tuple[int, int]) -> None:
        codec = cv2.VideoWriter.fourcc(*("MJPG" if self._path.suffix.lower() == ".avi" else "mp4v"))
        # MPEG-4 counts time in at most 65,535 parts of a second.
        fps = round(self._fps, 2) if self._fps >= 1 else self._fps
        if not writer.open(str(self._path.absolute()), cv2.CAP_FFMPEG, codec, fps, size):
            raise InputError(self._path, "cannot be written as a video; is the disk full, or the folder read-only?")


def _count_frames(path: Path) -> int:
    """From the packets in the file, without decoding them."""
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG, [cv2.CAP_PROP_FORMAT, -1])
    count = 0
    while capture.grab():
        count += 1
    capture.release()
    return count
