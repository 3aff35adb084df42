import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import footage
import pytest
from support import command, lines

import duskdet
from duskdet.errors import InputError

HELD_AT_FRAME_25 = """
import time
from duskdet.tracking.outputs import Outputs
add = Outputs.add
Outputs.add = lambda self, step: add(self, step) or step.number < 25 or time.sleep(120)
"""


def start(folder, *arguments, prelude=""):
    """The command in a process of its own, with the detector of spots."""
    script = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.path.append({str(Path(footage.__file__).parent)!r})
import duskdet, footage
detector = footage.spot_detector()
duskdet.load = lambda *_, **__: detector
{prelude}
from duskdet.cli import main
main()
"""
    process = [sys.executable, "-c", script, "track", *map(str, arguments)]
    return subprocess.Popen(process, cwd=folder, stderr=subprocess.PIPE, text=True)


def frames_in(video):
    with av.open(str(video)) as opened:
        return sum(1 for _ in opened.decode())


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_run_keeps_what_it_found_and_a_second_run_is_refused(spotting_command, walk, tmp_path, capsys, stop):
    outputs = ["--out", "a.jsonl", "--events", "e.jsonl", "--draw", "a.mp4"]
    with start(tmp_path, "--visible", walk, "--line", "60,0,60,128", *outputs, prelude=HELD_AT_FRAME_25) as process:
        try:
            while not (tmp_path / "a.jsonl").exists() or (tmp_path / "a.jsonl").read_text().count("\n") < 25:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.01)
            assert command("track", "--visible", walk, "--out", tmp_path / "a.jsonl") == 1
            assert "being written by another" in capsys.readouterr().err
        finally:
            process.send_signal(stop)
        said = process.communicate()[1]
    assert len(lines(tmp_path / "a.jsonl")) == 25
    assert [event["event"] for event in lines(tmp_path / "e.jsonl")] == ["cross"]
    if stop != signal.SIGKILL:
        assert process.returncode == 130
        assert frames_in(tmp_path / "a.mp4") in (24, 25)
        assert "line 0: 1 to the left" in said


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv", "a.mov"])
def test_each_kind_of_video_is_written_whole(spotter, walk, tmp_path, name):
    duskdet.track(walk, model=spotter, draw=tmp_path / name, fps=30000 / 1001)
    assert frames_in(tmp_path / name) == 40


def limited_to(size):
    return f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))"


def test_a_full_disk_leaves_whole_lines_and_an_error(walk, tmp_path):
    process = start(tmp_path, "--visible", walk, "--out", "a.jsonl", prelude=limited_to(3000))
    assert "error: a.jsonl: File too large" in process.communicate()[1]
    assert process.returncode == 1
    assert 15 < len(lines(tmp_path / "a.jsonl")) < 40


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_a_video_that_cannot_be_finished_is_an_error_and_the_tracks_are_whole(walk, tmp_path, name):
    process = start(tmp_path, "--visible", walk, "--out", "a.jsonl", "--draw", name, prelude=limited_to(12_000))
    assert f"error: {name}: could not be written whole" in process.communicate()[1]
    assert process.returncode == 1
    assert len(lines(tmp_path / "a.jsonl")) == 40
    assert not (tmp_path / name).exists() or frames_in(tmp_path / name)


def test_a_video_ends_while_there_is_room_to_finish_it(spotter, walk, tmp_path, monkeypatch):
    usage, free = shutil.disk_usage(tmp_path), iter([10**9] * 12)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=next(free, 500_000)))
    with pytest.raises(InputError, match=r"a\.mp4: the disk is full; the video ends after 12 frames"):
        duskdet.track(walk, model=spotter, out=tmp_path / "a.jsonl", draw=tmp_path / "a.mp4")
    assert (frames_in(tmp_path / "a.mp4"), len(lines(tmp_path / "a.jsonl"))) == (12, 40)
