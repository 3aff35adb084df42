import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from support import pretend_a_gpu

import duskdet
from duskdet.inference import runtimes
from duskdet.inference.batching import Batching
from duskdet.model_files import BUNDLED


def test_calls_side_by_side_are_joined_and_each_gets_its_own_answer():
    network, sizes, busy = duskdet.load("street", "onnxruntime", "float32").engine.start(False), [], threading.Lock()

    def slow(images):
        assert busy.acquire(blocking=False), "two batches ran at once"
        sizes.append(len(images))
        time.sleep(0.02)
        busy.release()
        return network(images)

    random = np.random.default_rng(0)
    calls = [random.integers(0, 255, (1, 64, 64 + 32 * (index % 2), 4), np.uint8) for index in range(40)]
    with ThreadPoolExecutor(16) as pool:
        answers = list(pool.map(Batching(slow), calls))
    assert sum(sizes) == 40 and max(sizes) >= 4 and set(sizes) <= {1, 2, 4, 8, 16}
    for images, (boxes, _) in zip(calls, answers, strict=True):
        assert boxes == pytest.approx(network(images)[0], abs=0.01)


def test_a_failed_batch_fails_its_calls_and_no_later_one():
    def picky(images):
        if images.any():
            raise MemoryError
        return images[..., 0], images[..., 1]

    backend, blank = Batching(picky), np.zeros((1, 32, 32, 4), np.uint8)
    with pytest.raises(MemoryError):
        backend(blank + 1)
    assert backend(blank)[0].shape == (1, 32, 32)


@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_gpu_is_served_by_onnx_runtime_if_that_can(monkeypatch):
    onnxruntime = runtimes.import_onnxruntime()
    monkeypatch.setattr(runtimes, "_has_nvidia_driver", lambda: True)
    monkeypatch.setattr(runtimes, "_torch_has_cuda", lambda: pytest.fail("torch was asked"))
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    session = onnxruntime.InferenceSession
    asked = []
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *given: asked.append(given[2]) or session(*given[:2], given[2][1:])
    )
    detector = duskdet.load("street")
    assert (detector.runtime, detector.precision, asked[0][0]) == ("onnxruntime", "float32", "CUDAExecutionProvider")


@pytest.mark.parametrize(("loses_in_bfloat16", "precision"), [(False, "bfloat16"), (True, "float32")])
def test_torch_halves_the_precision_on_a_gpu_unless_that_was_found_to_cost(
    monkeypatch, tmp_path, loses_in_bfloat16, precision
):
    folder = shutil.copytree(BUNDLED / "street", tmp_path / "model")
    if loses_in_bfloat16:
        graph = onnx.load(folder / "model.onnx")
        graph.metadata_props.add(key=runtimes.FLOAT32_KEY, value="1")
        onnx.save(graph, folder / "model.onnx")
    pretend_a_gpu(monkeypatch)
    monkeypatch.setattr("duskdet.models.devices.pick_device", lambda _: "cuda")
    monkeypatch.setattr("duskdet.models.devices.has_bfloat16", lambda _: True)
    monkeypatch.setattr("duskdet.models.deployed.TorchBackend", lambda *_: None)
    assert duskdet.load(folder).precision == precision
    assert duskdet.load(folder, "torch").precision == "float32"
