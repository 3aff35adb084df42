"""The units of a batch prediction, spread over a Ray cluster with Ray Data."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from duskdet.errors import DuskdetError, first_line, require
from duskdet.inference.batch import Outcome, Task
from duskdet.inference.detector import Detector
from duskdet.inference.hot_spots import hot_spots_engine
from duskdet.inference.hub import hub_detector
from duskdet.inference.runtimes import open_engine
from duskdet.machine import cores
from duskdet.model_files import HOT_SPOTS, ModelFiles, is_hub_model
from duskdet.settings import Precision, Runtime
from duskdet.spec import ModelSpec
from duskdet.types import PairFiles

_UNITS_PER_BLOCK = 16
"""What is done again when a worker dies."""


@dataclass(frozen=True)
class PackedModel:
    """A model with all its files, so that each worker can choose the runtime that suits its own machine."""

    name: str
    file_names: dict[str, str]
    """By the field of `ModelFiles`."""
    contents: dict[str, bytes]
    """By the file's name."""
    requested: tuple[Runtime, Precision]
    spec: ModelSpec

    @classmethod
    def of(cls, detector: Detector) -> "PackedModel":
        model = detector.engine.model
        if model is None:
            return cls(detector.engine.name, {}, {}, detector.engine.requested, detector.spec)
        paths = {field: path for field in ("weights", "graph", "int8") if (path := getattr(model, field))}
        contents = {path.name: path.read_bytes() for path in paths.values()}
        if model.graph and model.graph.suffix == ".xml":
            openvino_weights = model.graph.with_suffix(".bin")
            contents[openvino_weights.name] = openvino_weights.read_bytes()
        file_names = {field: path.name for field, path in paths.items()}
        return cls(model.name, file_names, contents, detector.engine.requested, detector.spec)

    def unpack(self, folder: Path) -> Detector:
        if self.name == HOT_SPOTS and not self.contents:
            return Detector(replace(hot_spots_engine(), spec=self.spec))
        if is_hub_model(self.name) and not self.contents:
            # Each worker fetches it, or finds its folder on the shared file system.
            detector = hub_detector(self.name, self.spec.classes, *self.requested)
            detector.spec = self.spec
            return detector
        for file_name, content in self.contents.items():
            (folder / file_name).write_bytes(content)
        model = ModelFiles(self.name, **{field: folder / file_name for field, file_name in self.file_names.items()})
        return Detector(replace(open_engine(model, *self.requested, threads=1), spec=self.spec))


class Worker:
    """Holds the model, which is sent along: only the images need to be on a shared file system."""

    def __init__(self, job: list[Any]) -> None:
        import ray

        self._model, self._task, self._units = ray.get(job[0])
        self._folder = TemporaryDirectory()
        self._detector: Detector | None = None

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        # Opened here, as Ray would start a worker that fails in its constructor again and again.
        self._detector = self._detector or self._model.unpack(Path(self._folder.name))
        # Hexadecimal, because NumPy would cut the trailing zeros off bytes.
        outcomes = [self._task.run(self._detector, self._units[index]).to_bytes().hex() for index in batch["id"]]
        return {"id": batch["id"], "outcome": np.array(outcomes, object)}


def run_all(address: str, task: Task, detector: Detector, units: Sequence[PairFiles]) -> Iterator[tuple[int, Outcome]]:
    """Each unit's index and outcome, in the order in which they finish. `local` starts Ray on this machine."""
    require("ray", "cluster", "--cluster")
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_DATA_DISABLE_PROGRESS_BARS="1")
    if address == "local":
        # Keeps Ray on loopback. Otherwise it routes towards a public address to learn its own.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray

    own_session = not ray.is_initialized()
    if own_session:
        _join(address)
    try:
        task = replace(task, draw=task.draw and task.draw.absolute())
        job = ray.put((PackedModel.of(detector), task, [_absolute(unit) for unit in units]))
        for row in _spread(job, len(units)):
            yield int(row["id"]), Outcome.from_bytes(bytes.fromhex(row["outcome"]), detector.spec.classes)
    except ray.exceptions.RayError as error:
        raise DuskdetError(f"{address}: a worker failed ({_cause_of(error)})") from None
    finally:
        if own_session:
            ray.shutdown()


def _join(address: str) -> None:
    import ray

    options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address == "local":
        options |= {"include_dashboard": False, "num_cpus": cores(), "_node_ip_address": "127.0.0.1"}
    try:
        ray.init(address, **options)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise DuskdetError(f"{address}: no Ray cluster can be joined there ({first_line(error)})") from None


def _spread(job: Any, count: int) -> Iterator[dict[str, Any]]:
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    cpus = max(1, int(ray.cluster_resources().get("CPU", 1)))
    blocks = max(count // _UNITS_PER_BLOCK, min(count, cpus))
    indices = ray.data.from_numpy(np.array_split(np.arange(count), blocks)).rename_columns({"data": "id"})
    workers = min(cpus, blocks)
    pool = ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers)
    # In a list, so that Ray hands each worker the reference and does not copy the job into its plan.
    outcomes = indices.materialize().map_batches(
        Worker, fn_constructor_args=([job],), batch_size=None, compute=pool, num_cpus=1
    )
    return iter(outcomes.iter_rows())


def _cause_of(error: Exception) -> str:
    """Ray's message is the worker's traceback, in which the first error is the cause."""
    lines = str(error).splitlines()
    errors = (line for line in lines if "Error: " in line and not line.startswith(" "))
    return next(errors, lines[-1] if lines else type(error).__name__)


def _absolute(unit: PairFiles) -> PairFiles:
    return replace(
        unit, **{role: path.absolute() for role in ("visible", "infrared", "stacked") if (path := getattr(unit, role))}
    )
