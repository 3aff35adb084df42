"""Decoding video as it is displayed, with all of its bits.

OpenCV decodes 8-bit video and 16-bit grey. Other deep formats need PyAV, which is optional.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from duskdet.errors import InputError, require
from duskdet.io.bands import check_size
from duskdet.tracking import addresses, mirroring
from duskdet.types import Array, Camera

OPEN_TIMEOUT_S = 15
"""Opening a stream includes the wait for its next key frame."""
READ_TIMEOUT_S = 5
_FFMPEG_QUIET = -8
_GREY_16 = b"Y1\x00\x10"
_DEVICE_GREY_16 = b"Y16 "
_BARE_STREAM_STARTS = (b"\x00\x00\x01", b"\x00\x00\x00\x01", b"\xff\xd8", b"--")
"""Start codes of H.264 and H.265, a JPEG picture, and a saved multipart HTTP stream."""


@dataclass(frozen=True, eq=False)
class Decoded:
    pixels: Array
    """(H, W, 3) RGB or (H, W) grey, of 8 or 16 bits."""
    time_s: float
    """As the source states it, which may be always 0."""


class Decoder(Protocol):
    fps: float | None
    """None if the source states no rate."""
    length: int
    """Frames, as the source states them; 0 if it does not."""

    def read(self) -> Decoded | None:
        """None for a damaged frame, and at the end."""

    def close(self) -> None: ...


def open_decoder(source: str, camera: Camera) -> Decoder:
    name = addresses.shown(source)
    capture = _open_capture(source)
    if not capture.isOpened():
        hint = "; check the address, the password and the network" if addresses.is_url(source) else ""
        raise InputError(name, f"cannot be opened as a video{hint}")
    check_size(name, int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)))
    pixel_format = _four_letters(capture, cv2.CAP_PROP_CODEC_PIXEL_FORMAT)
    grey_16 = pixel_format == _GREY_16 or _four_letters(capture, cv2.CAP_PROP_FOURCC) == _DEVICE_GREY_16
    is_file = not addresses.may_be_live(source)
    mirror = mirroring.mirror_of(Path(source)) if is_file else None
    decoder = _OpenCvDecoder(capture, name, grey_16, mirror)
    if is_file and not decoder.length and _is_bare_stream(Path(source)):
        decoder.fps = _rate_inside_stream(source)
    # Visible video of 10 to 14 bits fills its range, so its top 8 bits are the picture.
    enough_bits = 8 if camera == "infrared" else 14
    if grey_16 or (bits := _bits(pixel_format)) <= enough_bits:
        return decoder
    clockwise_deg = capture.get(cv2.CAP_PROP_ORIENTATION_META)
    decoder.close()
    require("av", "video", f"{name}: reading all {bits} bits of this video")
    return _PyAvDecoder(source, decoder.fps, decoder.length, clockwise_deg, mirror)


def quieten_opencv() -> None:
    """Its warnings are about settings that are meant, and failures that get a message of their own."""
    if "OPENCV_LOG_LEVEL" not in os.environ:
        settings: Any = cv2 if hasattr(cv2, "setLogLevel") else cv2.utils.logging  # moved in OpenCV 5
        settings.setLogLevel(2)  # errors only


def configure_ffmpeg(source: str) -> None:
    """OpenCV takes these settings only from the environment, which must not grow while other threads read it."""
    quieten_opencv()
    # Otherwise OpenCV opens one source at a time, and a camera that does not answer holds up all the others.
    os.environ.setdefault("OPENCV_FFMPEG_IS_THREAD_SAFE", "1")
    if addresses.is_url(source):
        _silence_ffmpeg()
    if source.lower().startswith("rtsp"):
        # Left alone, FFmpeg spends up to 5 s of each reconnection on measuring the frame rate.
        os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", "rtsp_flags;prefer_tcp|fpsprobesize;3")


def _silence_ffmpeg() -> None:
    """Its own messages quote URLs, with their passwords."""
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = str(_FFMPEG_QUIET)
    # OpenCV reads that only for a process's first video. Windows keeps FFmpeg in a plug-in, out of reach.
    with suppress(AttributeError, OSError):
        ctypes.CDLL(getattr(cv2, "_native", cv2).__file__).av_log_set_level(_FFMPEG_QUIET)


def _open_capture(source: str) -> cv2.VideoCapture:
    configure_ffmpeg(source)
    if addresses.is_device(source):
        return cv2.VideoCapture(int(source)) if source.isdecimal() else cv2.VideoCapture(source, cv2.CAP_V4L2)
    if not addresses.is_url(source):
        if not Path(source).is_file():
            raise InputError(addresses.shown(source), "no such file or folder")
        return cv2.VideoCapture(str(Path(source).absolute()), cv2.CAP_FFMPEG)
    options = {
        cv2.CAP_PROP_OPEN_TIMEOUT_MSEC: 1000 * OPEN_TIMEOUT_S,
        cv2.CAP_PROP_READ_TIMEOUT_MSEC: 1000 * READ_TIMEOUT_S,
        cv2.CAP_PROP_N_THREADS: 1,  # each further thread holds a frame back
    }
    # The other backends that OpenCV would try quote the URL when they fail.
    return cv2.VideoCapture(source, cv2.CAP_FFMPEG, [number for option in options.items() for number in option])


def _four_letters(capture: cv2.VideoCapture, name: int) -> bytes:
    return (int(capture.get(name)) & 0xFFFFFFFF).to_bytes(4, "little")


def _bits(pixel_format: bytes) -> int:
    """Bits per sample, from FFmpeg's tag for a pixel format. Big-endian formats have the tag reversed."""
    for tag in (pixel_format, pixel_format[::-1]):
        if tag[:2] in (b"Y1", b"Y2", b"Y3", b"Y4", b"G3", b"G4") and tag[3] <= 32:
            return tag[3]
        if tag[:3] in (b"RGB", b"BGR", b"RBA", b"BRA") and tag[3] in (48, 64):
            return 16
    return 8


