"""The end-to-end file, run by ONNX Runtime alone, against duskdet's own preprocessing and suppression."""

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from support import command, detections, random_boxes, share_matched

import duskdet
from duskdet.datasets.scenes import scene
from duskdet.errors import InputError
from duskdet.exporting.end_to_end import pixels, suppression
from duskdet.exporting.end_to_end.builder import Builder
from duskdet.exporting.end_to_end.graph import end_to_end
from duskdet.models.families import preset_spec
from duskdet.ops.preprocess import prepare, resize
from duskdet.ops.suppression import suppress
from duskdet.spec import Suppression, ThermalRule
from duskdet.types import Pair


def evaluated(build, **arrays):
    """The values that `build` makes of the named inputs."""
    graph = Builder("test")
    outputs = build(*map(graph.value, arrays))
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim)
        for name, array in arrays.items()
    ]
    whole = helper.make_graph(graph.nodes, "test", inputs, [onnx.ValueInfoProto(name=value.name) for value in outputs])
    model = helper.make_model(whole, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, arrays)


def found_by(model, pair):
    session = onnxruntime.InferenceSession(model)
    return detections(*session.run(None, {"visible": pair.visible, "infrared": pair.infrared.astype(np.float32)}))


UNITS = {
    "picture": lambda heat: heat,
    "counts": lambda heat: 7000 + 11 * heat.astype(np.uint16),
    "degrees": lambda heat: np.where(np.eye(*heat.shape), np.nan, heat / 9 - 4).astype(np.float32),
    "dead": np.zeros_like,
    "unknown": lambda heat: np.full(heat.shape, np.nan, np.float32),
}


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(
    "changes",
    [
        {"pixel_scale": 0.5},
        {"pixel_scale": 1 / 3},
        {"pixel_scale": 1.5},
        {"fit": 128, "thermal": ThermalRule(keep_8bit=True)},
        {"cameras": ["infrared"]},
    ],
    ids=["half", "third", "enlarged", "paper", "one camera"],
)
def test_the_graph_prepares_images_as_duskdet_does(unit, changes):
    spec, drawn = preset_spec("dusk-n", ("a",)).replace(**changes), scene(3, (250, 187))[0]
    pair = Pair(drawn.visible, UNITS[unit](drawn.infrared))
    (canvas,) = evaluated(
        lambda *images: [pixels.canvas(*images, spec)], visible=pair.visible, infrared=pair.infrared.astype(np.float32)
    )
    assert np.abs(canvas - prepare(pair, spec).pixels).max() <= 1


@pytest.mark.parametrize("method", ["nms", "gis"])
@pytest.mark.parametrize("count", [0, 1, 80])
def test_the_graph_suppresses_as_duskdet_does(method, count):
    random, rule = np.random.default_rng(count), Suppression(method=method)
    found = detections(random_boxes(random, count, 50), random.uniform(0.3, 1, count), random.integers(2, size=count))
    xyxy, score, class_id = evaluated(
        lambda *fields: suppression.suppress(suppression.Found(*fields), rule, 0.3), **found.arrays()
    )
    expected = suppress(found, rule, 0.3)
    assert (xyxy.tolist(), class_id.tolist()) == (expected.xyxy.tolist(), expected.class_id.tolist())
    assert score == pytest.approx(expected.score, abs=1e-5)
    assert count < 80 or len(score) < count


def test_the_file_takes_any_size_and_unit(run, detector, scenes, tmp_path):
    result = duskdet.export(run, tmp_path / "alone.onnx", end_to_end=True)
    assert (result.pairs, result.export_map50) == (40, pytest.approx(result.source_map50, abs=0.01))
    assert result.source_map50 > 0.7
    assert {node.domain for node in onnx.load(result.path).graph.node} == {""}
    pair = scene(900, (420, 300))[0]
    expected = detector.predict(pair.visible, pair.infrared)
    smaller = cv2.resize(pair.infrared, (350, 250), interpolation=cv2.INTER_AREA)
    for infrared in (pair.infrared, UNITS["counts"](smaller)):
        assert share_matched(expected, found_by(result.path, Pair(pair.visible, infrared)), 0.7) > 0.8
    assert not len(found_by(result.path, Pair(0 * pair.visible[:7, :5], 0 * pair.infrared[:1, :1])))
    with pytest.raises(InputError, match="is an end-to-end export"):
        duskdet.load(result.path)


def test_a_pyramid_is_searched_inside_the_graph(run):
    detector = duskdet.load(run.path, "onnxruntime")
    detector.spec = detector.spec.replace(pyramid=2, longest=100)
    small = scene(4)[0]
    pair = Pair(resize(small.visible, (1536, 1152)), resize(small.infrared, (1536, 1152)))
    expected = detector.infer(prepare(pair, detector.spec))
    assert expected.sides.max() > 150
    whole = end_to_end(onnx.load(run.path / "model.onnx"), detector.spec)
    assert share_matched(expected, found_by(whole.SerializeToString(), pair)) > 0.9


def test_a_graph_that_prepares_images_wrongly_is_refused(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pixels, "NOISE_SPREADS", 500.0)
    assert command("export", "--model", "street", "--end-to-end", "--out", tmp_path / "a.onnx") == 1
    assert "a.onnx: refused" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())
