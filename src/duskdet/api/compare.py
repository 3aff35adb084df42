"""`compare`."""

import json
import logging
import os
import re
import time
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, Union

from duskdet.api.data import described, open_checked
from duskdet.api.info import cost
from duskdet.api.train import Run, train
from duskdet.cameras.pairs import read_pair
from duskdet.datasets.dataset import Dataset, open_dataset
from duskdet.datasets.protocols import benchmark
from duskdet.errors import InputError, UsageError
from duskdet.evaluation import table
from duskdet.evaluation.table import Row
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.io import files
from duskdet.model_files import METRICS, SETTINGS
from duskdet.models.families import preset_names
from duskdet.ops.preprocess import prepare
from duskdet.settings import TrainSettings
from duskdet.training.division import divide
from duskdet.training.plan import Plan
from duskdet.training.settings_file import read_settings
from duskdet.types import Pair
from duskdet.types.result import TypedResult

if TYPE_CHECKING:
    from duskdet.models.network import Network

Entrant = Union[str, "os.PathLike[str]", "Network"]
_JOB = "comparison.json"
log = logging.getLogger(__name__)


class Comparison(TypedResult):
    rows: list[Row]
    path: str

    def table(self) -> list[list[str]]:
        return table.cells(self.rows)

    def __str__(self) -> str:
        return table.markdown(self.rows).rstrip()


def compare(
    data: str | Path,
    models: Sequence[Entrant] | Mapping[str, Entrant] = (),
    *,
    seeds: int = 1,
    folds: int | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> Comparison:
    """Train each model with each seed on one budget, and tabulate them. The same call again does only what is missing.

    `models` are presets, trained models and networks from `create_model`; in a dictionary, the keys name the rows.
    `options` are training settings. With a `protocol`, the models default to the rows of its paper's table.
    """
    shared = read_settings(None, options)
    entrants = _named(models or (benchmark(shared.protocol).models if shared.protocol else ()), shared)
    if not entrants or seeds < 1 or {"model", "seed"} & options.keys():
        raise UsageError("give --models or --protocol, and at least one seed")
    dataset = open_checked(described(data, shared.protocol, shared.fold, shared.rig))
    _ensure_comparable(entrants, dataset)
    folder = Path(out or Path("runs", f"{Path(data).resolve().stem}-compare"))
    with files.claim(folder, new=False):
        _begin(folder, Path(data), shared)
        runs: dict[str, list[Run]] = {name: [] for name in entrants}
        # Seeds come outermost, so that an interrupted comparison has every model's first run.
        for seed in range(seeds):
            for fold in range(1, folds + 1) if folds else (shared.fold,):
                for name, model in entrants.items():
                    path = folder / (f"{_file_name(name)}-seed{seed}" + (f"-fold{fold}" if folds else ""))
                    runs[name].append(_run(data, model, path, options | {"seed": seed, "fold": fold}))
        from duskdet.web import pages

        stated = shared.model_dump(exclude_defaults=True)
        command = pages.command("compare", data, models=list(entrants), seeds=seeds, folds=folds, **stated)
        rows = _write_results(folder, runs, ValidationSet(dataset, divide(dataset, shared.protocol).val), command)
    return Comparison(rows=rows, path=str(folder))


def _named(models: Sequence[Entrant] | Mapping[str, Entrant], shared: TrainSettings) -> dict[str, Entrant]:
    entrants: dict[str, Entrant] = {}
    given = models.items() if isinstance(models, Mapping) else [(None, model) for model in models]
    for stated, model in given:
        if isinstance(model, str | os.PathLike):
            name = os.fspath(model)
            read_settings(None, {"model": name})
        else:
            from duskdet.training.user_network import checked

            name = checked(model, shared).spec.name
        name = stated or name
        if any(_file_name(name) == _file_name(other) and entrants[other] != model for other in entrants):
            raise UsageError(
                f"two models would be called {name}; give the models as a dictionary, whose keys name them"
            )
        entrants[name] = model
    return entrants


def _file_name(name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", name).strip("._")


def _ensure_comparable(entrants: dict[str, Entrant], dataset: Dataset) -> None:
    for name, model in entrants.items():
        if isinstance(model, str | os.PathLike):
            continue
        from duskdet.training.user_network import class_selection

        if class_selection(model, dataset):
            raise UsageError(
                f"{name} is made for only some of the classes of the data, so its scores would not compare"
            )
        if model.spec.trained_on:
            log.warning("%s has been trained before, so it starts ahead of the presets", name)


def _begin(folder: Path, data: Path, shared: TrainSettings) -> None:
    """Make the folder, or see that it holds this very comparison."""
    job = {"format_version": 1, "data": str(data.resolve()), "settings": shared.model_dump(exclude_defaults=True)}
    text = json.dumps(job, sort_keys=True)
    if not (folder / _JOB).exists():
        files.ensure_new(folder)
        files.write(files.output_folder(folder) / _JOB, text)
    elif files.read_text(folder / _JOB) != text:
        raise InputError(folder, "holds a comparison with other data or settings; choose another --out")
    # Scores from before a change of the data must not stand beside later ones.
    datasets: dict[str, Dataset] = {}
    for settings in sorted(folder.glob(f"*/{SETTINGS}")):
        plan = Plan.read(settings.parent)
        key = plan.description.model_dump_json()
        if key not in datasets:
            datasets[key] = open_dataset(plan.description)
        plan.ensure_same_data(datasets[key], settings.parent)


def _run(data: str | Path, model: Entrant, path: Path, options: dict[str, Any]) -> Run:
    network = None if isinstance(model, str | os.PathLike) else deepcopy(model)
    if not (path / SETTINGS).exists():
        # Only dusk-n has bundled weights to start from, which would be no fair comparison.
        options = options | {"scratch": model in preset_names()}
        run = train(data, model=model if network is None else network, out=path, **options)
    else:
        if network is not None and (path / METRICS).exists():
            from duskdet.training.user_network import ensure_same

            ensure_same(network, Plan.read(path).spec, path)
        run = train(resume=path, model=network)
    assert run is not None
    return run


def _write_results(folder: Path, runs: dict[str, list[Run]], validation: ValidationSet, command: str) -> list[Row]:
    from duskdet.web import pages

    detectors = {name: own[0].load() for name, own in runs.items()}
    pair = read_pair(validation.records[0].files)
    rows = [
        table.row(
            name,
            [run.metrics for run in runs[name]],
            **cost(detector.spec),
            latency_ms=_latency_ms(detector, pair),
            runtime=f"{detector.runtime} {detector.precision}",
        )
        for name, detector in detectors.items()
    ]
    first_runs = {name: own[0].metrics for name, own in runs.items()}
    files.write(folder / "table.md", table.markdown(rows))
    files.write(folder / "table.csv", table.as_csv(rows))
    files.write(folder / "table.tex", table.latex(rows))
    files.write(folder / "report.html", pages.comparison_page(list(rows), first_runs, detectors, validation, command))
    return rows


def _latency_ms(detector: Detector, pair: Pair) -> float:
    """From arrays to boxes, for one pair of the data."""
    times = []
    for _ in range(12):
        start = time.perf_counter()
        detector.infer(prepare(pair, detector.spec))
        times.append(time.perf_counter() - start)
    return 1000 * median(times[2:])
