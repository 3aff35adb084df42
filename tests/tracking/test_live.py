import json
import queue
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, islice, pairwise, repeat

import cv2
import footage
import numpy as np
import pytest
from support import COMMAND, command, lines

import duskdet
from duskdet.errors import InputError
from duskdet.tracking import addresses, live
from duskdet.tracking.decoding import Decoded


@pytest.mark.parametrize(
    ("source", "shown"),
    [
        ("rtsp://admin:secret@cam:554/ch1", "rtsp://***@cam:554/ch1"),
        ("rtsp://admin:se@cr/et#?@cam/ch1", "rtsp://***@cam/ch1"),
        ("rtsp://admin:a secret@cam/ch1", "rtsp://***@cam/ch1"),
        ("rtsp:/admin:secret@cam/ch1", "rtsp:/***@cam/ch1"),
        ("http://cam/video.cgi?user=admin&pwd=secret", "http://cam/video.cgi?user=***"),
        ("rtsp://cam/user=admin_password=secret_channel=1", "rtsp://cam/user=***"),
        ("srt://cam:9000?passphrase=se@cret", "srt://***"),
        ("rtsp://admin:secr", "rtsp://admin:***"),
        ("rtsp://cam:554", "rtsp://cam:554"),
        ("rtsp://cam/ch1", "rtsp://cam/ch1"),
        ("clips/day@2x=new.mp4", "clips/day@2x=new.mp4"),
    ],
)
def test_a_source_is_named_without_its_password(source, shown):
    assert addresses.shown(source) == shown
    assert addresses.without_passwords(f"Unused: {source}") == f"Unused: {shown}"


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://user:{footage.PASSWORD}@127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class WebCamera(BaseHTTPRequestHandler):
    """Motion JPEG at 20 frames a second. It hangs up after 15 frames, and has nothing but /live."""

    def do_GET(self):
        if not self.path.startswith("/live"):
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        background = footage.ground((160, 128))
        for frame in range(15):
            jpeg = cv2.imencode(".jpg", footage.spots(background, [(20 + 3 * frame, 60)])[..., ::-1])[1].tobytes()
            try:
                self.wfile.write(
                    b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
                )
            except ConnectionError:
                break
            time.sleep(0.05)
        return None

    def log_message(self, *_):
        pass


def test_a_camera_that_hangs_up_is_called_again(spotter, caplog):
    with serving(WebCamera) as address:
        stream = duskdet.track_stream(f"{address}/live", model=spotter, seconds=60)
        times_s = [pair.time_s for pair, _ in islice(stream, 20)]
        stream.close()
    assert len(times_s) == 20
    assert times_s == sorted(times_s)
    assert "/live: the connection was lost; reconnecting" in caplog.text


def test_a_camera_that_never_answers_is_an_error_once_the_other_has_served(spotting_command, tmp_path, capfd):
    with serving(WebCamera) as address:
        sources = ["--visible", f"{address}/live", "--infrared", f"{address}/typo"]
        assert command("track", *sources, "--seconds", "1.5", "--out", tmp_path / "a.jsonl") == 1
    said = capfd.readouterr().err
    assert "/typo: cannot be opened" in said.splitlines()[-1]
    assert any(row["detections"] for row in lines(tmp_path / "a.jsonl"))
    assert footage.PASSWORD not in said


def test_cameras_that_cannot_be_registered_in_mid_run_leave_the_visible_one_working(spotter, tmp_path, monkeypatch):
    def fail_after_three(pairs, *_):
        yield from islice(pairs, 3)
        raise InputError("camera", "cannot be registered")

    monkeypatch.setattr("duskdet.tracking.sources.resolve_stream", fail_after_three)
    with serving(WebCamera) as address:
        stream = duskdet.track_stream(
            f"{address}/live/v", f"{address}/live/i", model=spotter, seconds=60, palette="brightness"
        )
        pairs = [pair for pair, _ in islice(stream, 8)]
        stream.close()
    assert pairs[-1].visible.any()
    assert pairs[-1].infrared is None


def test_the_url_of_a_file_is_read_whole_and_once(spotter, walk):
    with serving(partial(SimpleHTTPRequestHandler, directory=walk.parent)) as address:
        assert len(list(duskdet.track_stream(f"{address}/walk.avi", model=spotter))) == 40


@pytest.mark.parametrize(
    "arguments",
    [
        ["--visible", "rtsp://{}/a"],
        ["--visible", "http://{}/a%d.jpg"],
        ["--visible", "rtps://{}/a"],
        ["--visible", "{}/a"],
        ["--visible", "rtsp://{}/a", "--infrared", "rtsp://{}/a"],
    ],
)
def test_no_failure_shows_the_password(spotting_command, tmp_path, capfd, arguments):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        host = f"admin:{footage.PASSWORD}@127.0.0.1:{deaf.getsockname()[1]}"
        assert command("track", *(argument.format(host) for argument in arguments), "--out", tmp_path / "a.jsonl")
    said = "".join(capfd.readouterr())
    assert "127.0.0.1" in said
    assert footage.PASSWORD not in said
    assert not list(tmp_path.iterdir())


