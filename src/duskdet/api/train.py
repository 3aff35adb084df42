"""`train`."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from duskdet.api.data import described, open_checked
from duskdet.api.evaluate import write_report
from duskdet.api.load import load
from duskdet.datasets.dataset import Dataset
from duskdet.datasets.protocols import benchmark
from duskdet.errors import InputError, UsageError, explain, require
from duskdet.evaluation.assessment import assess
from duskdet.evaluation.result import Evaluation
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.io import files
from duskdet.model_files import CHECKPOINT, INT8, METRICS, ONNX, REPORT, SETTINGS, WEIGHTS
from duskdet.settings import TrainSettings
from duskdet.training import launch
from duskdet.training.division import Division, divide
from duskdet.training.plan import Plan
from duskdet.training.planning import make_plan
from duskdet.training.settings_file import read_settings

if TYPE_CHECKING:
    from duskdet.models.network import Network
    from duskdet.training.state import State

log = logging.getLogger(__name__)
_CAMERA_PAIRS = 100
"""That a run compares the cameras on. Each takes seven further predictions."""


@dataclass(frozen=True)
class Run:
    """A finished run. It can stand wherever a model's path can."""

    path: Path
    metrics: Evaluation

    @classmethod
    def at(cls, path: Path) -> "Run":
        try:
            return cls(path, Evaluation(**json.loads(files.read_text(path / METRICS))))
        except ValidationError as error:
            raise InputError(path / METRICS, explain(error)) from None
        except (ValueError, TypeError) as error:
            raise InputError(path / METRICS, f"is not a run's metrics ({error})") from None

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
    model: "str | os.PathLike[str] | Network | None" = None,
    out: str | Path | None = None,
    resume: str | Path | None = None,
    settings: str | Path | None = None,
    **options: Any,
) -> Run | None:
    """Train, export, evaluate and report. `options` are the fields of `TrainSettings`, over those in a `settings` file.

    `model` is a preset, a trained model to fine-tune, or a network from `create_model`, which is trained in place.
    Under `torchrun`, every process but the first returns None.
    """
    require("torch", "train", "Training")
    require("lightning_fabric", "train", "Training")
    if isinstance(model, str | os.PathLike):
        options["model"], model = model, None
    if resume:
        if data or out or settings or options:
            raise UsageError("--resume takes nothing else: the run keeps its own data and settings")
        return _resume(Path(resume), model)
    if data is None:
        raise UsageError("give the data to train on, or --resume RUN")
    chosen = read_settings(settings, options)
    if model is not None:
        from duskdet.training import user_network

        chosen = chosen.replace(model=user_network.checked(model, chosen).spec.name)
    if launch.rank() is not None and out is None:
        raise UsageError("under torchrun, give --out, so that all processes agree on it")
    if out and not launch.rank():
        _ensure_new_run(Path(out))
    plan, dataset = _plan(Path(data), chosen, model)
    default = Path("runs", f"{Path(data).resolve().stem}-{Path(chosen.model).stem}")
    with _claim(Path(out), new=True) if out else files.claim_numbered(default) as folder:
        if not launch.rank():
            plan.write(folder)
        return _run(plan, dataset, folder, model)


def _ensure_new_run(folder: Path) -> None:
    if (folder / SETTINGS).is_file() and not (folder / METRICS).exists():
        raise InputError(
            folder, f"already exists, and is an unfinished run: `duskdet train --resume {folder}` carries on"
        )
    files.ensure_new(folder)


@contextmanager
def _claim(folder: Path, new: bool) -> Iterator[Path]:
    """The processes that `torchrun` starts share the folder."""
    with files.claim(folder, new=new) if launch.rank() is None else nullcontext():
        yield folder


def _plan(data: Path, settings: TrainSettings, network: "Network | None") -> tuple[Plan, Dataset]:
    description = described(data, settings.protocol, settings.fold, settings.rig)
    if settings.protocol and (resolution := benchmark(settings.protocol).train_resolution):
        description = description.replace(resolution=resolution)
    dataset = open_checked(description)
    from duskdet.exporting.checked import ensure_exportable
    from duskdet.models.devices import batch_factor, pick_device
    from duskdet.training import session, user_network

    factor = batch_factor(pick_device(settings.device))
    if network is None:
        plan = make_plan(data, description, dataset, settings, batch_factor=factor)
        if settings.backbone:
            ensure_exportable(session.new_network(plan))
        return plan, dataset
    if dropped := user_network.class_selection(network, dataset):
        description = user_network.without_classes(description, dropped)
        dataset = open_checked(description)
    plan = make_plan(data, description, dataset, settings, network.spec, factor)
    plan = plan.replace(spec=user_network.adapt(network, plan.spec))
    if plan.spec.architecture.user_code:
        ensure_exportable(network)
    return plan, dataset


