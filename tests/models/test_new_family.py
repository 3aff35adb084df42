import ast
import runpy
from pathlib import Path

import pytest

import duskdet
from duskdet.errors import InputError
from duskdet.models import families

ToyFamily = runpy.run_path(str(Path(__file__).with_name("toy_family.py")))["ToyFamily"]


def test_a_new_family_takes_one_file_and_one_line(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(families, "FAMILIES", (*families.FAMILIES, ToyFamily()))  # The one line.

    assert "toy-n" in duskdet.info().presets
    assert duskdet.info("toy-n").architecture == {"family": "toy", "width": 32}
    run = duskdet.train(scenes, model="toy-n", epochs=3, out=tmp_path / "run")
    assert run.metrics.map50 > 0.5
    assert duskdet.export(run, tmp_path / "toy.onnx").export_map50 > 0.5

    monkeypatch.undo()
    assert duskdet.evaluate(scenes, tmp_path / "toy.onnx").map50 == pytest.approx(run.metrics.map50, abs=0.02)
    with pytest.raises(InputError, match="family 'toy' is unknown"):
        duskdet.load(run.path / "model.safetensors")


def test_nothing_outside_a_family_asks_for_it_by_name():
    names = {family.name for family in families.FAMILIES}
    source = Path(duskdet.__file__).parent
    for path in source.rglob("*.py"):
        if path.parent.name not in names:
            texts = {node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)}
            assert not names & texts, path
