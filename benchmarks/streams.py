"""Live rigs over RTSP: dropped frames, lateness of events, CPU time and memory. Needs `mediamtx` on the PATH.

A person walks to and fro over a line and through a zone. All rigs read the same two H.264 streams, so their frames
come at the same moment, which is the hardest case. The server and the publishers share the machine with duskdet.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import cv2
import numpy as np
from common import DATA, DUSKDET, HERE, fresh

import duskdet
from duskdet.cameras.pairs import as_pair
from duskdet.types import CAMERAS

sys.path.insert(0, str(HERE.parent / "tests"))
import footage

LOOP_S = 6
CUT_S = 10
PICTURE, WALKER_BOX = "00591D", (427, 203, 461, 292)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rigs", type=int, default=8)
parser.add_argument("--size", type=int, nargs=2, default=(640, 480))
parser.add_argument("--fps", type=int, default=15)
parser.add_argument("--seconds", type=float, default=45)
parser.add_argument("--cut-every", type=float, help=f"seconds between cuts of {CUT_S} s: of each camera, then of both")
parser.add_argument("--runtime", default="auto")
args = parser.parse_args()
width, height = args.size
work = fresh(f"streams-{args.rigs}")
work.mkdir()


def make_clips():
    """A real street, over which a cut-out of a real person walks, with a sensor's noise."""
    scene = as_pair(*(DATA / f"msrs/{camera}/val/{PICTURE}.jpg" for camera in CAMERAS))
    left, top, right, bottom = WALKER_BOX
    phases = (np.arange(LOOP_S * args.fps) + 0.5) / (LOOP_S * args.fps)
    lefts = np.rint(width * (0.5 + 0.2 * np.cos(2 * np.pi * phases)) - (right - left) / 2).astype(int)
    random, clips = np.random.default_rng(0), []
    for camera in CAMERAS:
        frames = []
        for x in lefts:
            frame = cv2.resize(getattr(scene, camera), args.size, interpolation=cv2.INTER_AREA)
            frame[height * 3 // 5 :][: bottom - top, x : x + right - left] = getattr(scene, camera)[
                top:bottom, left:right
            ]
            frames.append(cv2.add(frame, random.integers(0, 6, frame.shape, np.uint8)))
        bitrate = str(round(width * height * args.fps / 3))
        clips.append(footage.put_camera_clip(work / f"{camera}.mp4", frames, args.fps, bitrate))
    return clips


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory(process):
    """Resident memory also holds the libraries' files, which a busy system takes back. That could hide a leak."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    resident, anonymous, swapped = (int(status[key].split()[0]) / 1024 for key in ("VmRSS", "RssAnon", "VmSwap"))
    return f"{resident:.1f} MB resident, {anonymous + swapped:.1f} MB allocated"


def cut_in_turns(cameras, done):
    turn = 0
    while not done.wait(args.cut_every - CUT_S):
        chosen = [cameras[:1], cameras[1:], cameras][turn % 3]
        for camera in chosen:
            camera.cut()
        done.wait(CUT_S)
        for camera in chosen:
            camera.start()
        turn += 1


def frames_written():
    with (work / "tracks.jsonl").open() as tracks:
        return sum(1 for _ in tracks)


clips = make_clips()
outlines = {
    "lines": [[width / 2, 0, width / 2, height]],
    "zones": [[0.6 * width, 0, width, 0, width, height, 0.6 * width, height]],
}
# The moments within the clip of the frames that show each crossing.
offline = duskdet.track_events(*clips, model=duskdet.load(runtime=args.runtime), **outlines)
due_s = np.array([event["time_s"] for event in offline if event["event"] == "cross"])
assert len(due_s) == 2, f"the model found {len(due_s)} of the clip's 2 crossings"

with footage.rtsp_server(work) as server:
    origin_s = time.monotonic()
    urls = {"visible": f"{server}/visible", "infrared": f"{server}/infrared"}
    cameras = [footage.Camera(clip, url, origin_s) for clip, url in zip(clips, urls.values(), strict=True)]
    rigs = {f"rig{index}": urls | outlines for index in range(args.rigs)}
    (work / "rigs.yaml").write_text(json.dumps({"rigs": rigs}))
    flags = ["--rigs", work / "rigs.yaml", "--out", work / "tracks.jsonl", "--events", "-", "--runtime", args.runtime]
    with (work / "messages.txt").open("w") as messages:
        process = subprocess.Popen([*DUSKDET, "track", *map(str, flags)], stdout=subprocess.PIPE, stderr=messages)
    events = []
    reader = threading.Thread(
        target=lambda: events.extend((time.monotonic(), json.loads(line)) for line in process.stdout)
    )
    reader.start()
    done = threading.Event()
    cutter = threading.Thread(target=cut_in_turns, args=(cameras, done))
    try:
        while not ((work / "tracks.jsonl").exists() and frames_written()):
            assert process.poll() is None, (work / "messages.txt").read_text()
            time.sleep(0.1)
        start_s, first_frames, first_cpu_s = time.monotonic(), frames_written(), cpu_seconds(process)
        print(f"tracking began {start_s - origin_s:.1f} s after the streams", flush=True)
        if args.cut_every:
            cutter.start()
        for tenth in range(1, 11):
            time.sleep(max(start_s + args.seconds * tenth / 10 - time.monotonic(), 0))
            print(f"{time.monotonic() - start_s:6.0f} s: {memory(process)}, {len(events)} events", flush=True)
        frames, cpu_s = frames_written() - first_frames, cpu_seconds(process) - first_cpu_s
    finally:
        done.set()
        process.send_signal(signal.SIGTERM)
        process.wait()
        if cutter.is_alive():
            cutter.join()
        for camera in cameras:
            camera.cut()
    reader.join()

said = (work / "messages.txt").read_text()
dropped = next((line.split()[2] for line in said.splitlines() if line.startswith("warning: dropped")), 0)
read_s = np.array([moment for moment, event in events if event["event"] == "cross"]) - origin_s
# From the moment at which the camera sent the frame. A detection may be a frame earlier than it was offline.
late_ms = 1000 * (((read_s[:, None] - due_s + 1 / args.fps) % LOOP_S).min(1) - 1 / args.fps)
gaps_s = [event["gap_s"] for _, event in events if event["event"] == "gap_end"]
print(f"{args.rigs} rigs of {width}x{height} at {args.fps} frames a second; exit code {process.returncode}")
print(f"{frames} frames of {args.rigs * args.fps * args.seconds:.0f}; {dropped} dropped")
print(f"{1000 * cpu_s / frames:.1f} ms of CPU time a pair, {cpu_s / args.seconds:.0%} of a core")
print(f"{len(late_ms)} crossings of about {args.rigs * args.seconds * len(due_s) / LOOP_S:.0f}")
print(
    "late by {:.0f} ms (median), {:.0f} (99th percentile), {:.0f} (most)".format(*np.percentile(late_ms, [50, 99, 100]))
)
if gaps_s:
    print(f"{len(gaps_s)} gaps of {min(gaps_s):.1f} to {max(gaps_s):.1f} s")
assert footage.PASSWORD not in said
