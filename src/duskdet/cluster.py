"""The units of a batch prediction, spread over a Ray cluster with Ray Data."""

import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from duskdet.errors import DuskdetError, require
from duskdet.inference.batch import Task
from duskdet.inference.detector import Detector
from duskdet.inference.runtimes import open_engine
from duskdet.machine import cores
from duskdet.model_files import locate
from duskdet.types import PairFiles

_UNITS_PER_BLOCK = 16
"""What is done again when a worker dies."""


class Worker:
    """Holds the model, which is sent along: only the images need to be on a shared file system."""

    def __init__(self, job: Any) -> None:
        import ray

        name, content, (runtime, precision), spec, self._task, self._units = ray.get(job[0])
        self._folder = TemporaryDirectory()
        for file_name, data in content.items():
            Path(self._folder.name, file_name).write_bytes(data)
        engine = open_engine(locate(Path(self._folder.name, name)), runtime, precision, threads=1)
        self._detector = Detector(replace(engine, spec=spec))

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        # Hexadecimal, because NumPy would cut the trailing zeros off bytes.
        outcomes = [self._task.run(self._detector, self._units[index]).to_bytes().hex() for index in batch["id"]]
        return {"id": batch["id"], "outcome": np.array(outcomes, object)}


def run_all(address: str, task: Task, detector: Detector, units: Sequence[PairFiles]) -> Iterator[tuple[int, bytes]]:
    """Each unit's index and outcome, in the order in which they finish. `local` starts Ray on this machine."""
    require("ray", "cluster", "--cluster")
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_DATA_DISABLE_PROGRESS_BARS="1")
    if address == "local":
        # Keeps Ray on loopback. Otherwise it routes towards a public address to learn its own.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray
    import ray.data

    own_session = not ray.is_initialized()
    if own_session:
        local = (
            {"include_dashboard": False, "num_cpus": cores(), "_node_ip_address": "127.0.0.1"}
            if address == "local"
            else {}
        )
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise DuskdetError(
                f"{address}: no Ray cluster can be joined there ({str(error).splitlines()[0]})"
            ) from None
    try:
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        model = detector.engine.file
        content = {
            path.name: path.read_bytes() for path in (model, *([model.with_suffix(".bin")] * (model.suffix == ".xml")))
        }
        # Another node may lack bfloat16.
        runtime = ("auto", "auto") if detector.precision == "bfloat16" else (detector.runtime, detector.precision)
        task = replace(task, draw=task.draw and task.draw.absolute())
        job = ray.put(
            (
                model.name,
                content,
                runtime,
                detector.spec,
                task,
                [_absolute(unit) for unit in units],
            )
        )
        cpus = max(1, int(ray.cluster_resources().get("CPU", 1)))
        blocks = max(len(units) // _UNITS_PER_BLOCK, min(len(units), cpus))
        indices = (
            ray.data.from_numpy(np.array_split(np.arange(len(units)), blocks))
            .rename_columns({"data": "id"})
            .materialize()
        )
        pool = ray.data.ActorPoolStrategy(min_size=1, max_size=min(cpus, blocks), initial_size=min(cpus, blocks))
        outcomes = indices.map_batches(Worker, fn_constructor_args=([job],), batch_size=None, compute=pool, num_cpus=1)
        for row in outcomes.iter_rows():
            yield int(row["id"]), bytes.fromhex(row["outcome"])
    finally:
        if own_session:
            ray.shutdown()


def _absolute(unit: PairFiles) -> PairFiles:
    return replace(
        unit, **{role: path.absolute() for role in ("visible", "infrared", "stacked") if (path := getattr(unit, role))}
    )