def _resume(folder: Path, network: "Network | None") -> Run | None:
    if (folder / METRICS).exists():
        log.info("%s is already finished", folder)
        return Run.at(folder)
    plan = Plan.read(folder)
    with _claim(folder, new=False):
        if network is not None:
            from duskdet.training import user_network

            user_network.ensure_same(user_network.checked(network, TrainSettings()), plan.spec, folder)
        elif user_code := plan.spec.architecture.user_code:
            modules = ", ".join(user_code.modules)
            raise InputError(folder, f"needs the code of {modules}: call duskdet.train(resume=..., model=network)")
        dataset = open_checked(plan.description)
        plan.ensure_same_data(dataset, folder)
        return _run(plan, dataset, folder, network)


def _run(plan: Plan, dataset: Dataset, folder: Path, network: "Network | None") -> Run | None:
    if plan.settings.devices > 1 and launch.rank() is None:
        launch.launch(plan.settings.devices, folder)
        return Run.at(folder)
    from duskdet.training import session

    protocol = plan.settings.protocol
    division = scored = divide(dataset, protocol)
    if protocol and benchmark(protocol).train_resolution:
        dataset = open_checked(plan.description.replace(resolution=benchmark(protocol).description.resolution))
        scored = divide(dataset, protocol)
    validation = ValidationSet(dataset, scored.val, plan.rule)
    try:
        state = session.run(plan, division.train, validation, folder, network)
        if launch.rank():
            return None
        _finish(plan, state, validation, scored, folder)
    except (KeyboardInterrupt, OSError):
        log.info("`duskdet train --resume %s` carries on", folder)
        raise
    if network is not None:
        network.load_state_dict(state.average.state_dict())
        network.spec = state.average.spec
        network.eval()
    return Run.at(folder)


def _finish(plan: Plan, state: "State", validation: ValidationSet, division: Division, folder: Path) -> None:
    """Everything is scored through the exported model, just as `evaluate` will score it. metrics.json comes last."""
    from duskdet.exporting import checked, fastest, graph
    from duskdet.models.weights import save_network
    from duskdet.web import pages

    network = state.average.cpu()
    graphs = {ONNX: graph.to_onnx(network)}

    def save_graphs() -> None:
        for name, exported in graphs.items():
            files.write(folder / name, graph.described(exported, network.spec).SerializeToString())

    (folder / INT8).unlink(missing_ok=True)
    save_network(folder / WEIGHTS, network)
    pairs = fastest.check_set(validation, plan.spec)
    graphs[ONNX] = checked.with_checked_precision(graphs[ONNX], plan.spec, pairs)
    if quantised := fastest.int8_graph(graphs[ONNX], plan.spec, pairs):
        graphs[INT8] = quantised
    save_graphs()
    validation = replace(validation, canvases=pairs.canvases)
    detector = load(folder, device="cpu" if plan.settings.device == "cpu" else "auto")
    found = validation.detect(detector)
    if division.threshold:
        for_threshold = replace(validation, records=division.threshold).run(detector)
    else:
        for_threshold = validation.score(found, plan.spec)
    network.spec = detector.spec = plan.spec.replace(min_score=plan.threshold(for_threshold))
    save_network(folder / WEIGHTS, network)
    save_graphs()

    assessment = assess(network.spec, validation, found, division.val_name, True, detector, camera_pairs=_CAMERA_PAIRS)
    assessment = replace(assessment, metrics=state.position.added_to(assessment.metrics))
    command = pages.command("train", plan.data, **plan.settings.model_dump(exclude_defaults=True))
    write_report(folder / REPORT, assessment, command, network, plan.settings.model_dump())
    files.write(folder / METRICS, json.dumps(assessment.metrics, indent=1))
    (folder / CHECKPOINT).unlink(missing_ok=True)
