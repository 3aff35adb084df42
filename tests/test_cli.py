import json

import numpy as np
import pytest
from support import command, noise, put

import duskdet
from duskdet.model_files import BUNDLED


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["train", "nowhere"], 1, "nowhere: no such file or folder"),
        (["train", ".", "--model", "dusk"], 1, "did you mean dusk-"),
        (["train", ".", "--minutes", "1", "--epochs", "1"], 2, "not both"),
        (["train", "--resume", "."], 1, "is not a run"),
        (["train"], 2, "give the data"),
        (["predict", "--out", "a.jsonl"], 2, "give visible"),
        (["predict", "--visible", "a.jpg", "--out", "a.jsonl"], 1, "a.jpg: no such file"),
        (["predict", "--visible", ".", "--out", "a.doc"], 2, "must end in"),
        (["predict", "--visible", ".", "--model", "isdg-net", "--out", "a.jsonl"], 1, "preset without weights"),
        (["track", "--visible", "a.mp4", "--out", "a.jsonl"], 1, "a.mp4: no such file"),
        (["check", "."], 1, "holds no images"),
        (["check", ".", "--jsno"], 2, "--jsno"),
    ],
)
def test_errors_are_one_line_and_leave_nothing_behind(tmp_path, monkeypatch, capsys, arguments, code, cause):
    monkeypatch.chdir(tmp_path)
    assert command(*arguments) == code
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])
    assert cause in err


def test_info(capsys):
    assert command("info", "isdg-net", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["parameters"], result["gflops"]) == (4_236_056, 7.15)
    assert duskdet.info().bundled == ["aerial", "base", "hot-spots", "street", "trees"]
    assert duskdet.info("street").classes == ["person", "bicycle", "car"]


def test_bundled_files_are_small_and_credited():
    assert max(path.stat().st_size for path in BUNDLED.glob("*/*")) < 4_000_000
    assert sum(path.stat().st_size for path in BUNDLED.glob("*/*")) < 35_000_000
    assert "states no licence" in (BUNDLED / "street/README.md").read_text()
    for name in ("aerial", "base", "trees"):
        assert "CC BY 4.0" in (BUNDLED / name / "README.md").read_text()


def test_bundled_models_on_real_data(real):
    both, visible, infrared = (
        duskdet.evaluate(real / "msrs", "street", only=only).map50 for only in (None, "visible", "infrared")
    )
    assert both > max(visible, infrared, 0.6)
    assert duskdet.evaluate(real / "trees", "trees", split="test").f1 > 0.734


def test_a_protocol_sets_classes_split_and_rule(tmp_path):
    for index in range(8):
        for size in (512, 1024):
            put(tmp_path / f"data/Vehicules{size}/{index:08d}_co.png", noise(index, (size // 8,) * 2))
            put(tmp_path / f"data/Vehicules{size}/{index:08d}_ir.png", noise(index, (size // 8,) * 2, False))
            corners = " ".join(map(str, np.array([1, 3, 3, 1, 1, 1, 2, 2]) * size // 64))
            put(tmp_path / f"data/Annotations{size}/{index:08d}.txt", f"0 0 0 1 1 0 {corners}\n0 0 0 31 1 0 {corners}")
    put(tmp_path / "data/Annotations512/fold03.txt", "\n".join(f"{index:08d}" for index in range(5)))
    put(tmp_path / "data/Annotations512/fold03test.txt", "\n".join(f"{index:08d}" for index in range(5, 8)))
    assert duskdet.check(tmp_path / "data", protocol="vedai-isdg").splits["val"]["pairs"] == 2
    run = duskdet.train(
        tmp_path / "data",
        model="esm-stack",
        protocol="vedai-esm",
        fold=3,
        recipe="paper",
        image_size=64,
        epochs=1,
        out=tmp_path / "run",
    )
    assert (run.metrics.rule, run.metrics.pairs, run.metrics.objects, len(run.load().classes)) == ("v5", 3, 3, 8)
    assert json.loads((run.path / "settings.json").read_text())["zoom"] == 2
    assert (
        duskdet.evaluate(tmp_path / "data", run.path, protocol="vedai-esm", fold=3).fingerprint
        == run.metrics.fingerprint
    )


def test_a_stray_address_is_not_echoed_with_its_password(capsys):
    assert command("track", "--out", "a.jsonl", "rtsp://user:secret@127.0.0.1/a") == 2
    message = capsys.readouterr().err
    assert ("127.0.0.1" in message, "secret" in message) == (True, False)


def test_a_pattern_that_the_shell_expanded_gets_one_short_line(tmp_path, capsys):
    names = [f"{index}.jpg" for index in range(500)]
    assert command("predict", "--visible", *names, "--out", tmp_path / "a.jsonl") == 2
    said = capsys.readouterr().err
    assert "'1.jpg' and 498 more" in said
    assert "quotes" in said
    assert len(said) < 200
