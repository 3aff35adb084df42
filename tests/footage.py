"""Generated video with known paths, a detector that needs no training, and an RTSP server on this machine alone."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from itertools import count

import av
import cv2
import numpy as np

import duskdet
from duskdet.datasets import scenes
from duskdet.ops import boxes
from duskdet.types import Pair

USER, PASSWORD = "viewer", "Sw0rdfish"


def street(paths, size=(384, 288), half_sides=(9, 24)):
    """Pairs of a drawn street. `paths` holds the centres of each frame's people, or None for one who is hidden."""
    width, height = size
    empty = scenes.Painter(np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint8))
    scenes.street(empty, np.random.default_rng(1), width, height, 0.3 * height)
    for frame, centres in enumerate(paths):
        paint = scenes.Painter(empty.colours.copy(), empty.heat.copy())
        for index, centre in enumerate(centres):
            if centre is not None:
                box = boxes.around(np.array(centre, np.float32), np.array(half_sides))
                scenes.person(paint, np.random.default_rng(index), box, True)
        grain = np.random.default_rng(frame).integers(0, 8, (height, width), np.uint8)
        yield Pair(cv2.add(paint.colours, np.dstack([grain] * 3)), cv2.GaussianBlur(paint.heat, (0, 0), 0.9) + grain)


def ground(size, seed=0):
    """Grey texture at several scales, too dark for `spot_detector`."""
    random = np.random.default_rng(seed)
    layers = [random.uniform(0, 40, (size[1] // cell + 2, size[0] // cell + 2)) for cell in (6, 16, 48)]
    return (20 + sum(cv2.resize(layer, size, interpolation=cv2.INTER_LINEAR) for layer in layers)).astype(np.uint8)


def spots(background, centres, half_sides=(6, 10), cars=()):
    """A visible frame with a red person at each centre, or a blue car where the index is in `cars`."""
    frame = np.dstack([background] * 3)
    for index, centre in enumerate(centres):
        if centre is not None:
            left, top, right, bottom = np.rint(boxes.around(np.array(centre), np.array(half_sides))).astype(int)
            colour = (0, 0, 255) if index in cars else (255, 0, 0)
            frame[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)] = colour
    return frame


def spot_detector():
    """`street`, with a network that finds what `spots` draws. Spots that touch are found as one, as networks do."""
    bundled = duskdet.load("street", "onnxruntime")
    classes = bundled.spec.classes

    def backend(images):
        found = []
        for channel, name in ((0, "person"), (2, "car")):
            mask = cv2.subtract(images[0, ..., channel], images[0, ..., 1]) > 120
            for left, top, width, height, area in cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]:
                if area >= 12:
                    found.append([left, top, left + width, top + height, *(0.9 * (np.array(classes) == name))])
        table = np.array(found, np.float32).reshape(1, -1, 4 + len(classes))
        return table[..., :4], table[..., 4:]

    spec = bundled.spec.replace(pixel_scale=1, fixed_scale=True, min_score=0.4)
    return duskdet.Detector(replace(bundled.engine, spec=spec, start=lambda _: backend))


def put_video(path, frames, fps=25, codec="mjpeg", pixel_format=None, rotation=0, mirror=False, **options):
    """From RGB, grey or 16-bit grey arrays, or from PyAV's frames."""
    pixel_format = pixel_format or {"mjpeg": "yuvj420p"}.get(codec, "yuv420p")
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=fps, options={"qmin": "2", "qmax": "3", **options})
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.thread_count = pixel_format, 1
        if rotation or mirror:
            stream.set_display_rotation(rotation, hflip=mirror)
        for index, frame in enumerate(frames):
            if isinstance(frame, np.ndarray):
                grey = "gray16le" if frame.dtype == np.uint16 else "gray"
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), "rgb24" if frame.ndim == 3 else grey)
            if index == 0:
                encoder.width, encoder.height = frame.width, frame.height
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def put_camera_clip(path, frames, fps, bitrate="1500k"):
    """H.264 as network cameras send it: no B-frames, and a key frame each second."""
    options = {"preset": "veryfast", "tune": "zerolatency", "g": str(fps), "b": bitrate, "qmax": "51"}
    return put_video(path, frames, fps, "libx264", **options)


@contextmanager
def rtsp_server(folder):
    """MediaMTX, with no listener but RTSP over TCP on 127.0.0.1. Yields its address, with the password."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    others = ("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt")
    user = {"user": USER, "pass": PASSWORD, "permissions": [{"action": "publish"}, {"action": "read"}]}
    configuration = dict.fromkeys(others, False) | {
        "logLevel": "error",
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "rtspEncryption": "no",
        "authInternalUsers": [user],
        "paths": {"all_others": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(configuration))
    server = subprocess.Popen(["mediamtx", "mediamtx.yml"], cwd=folder, stdout=subprocess.DEVNULL)
    try:
        while True:
            assert server.poll() is None, "MediaMTX did not start"
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.02)
        yield f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()


class Camera:
    """Publishes a clip over and over, in real time. Frame `i` is due at `origin_s + i / fps`, also after a cut."""

    def __init__(self, clip, url, origin_s):
        self._clip, self._url, self._origin_s = clip, url, origin_s
        self.start()

    def start(self):
        self._cut, publishing = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._publish, args=(publishing,), daemon=True)
        self._thread.start()
        assert publishing.wait(30), "the server did not take the stream"

    def cut(self):
        self._cut.set()
        self._thread.join()

    def _publish(self, publishing):
        with av.open(str(self._clip)) as clip, av.open(self._url, "w", "rtsp", {"rtsp_transport": "tcp"}) as output:
            fps = round(float(clip.streams.video[0].average_rate))
            stream = output.add_stream_from_template(clip.streams.video[0])
            packets = [(bytes(packet), packet.is_keyframe) for packet in clip.demux() if packet.size]
            first = int((time.monotonic() - self._origin_s) * fps)
            for index in count(first):
                if self._cut.wait(self._origin_s + index / fps - time.monotonic()):
                    return
                content, is_keyframe = packets[index % len(packets)]
                packet = av.Packet(content)
                packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, fps), is_keyframe
                packet.pts = packet.dts = index - first
                output.mux_one(packet)
                publishing.set()
