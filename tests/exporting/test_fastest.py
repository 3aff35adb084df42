"""A run ends with an INT8 file, if that is as good."""

import pytest
from support import command

import duskdet
from duskdet.exporting import fastest


@pytest.fixture
def fine_tuned(run, scenes, tmp_path):
    return lambda: duskdet.train(scenes, model=run, minutes=0.01, device="cpu", out=tmp_path / "run")


def test_a_run_predicts_in_int8_with_the_score_that_it_reports(fine_tuned, scenes):
    run = fine_tuned()
    assert run.load().precision == "int8" and run.metrics.runtime.endswith("int8")
    assert duskdet.evaluate(scenes, run).map50 == pytest.approx(run.metrics.map50)
    exact = duskdet.load(run, precision="float32")
    assert run.load().spec == exact.spec
    assert run.metrics.map50 > duskdet.evaluate(scenes, exact).map50 - 0.015


def test_a_run_that_int8_harms_has_no_such_file(fine_tuned, monkeypatch):
    monkeypatch.setattr(fastest, "MAX_LOSS", -1)
    run = fine_tuned()
    assert not (run.path / "model.int8.onnx").exists() and run.load().precision != "int8"


def test_an_export_replaces_the_automatic_file_but_not_another_export(fine_tuned, capsys):
    run = fine_tuned()
    arguments = "export", "--model", run.path, "--int8", "--out", run.path / "model.int8.onnx"
    assert (command(*arguments), command(*arguments)) == (0, 1)
    assert "already exists" in capsys.readouterr().err
