import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
from safetensors.numpy import load_file
from support import COMMAND, put

import duskdet
from duskdet.model_files import metadata_of

STALL = """
import os, time
if "RANK" in os.environ:
    from duskdet.training import loop, state
    save, loop.CHECKPOINT_EVERY_S = state.State.save, 0
    state.State.save = lambda *arguments: (save(*arguments), time.sleep(600))
"""


def descendants(pid):
    children = [
        int(child) for task in Path(f"/proc/{pid}/task").iterdir() for child in (task / "children").read_text().split()
    ]
    return [pid, *(each for child in children for each in descendants(child))]


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="finds the processes through /proc")
def test_two_processes_train_resume_and_score_like_one(run, scenes, tmp_path):
    checkpoint = tmp_path / "killed/checkpoint.safetensors"
    # The first checkpoint is followed by a long wait, so the kill always comes before the end.
    put(tmp_path / "site/sitecustomize.py", STALL)
    path = os.pathsep.join([str(tmp_path / "site"), *filter(None, [os.environ.get("PYTHONPATH")])])
    process = subprocess.Popen(
        [
            *COMMAND,
            "train",
            scenes,
            "--epochs",
            "5",
            "--scratch",
            "--devices",
            "2",
            "--device",
            "cpu",
            "--out",
            checkpoint.parent,
        ],
        env=os.environ | {"PYTHONPATH": path},
    )
    while not checkpoint.exists():
        assert process.poll() is None
        time.sleep(0.02)
    for pid in descendants(process.pid):
        os.kill(pid, signal.SIGKILL)
    process.wait()
    stopped_at = json.loads(metadata_of(checkpoint)["position"])["step"]

    resumed = duskdet.train(resume=checkpoint.parent)
    unbroken = duskdet.train(scenes, epochs=5, scratch=True, devices=2, device="cpu", out=tmp_path / "unbroken")
    assert 0 < stopped_at < resumed.metrics.training["steps"]
    first, second = (load_file(each.path / "model.safetensors") for each in (resumed, unbroken))
    assert all((first[name] == second[name]).all() for name in first)
    assert unbroken.metrics.map50 == pytest.approx(run.metrics.map50, abs=0.05)
