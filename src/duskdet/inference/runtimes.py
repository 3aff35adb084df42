"""ONNX Runtime and OpenVINO as backends, and the choice among them and torch."""

import hashlib
import os
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, get_args

from duskdet.errors import DuskdetError, InputError, UsageError, require
from duskdet.inference import compiled_cache
from duskdet.inference.batching import Batching
from duskdet.machine import bfloat16_allowed, cores, cpu_features, workers
from duskdet.model_files import ModelFiles, spec_from, spec_of_weights
from duskdet.settings import Device, Precision, Runtime
from duskdet.spec import SPEC_KEY, ModelSpec
from duskdet.types import Array, Backend

INT8_KEY = "duskdet_int8"
"""Present in the metadata of a quantised export."""
AUTOMATIC_KEY = "duskdet_automatic"
"""Present in the metadata of the quantised graph that a run ends with. An export may replace that."""
END_TO_END_KEY = "duskdet_end_to_end"
"""Present in the metadata of an export that holds its own preprocessing."""
FLOAT32_KEY = "duskdet_float32"
"""Present in the metadata of a graph that was found to lose accuracy in bfloat16."""
_CPU_PROVIDER, _CUDA_PROVIDER = "CPUExecutionProvider", "CUDAExecutionProvider"
_MAX_STATIC_SHAPES = 6
_FIRST_CALL = threading.Lock()


@dataclass(frozen=True)
class Engine:
    spec: ModelSpec
    runtime: str
    precision: str
    file: Path
    start: Callable[[bool], Backend]
    """Makes the backend: tuned for many calls side by side if given True, else for one call at a time."""
    name: str = ""
    """What the user called the model."""
    model: ModelFiles | None = None
    requested: tuple[Runtime, Precision] = ("auto", "auto")
    """Before `auto` was resolved for this machine."""


def open_engine(
    model: ModelFiles,
    runtime: Runtime = "auto",
    precision: Precision = "auto",
    threads: int | None = None,
    device: Device = "auto",
) -> Engine:
    """By default the fastest that is installed: CUDA, else OpenVINO, else ONNX Runtime; in INT8 if that was checked."""
    check_choices(runtime, precision, device)
    requested = runtime, precision
    if runtime == "auto":
        runtime, on_gpu = _fastest_runtime(model, precision, device)
        if precision == "auto" and model.int8 and runtime != "torch" and not on_gpu:
            precision = "int8"
    graph = model.int8 if precision == "int8" and model.int8 else model.graph
    if runtime == "torch":
        engine = _torch(model, precision, device, fastest=requested == ("auto", "auto"))
    elif graph is None or (runtime == "onnxruntime" and graph.suffix == ".xml"):
        raise InputError(model.name, f"{runtime} needs an ONNX file: give the run folder, or run `duskdet export`")
    elif runtime == "onnxruntime":
        engine = _onnxruntime(graph, threads or cores(), device)
    elif device == "cuda":
        raise UsageError("OpenVINO does not run on CUDA; choose torch or onnxruntime")
    else:
        # A runtime that the user names runs in float32, unless they name the precision too.
        wanted = "float32" if requested == ("openvino", "auto") else precision
        engine = _openvino(graph, wanted, threads or cores(), cached=model.folder is not None)
    if precision not in ("auto", engine.precision):
        raise InputError(model.name, f"cannot run in {precision} on {runtime} here; it runs in {engine.precision}")

    def start(concurrent: bool) -> Backend:
        return _first_call_alone(engine.start(concurrent))

    return replace(engine, name=model.name, start=start, model=model, requested=requested)


def check_choices(runtime: Runtime, precision: Precision, device: Device) -> None:
    for name, value, choices in (
        ("runtime", runtime, Runtime),
        ("precision", precision, Precision),
        ("device", device, Device),
    ):
        if value not in get_args(choices):
            raise UsageError(f"there is no {name} '{value}'; choose from {', '.join(get_args(choices))}")


def _fastest_runtime(model: ModelFiles, precision: Precision, device: Device) -> tuple[Runtime, bool]:
    """And whether it will run on a GPU."""
    if model.graph is None:
        return "torch", False
    if model.graph.suffix == ".xml":
        return "openvino", False
    if device == "cuda" or (device == "auto" and precision != "int8" and _has_nvidia_driver()):
        if precision != "bfloat16" and _CUDA_PROVIDER in import_onnxruntime().get_available_providers():
            return "onnxruntime", True
        if _torch_can_build(model) and (device == "cuda" or _torch_has_cuda()):
            return "torch", True
    if device == "cuda":
        return "onnxruntime", True
    return "openvino" if find_spec("openvino") else "onnxruntime", False