class Scripted:
    """A decoder that delivers what it is handed."""

    fps, length = 10, 0

    def __init__(self):
        self.frames = queue.Queue()

    def read(self):
        return self.frames.get()

    def close(self):
        pass


def test_frames_that_wait_too_long_are_dropped_and_counted(monkeypatch):
    now_s, decoder, arrived = [100.0], Scripted(), threading.Condition()
    monkeypatch.setattr(live, "time", type("Clock", (), {"monotonic": lambda: now_s[0]}))
    feed = live.LiveFeed("camera", lambda: decoder, lambda pixels: pixels, arrived)
    cameras = live.LiveCameras({"visible": feed}, arrived)
    for index in range(20):
        with arrived:
            now_s[0] = 100 + index / 8
            decoder.frames.put(Decoded(np.full((2, 2, 3), index, np.uint8), index / 8))
            assert arrived.wait(30)
    assert (next(cameras.pairs()).visible[0, 0, 0], cameras.dropped) == (15, 15)
    cameras.close()
    decoder.frames.put(None)


def test_a_frame_that_a_timeout_shakes_loose_is_not_taken_for_the_cameras_return(monkeypatch):
    now_s, connections, delays_s = [100.0], threading.Semaphore(0), chain([0], repeat(5))
    monkeypatch.setattr(live, "time", type("Clock", (), {"monotonic": lambda: now_s[0]}))

    class Stalling(Scripted):
        def __init__(self):
            connections.release()

        def read(self):
            now_s[0] += next(delays_s)
            return Decoded(np.zeros((2, 2, 3), np.uint8), now_s[0])

    feed = live.LiveFeed("camera", Stalling, lambda pixels: pixels, threading.Condition())
    assert connections.acquire(timeout=30) and connections.acquire(timeout=30)
    feed.close()
    feed.join(30)
    assert feed.newest_s == 100


def test_attempts_to_reconnect_back_off(monkeypatch):
    def refuse():
        moments.put(time.monotonic())
        raise InputError("camera", "cannot be opened")

    monkeypatch.setattr(live, "FIRST_RETRY_S", 0.02)
    moments = queue.Queue()
    feed = live.LiveFeed("camera", refuse, lambda pixels: pixels, threading.Condition())
    pauses = [later - earlier for earlier, later in pairwise([moments.get(timeout=30) for _ in range(5)])]
    feed.close()
    assert all(pause >= 0.99 * 0.02 * 2**attempt for attempt, pause in enumerate(pauses))


@pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs the MediaMTX server on the PATH")
def test_rtsp_streams_that_are_cut_for_10_s_resume(tmp_path):
    """The visible camera goes first, and the infrared one carries on alone until it is cut as well."""
    pairs = list(footage.street([[(40 + 4 * frame, 90)] for frame in range(15)], (160, 128)))
    visible = footage.put_camera_clip(tmp_path / "v.mp4", [pair.visible for pair in pairs], 15)
    infrared = footage.put_camera_clip(tmp_path / "i.mp4", [pair.infrared[::2, ::2] for pair in pairs], 15)
    tracks, events = tmp_path / "a.jsonl", tmp_path / "e.jsonl"

    def written(path):
        whole = path.read_text().rpartition("\n")[0] if path.exists() else ""
        return [json.loads(line) for line in whole.splitlines()]

    def wait_for(path, count):
        deadline = time.monotonic() + 90
        while len(written(path)) < count:
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.05)

    with footage.rtsp_server(tmp_path) as server:
        cameras = [footage.Camera(clip, f"{server}/{clip.stem}", time.monotonic()) for clip in (visible, infrared)]
        flags = ["--visible", f"{server}/v", "--infrared", f"{server}/i", "--rig", "aligned"]
        process = subprocess.Popen(
            [*COMMAND, "track", *flags, "--out", tracks, "--events", events], stderr=subprocess.PIPE, text=True
        )
        try:
            wait_for(tracks, 5)
            cameras[0].cut()
            cut_s = time.monotonic()
            wait_for(events, 1)
            wait_for(tracks, len(written(tracks)) + 15)
            cameras[1].cut()
            wait_for(events, 2)
            time.sleep(max(cut_s + 10 - time.monotonic(), 0))
            for camera in cameras:
                camera.start()
            wait_for(events, 4)
            wait_for(tracks, len(written(tracks)) + 5)
        finally:
            process.terminate()
            said = process.communicate()[1]
            for camera in cameras:
                camera.cut()
    assert process.returncode == 0
    gaps = [event for event in lines(events) if event["event"] == "gap_end"]
    assert {gap["camera"] for gap in gaps} == {"visible", "infrared"}
    assert max(gap["gap_s"] for gap in gaps) >= 9.5
    assert "the visible stream is back, after a gap of" in said
    assert {(row["width"], row["height"]) for row in lines(tracks)} == {(160, 128)}
    assert footage.PASSWORD not in said + tracks.read_text() + events.read_text()
