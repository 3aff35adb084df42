"""Claiming outputs, and writing them whole or not at all."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from duskdet.errors import InputError
from duskdet.io import files

HOLD = """
import sys, pathlib
from duskdet.io import files
with files.claim(pathlib.Path(sys.argv[1])) as out, files.atomic(out) as temporary:
    temporary.write_text("half")
    print(flush=True)
    input()
"""


def test_a_claim_refuses_others_and_ends_with_its_process(tmp_path):
    out = tmp_path / "run"
    with subprocess.Popen([sys.executable, "-c", HOLD, out], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="run: is being written by another"), files.claim(tmp_path / "x/../run"):
            pass
        with files.claim_numbered(out) as second, files.claim_numbered(out) as third:
            assert (second.name, third.name) == ("run-2", "run-3")
        holder.kill()
    with files.claim(out):
        files.write(out, "whole")
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_claim_leaves_nothing_behind_and_refuses_what_exists(tmp_path):
    with files.claim(tmp_path / "new/folders/a.csv"):
        pass
    assert not list(tmp_path.iterdir())
    assert [files.numbered(tmp_path / "run").name for _ in range(2)] == ["run", "run-2"]
    files.write(tmp_path / "run/a.txt", "mine")
    with pytest.raises(InputError, match="already exists"), files.claim(tmp_path / "run"):
        pass
    with files.claim(tmp_path / "run", new=False):
        assert (tmp_path / "run/a.txt").read_text() == "mine"


def test_a_failed_write_names_the_users_file(tmp_path):
    with pytest.raises(OSError, match="No space") as failure, files.atomic(tmp_path / "a.csv"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert failure.value.filename == str(tmp_path / "a.csv")
    with pytest.raises(FileNotFoundError) as failure, files.atomic(tmp_path / "labels") as temporary:
        (temporary / "day/1.txt").write_text("")
    assert failure.value.filename == str(tmp_path / "labels/day/1.txt")
    assert not list(tmp_path.iterdir())


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = tmp_path.stat()
    with files.claim(Path()), files.atomic(Path()) as temporary:
        files.write(temporary / "day/1.txt", "0")
    assert os.path.samestat(before, tmp_path.stat())
    assert [path.relative_to(tmp_path).as_posix() for path in sorted(tmp_path.rglob("*"))] == ["day", "day/1.txt"]