def _torch_can_build(model: ModelFiles) -> bool:
    return bool(model.weights and find_spec("torch") and not spec_of_weights(model.weights).architecture.user_code)


def _first_call_alone(backend: Backend) -> Backend:
    """OpenVINO's bindings deadlock if two threads make a process's first inference at the same moment."""
    started = False

    def call(images: Array) -> tuple[Array, Array]:
        nonlocal started
        if not started:
            with _FIRST_CALL:
                if not started:
                    outputs, started = backend(images), True
                    return outputs
        return backend(images)

    return call


def _has_nvidia_driver() -> bool:
    """Asked first, as importing torch takes longer than most predictions."""
    on_windows = Path(os.environ.get("SYSTEMROOT", "/"), "System32/nvcuda.dll")
    return Path("/proc/driver/nvidia/version").exists() or on_windows.exists()


def _torch_has_cuda() -> bool:
    from duskdet.models.devices import pick_device

    return pick_device() == "cuda"


def _torch(model: ModelFiles, precision: Precision, device: Device, fastest: bool) -> Engine:
    """`fastest` allows bfloat16 on a GPU, unless the model's graph says that this costs accuracy."""
    if model.weights is None:
        raise InputError(model.name, "is an export, which torch cannot run")
    require("torch", "train", f"{model.weights}: running bare weights (the run folder needs no torch)")
    from duskdet.models.deployed import TorchBackend
    from duskdet.models.devices import has_bfloat16, pick_device
    from duskdet.models.weights import load_network

    network = load_network(model.weights)
    device = pick_device(device)
    if fastest and device == "cuda" and has_bfloat16(device) and model.graph:
        precision = "float32" if FLOAT32_KEY in _metadata(_session(model.graph, 1)) else "bfloat16"
    chosen = "bfloat16" if precision == "bfloat16" else "float32"
    backend = TorchBackend(network, device, chosen == "bfloat16")

    def start(concurrent: bool) -> Backend:
        return Batching(backend) if concurrent and device == "cuda" else backend

    return Engine(network.spec, "torch", chosen, model.weights, start)


def _spec_of_graph(metadata: dict[str, str], path: Path) -> ModelSpec:
    if END_TO_END_KEY in metadata:
        raise InputError(path, "is an end-to-end export, which runs in ONNX Runtime alone; give duskdet its source")
    return spec_from(metadata, path)


def import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def _session(path: Path, threads: int, providers: Sequence[str] = (_CPU_PROVIDER,)) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    try:
        # From bytes, so that the file cannot name other files as its weights.
        return onnxruntime.InferenceSession(path.read_bytes(), options, list(providers))
    except Exception as error:
        raise InputError(path, f"is not a readable ONNX model ({str(error).splitlines()[0][-120:]})") from None


def _metadata(session: Any) -> dict[str, str]:
    return session.get_modelmeta().custom_metadata_map


