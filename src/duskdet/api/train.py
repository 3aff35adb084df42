"""`train`."""

import json
import logging
import os
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from duskdet.api.data import described, open_checked
from duskdet.api.evaluate import write_report
from duskdet.api.load import load
from duskdet.api.outcomes import Evaluation
from duskdet.datasets.dataset import Dataset, fingerprint
from duskdet.datasets.description import load_yaml
from duskdet.datasets.protocols import benchmark
from duskdet.errors import DuskdetError, InputError, UsageError, explain, require
from duskdet.evaluation.assessment import assess
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.io import files
from duskdet.model_files import CHECKPOINT, METRICS, ONNX, REPORT, SETTINGS, WEIGHTS, locate
from duskdet.settings import TrainSettings
from duskdet.spec import PRESETS

if TYPE_CHECKING:
    from duskdet.training.plan import Plan
    from duskdet.training.state import State

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A finished run. It can stand wherever a model's path can."""

    path: Path
    metrics: Evaluation

    @classmethod
    def at(cls, path: Path) -> "Run":
        return cls(path, Evaluation(json.loads(files.read_text(path / METRICS))))

    def load(self) -> Detector:
        return load(self.path)

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return f"{self.metrics}\nModel and report: {self.path}"

    def _repr_html_(self) -> str:
        return self.metrics._repr_html_()


def train(
    data: str | Path | None = None,
    *,
    out: str | Path | None = None,
    resume: str | Path | None = None,
    settings: str | Path | None = None,
    **options: Any,
) -> Run | None:
    """Train, export, evaluate and report. `options` are the fields of `TrainSettings`, over those in a `settings` file.

    Under `torchrun`, every process but the first returns None.
    """
    require("torch", "train", "Training")
    require("lightning_fabric", "train", "Training")
    if resume and (data or out or settings or options):
        raise UsageError("--resume takes nothing else: the run keeps its own data and settings")
    if resume:
        folder = Path(resume)
        if (folder / METRICS).exists():
            log.info("%s is already finished", folder)
            return Run.at(folder)
        plan, dataset = _reopened(folder)
    elif data is None:
        raise UsageError("give the data to train on, or --resume RUN")
    else:
        chosen = resolved(settings, options)
        if _rank() is not None and out is None:
            raise UsageError("under torchrun, give --out, so that all processes agree on it")
        folder = (
            Path(out) if out else files.numbered(Path("runs", f"{Path(data).resolve().stem}-{Path(chosen.model).stem}"))
        )
        plan, dataset = _started(Path(data), chosen, folder)
    if plan.settings.devices > 1 and _rank() is None:
        _launch(plan, folder)
        return Run.at(folder)
    return _run(plan, dataset, folder)


def resolved(file: str | Path | None, options: dict[str, Any]) -> TrainSettings:
    options = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in options.items()}
    stored = load_yaml(Path(file)) if file else {}
    if options.get("minutes") or options.get("epochs"):
        stored = {key: value for key, value in stored.items() if key not in ("minutes", "epochs")}
    try:
        chosen = TrainSettings.model_validate(stored | options)
    except ValidationError as error:
        raise (InputError(file, explain(error)) if file else UsageError(explain(error))) from None
    if chosen.model not in PRESETS:
        found = locate(chosen.model)
        return (
            chosen.replace(model=str(Path(chosen.model).resolve()))
            if Path(chosen.model).exists() and found.weights
            else chosen
        )
    return chosen


def _rank() -> int | None:
    """This process's number, if `torchrun` started it."""
    return int(os.environ["RANK"]) if "TORCHELASTIC_RUN_ID" in os.environ and "RANK" in os.environ else None


def _started(data: Path, settings: TrainSettings, folder: Path) -> tuple["Plan", Dataset]:
    if not _rank():
        files.ensure_new(folder)
    description = described(data, settings.protocol, settings.fold, settings.rig)
    if settings.protocol and (resolution := benchmark(settings.protocol).train_resolution):
        description = description.replace(resolution=resolution)
    dataset = open_checked(description)
    from duskdet.models.deployed import pick_device
    from duskdet.training.plan import divide, make_plan

    pick_device(settings.device)
    plan = make_plan(data, description, dataset, divide(dataset, settings).train, settings)
    if not _rank():
        files.write(files.output_folder(folder) / SETTINGS, plan.to_json())
    return plan, dataset


def _reopened(folder: Path) -> tuple["Plan", Dataset]:
    if not (folder / SETTINGS).is_file():
        raise InputError(folder, f"is not a run: it has no {SETTINGS}")
    from duskdet.training.plan import Plan

    plan = Plan.parse(files.read_text(folder / SETTINGS), folder / SETTINGS)
    dataset = open_checked(plan.description)
    if fingerprint(dataset.records) != plan.fingerprint:
        raise InputError(dataset.root, f"has changed since {folder} began, so that run cannot go on; start a new one")
    return plan, dataset


def _launch(plan: "Plan", folder: Path) -> None:
    """Several processes on this machine, talking over loopback.

    Starting the command spares the caller's script a rerun.
    """
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    place = [
        "--nnodes=1",
        f"--nproc-per-node={plan.settings.devices}",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    command = [sys.executable, "-m", "torch.distributed.run", *place, "-m", "duskdet", "train", "--resume", str(folder)]
    if subprocess.run(
        command, env={"OMP_NUM_THREADS": "1", **loopback, **os.environ}, stdout=subprocess.DEVNULL, check=False
    ).returncode:
        raise DuskdetError(f"{folder}: a training process failed; `duskdet train --resume {folder}` carries on")


def _run(plan: "Plan", dataset: Dataset, folder: Path) -> Run | None:
    from duskdet.training import session
    from duskdet.training.plan import divide

    division = divide(dataset, plan.settings)
    validation = ValidationSet(dataset, division.val, plan.rule)
    if plan.settings.protocol and benchmark(plan.settings.protocol).train_resolution:
        tested = open_checked(
            plan.description.replace(resolution=benchmark(plan.settings.protocol).description.resolution)
        )
        validation = ValidationSet(tested, divide(tested, plan.settings).val, plan.rule)
    state = session.run(plan, division.train, validation, folder)
    if _rank():
        return None
    _finish(plan, state, validation, division.val_name, folder)
    return Run.at(folder)


def _finish(plan: "Plan", state: "State", validation: ValidationSet, split: str, folder: Path) -> None:
    """Everything is scored through the exported model, just as `evaluate` will score it. metrics.json comes last."""
    from duskdet.exporting import graph
    from duskdet.models.weights import save_network
    from duskdet.web import pages

    network = state.average.cpu()
    exported = graph.to_onnx(network)
    files.write(folder / ONNX, exported.SerializeToString())
    save_network(folder / WEIGHTS, network)
    detector = load(folder)
    found = validation.detect(detector)
    network.spec = detector.spec = plan.spec.replace(min_score=validation.score(found, plan.spec).best_threshold())
    files.write(folder / ONNX, graph.described(exported, network.spec).SerializeToString())
    save_network(folder / WEIGHTS, network)

    assessment = assess(detector, validation, split, in_depth=True, found=found)
    position = state.position
    assessment.metrics["training"] = {
        "minutes": position.seconds / 60,
        "steps": position.step,
        "crops": position.images,
        "history": position.history,
    }
    settings = plan.settings.model_dump(exclude_defaults=True)
    write_report(folder / REPORT, assessment, pages.command("train", plan.data, **settings), plan.settings.model_dump())
    files.write(folder / METRICS, json.dumps({"format_version": 1, **assessment.metrics}, indent=1))
    (folder / CHECKPOINT).unlink(missing_ok=True)