def _is_bare_stream(path: Path) -> bool:
    """Whether the file has no container, and so no time stamps. OpenCV gives every such file 25 frames a second."""
    with path.open("rb") as file:
        return file.read(4).startswith(_BARE_STREAM_STARTS)


def _rate_inside_stream(source: str) -> float | None:
    """Most H.264 and H.265 encoders note their rate in the stream, where PyAV can read it."""
    if not find_spec("av"):
        return None
    import av

    unstated = 997  # FFmpeg falls back on the rate that it is given
    with av.open(str(Path(source).absolute()), options={"framerate": str(unstated)}) as container:
        rate = container.streams.video[0].codec_context.framerate
    return float(rate) if rate and rate != unstated else None


class _OpenCvDecoder:
    def __init__(self, capture: cv2.VideoCapture, name: str, grey_16: bool, mirror: mirroring.Matrix | None) -> None:
        self._capture, self._name, self._grey_16, self._mirror = capture, name, grey_16, mirror
        self._buffer: Array | None = None
        # OpenCV 4.11 alone leaves this off.
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, int(mirror is None))
        if grey_16:
            capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        rate = capture.get(cv2.CAP_PROP_FPS)
        self.fps = rate if 0 < rate < np.inf else None
        self.length = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)

    def read(self) -> Decoded | None:
        # Colour frames are copied below, so one buffer serves them all. Fresh memory costs more than the copy.
        decoded, pixels = self._capture.read(self._buffer)
        if not decoded:
            return None
        if self._grey_16 and pixels.dtype != np.uint16:
            raise InputError(self._name, "has 16 bits, of which this build of OpenCV delivers only 8")
        if pixels.ndim == 3:
            self._buffer, pixels = pixels, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
        if self._mirror:
            pixels = mirroring.as_displayed(pixels, self._mirror)
        return Decoded(pixels, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)

    def close(self) -> None:
        self._capture.release()


class _PyAvDecoder:
    def __init__(
        self, source: str, fps: float | None, length: int, clockwise_deg: float, mirror: mirroring.Matrix | None
    ) -> None:
        import av

        self.fps, self.length = fps, length
        self._quarter_turns, self._mirror = -round(clockwise_deg / 90), mirror
        location = source if addresses.is_url(source) else str(Path(source).absolute())
        try:
            self._container = av.open(location, timeout=(OPEN_TIMEOUT_S, READ_TIMEOUT_S))
        except av.FFmpegError:
            raise InputError(addresses.shown(source), "cannot be opened as a video") from None
        self._frames = self._decode()

    def _decode(self) -> Iterator[Decoded | None]:
        import av

        stream = self._container.streams.video[0]
        start_s = float((stream.start_time or 0) * (stream.time_base or 0))
        try:
            for packet in self._container.demux(stream):
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    yield None
                    continue
                for frame in frames:
                    yield Decoded(self._as_displayed(_deep_pixels(frame)), (frame.time or start_s) - start_s)
        except av.FFmpegError:
            return

    def _as_displayed(self, pixels: Array) -> Array:
        if self._mirror:
            return mirroring.as_displayed(pixels, self._mirror)
        return np.ascontiguousarray(np.rot90(pixels, self._quarter_turns))

    def read(self) -> Decoded | None:
        return next(self._frames, None)

    def close(self) -> None:
        self._container.close()


def _deep_pixels(frame: Any) -> Array:
    """16-bit RGB of a frame in colour. Of a grey one, the values as they are stored: converting would rescale them."""
    bits = frame.format.components[0].bits
    if frame.format.is_rgb or bits > 16:
        return frame.to_ndarray(format="rgb48le")
    stored = np.dtype(">u2" if frame.format.is_big_endian else "<u2")
    brightness, *colour = (
        np.frombuffer(plane, stored).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes[:3]
    )
    neutral = 1 << (bits - 1)
    if any(np.abs(plane[::8, ::8].astype(np.int32) - neutral).mean() > neutral / 32 for plane in colour):
        return frame.to_ndarray(format="rgb48le")
    return brightness.astype(np.uint16)