def _onnxruntime(path: Path, threads: int, device: Device) -> Engine:
    onnxruntime = import_onnxruntime()
    providers = [_CPU_PROVIDER]
    if device != "cpu" and _CUDA_PROVIDER in onnxruntime.get_available_providers():
        providers.insert(0, _CUDA_PROVIDER)
        # The CUDA libraries that pip installs lie where the system does not look.
        onnxruntime.preload_dlls()
    elif device == "cuda":
        raise DuskdetError("CUDA was asked for, but this ONNX Runtime has no CUDA provider; install onnxruntime-gpu")

    @cache
    def session(concurrent: bool) -> Any:
        return _session(path, max(threads // workers(), 1) if concurrent else threads, providers)

    def start(concurrent: bool) -> Backend:
        on_gpu = _CUDA_PROVIDER in session(False).get_providers()
        run = session(concurrent and not on_gpu).run

        def backend(images: Array) -> tuple[Array, Array]:
            boxes, scores = run(None, {"images": images})
            return boxes, scores

        return Batching(backend) if concurrent and on_gpu else backend

    metadata = _metadata(session(False))
    return Engine(
        _spec_of_graph(metadata, path), "onnxruntime", "int8" if INT8_KEY in metadata else "float32", path, start
    )


def import_openvino() -> Any:
    """OpenVINO without its model converter, whose import sends usage statistics."""
    require("openvino", "openvino", "OpenVINO")
    blocked = [name for name in ("openvino.tools.ovc",) if name not in sys.modules]
    sys.modules.update(dict.fromkeys(blocked))  # type: ignore[arg-type]
    try:
        import openvino
    finally:
        for name in blocked:
            del sys.modules[name]
    return openvino


@cache
def _core() -> Any:
    return import_openvino().Core()


def read_openvino(path: Path) -> tuple[Any, dict[str, str]]:
    """The model in an ONNX or XML file, and its metadata."""
    try:
        model = _core().read_model(path)
    except RuntimeError:
        raise InputError(path, "is not a readable ONNX or OpenVINO model") from None
    present = [
        key for key in (SPEC_KEY, INT8_KEY, FLOAT32_KEY, END_TO_END_KEY) if model.has_rt_info(["framework", key])
    ]
    return model, {key: model.get_rt_info(["framework", key]).astype(str) for key in present}


def _has_bfloat16() -> bool:
    """OpenVINO offers it even where the user has held its kernels to older instructions, and then cannot compile."""
    return bfloat16_allowed() and "BF16" in _core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _openvino(path: Path, precision: Precision, threads: int, cached: bool) -> Engine:
    identity = _identity(path) if cached and path.suffix == ".onnx" else None
    model, metadata = read_openvino(path)
    # Left alone, OpenVINO takes float16 on Arm, and bfloat16 between INT8 layers: neither was checked.
    wants_bfloat16 = precision == "bfloat16" or (precision == "auto" and FLOAT32_KEY not in metadata)
    if INT8_KEY in metadata:
        chosen = "int8"
    elif wants_bfloat16 and _has_bfloat16():
        chosen = "bfloat16"
    else:
        chosen = "float32"
    hint = "bf16" if chosen == "bfloat16" else "f32"
    return Engine(
        _spec_of_graph(metadata, path),
        "openvino",
        chosen,
        path,
        lambda concurrent: _OpenVino(model, hint, threads, concurrent, identity),
    )


def _identity(graph: Path) -> object:
    """What decides a compiled model, apart from its shape and options. A cache may be shared between machines."""
    limits = [value for name, value in sorted(os.environ.items()) if name.endswith("MAX_CPU_ISA")]
    cpu = _core().get_property("CPU", "FULL_DEVICE_NAME"), cpu_features()
    return hashlib.sha256(graph.read_bytes()).digest(), import_openvino().get_version(), cpu, limits


class _OpenVino:
    """Compiles the model for each of the first few input shapes, which is faster, and then once for any shape."""

    def __init__(self, model: Any, precision: str, threads: int, concurrent: bool, identity: object) -> None:
        self._model, self._identity = model, identity
        self._options = {
            "INFERENCE_PRECISION_HINT": precision,
            "NUM_STREAMS": min(workers(), threads) if concurrent else 1,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": concurrent or threads <= 4,
            "ENABLE_CPU_PINNING": False,
        }
        self._compiled: dict[tuple[int, ...] | None, tuple[Any, list[Any]]] = {}
        self._lock = threading.Lock()

    def __call__(self, images: Array) -> tuple[Array, Array]:
        with self._lock:
            shape = images.shape if images.shape in self._compiled or len(self._compiled) < _MAX_STATIC_SHAPES else None
            if shape not in self._compiled:
                self._compiled[shape] = self._compile(shape), []
            compiled, idle = self._compiled[shape]
            request = idle.pop() if idle else compiled.create_infer_request()
        boxes, scores = request.infer(images, share_inputs=True).to_tuple()
        idle.append(request)
        return boxes, scores

    def _compile(self, shape: tuple[int, ...] | None) -> Any:
        """Only the first shape is cached, or a collection of pictures would crowd out all else."""
        key = (self._identity, shape, self._options) if self._identity and not self._compiled else None
        if key and (compiled := compiled_cache.load(_core(), key, self._options)):
            return compiled
        model = self._model.clone()
        if shape:
            model.reshape(list(shape))
        compiled = _core().compile_model(model, "CPU", self._options)
        if key:
            compiled_cache.store(compiled, key)
        return compiled
