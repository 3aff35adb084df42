"""`compare`."""

import json
import re
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from duskdet.api.data import described, open_checked
from duskdet.api.info import cost
from duskdet.api.outcomes import Figures
from duskdet.api.train import Run, resolved, train
from duskdet.cameras.pairs import read_pair
from duskdet.datasets.protocols import benchmark
from duskdet.errors import InputError, UsageError
from duskdet.evaluation import table
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.io import files
from duskdet.model_files import SETTINGS
from duskdet.ops.preprocess import prepare
from duskdet.spec import PRESETS
from duskdet.types import Pair

_JOB = "comparison.json"


class Comparison(Figures):
    def table(self) -> list[list[str]]:
        return table.cells(self.rows)

    def __str__(self) -> str:
        return table.markdown(self.rows).rstrip()


def compare(
    data: str | Path,
    models: Sequence[str] = (),
    *,
    seeds: int = 1,
    folds: int | None = None,
    out: str | Path | None = None,
    **options: Any,
) -> Comparison:
    """Train each model with each seed on one budget, and tabulate them. The same call again does only what is missing.

    `options` are training settings. With a `protocol`, the models default to the rows of its paper's table.
    """
    shared = resolved(None, options)
    models = list(dict.fromkeys(models or (benchmark(shared.protocol).models if shared.protocol else ())))
    if not models or seeds < 1 or {"model", "seed"} & options.keys():
        raise UsageError("give --models or --protocol, and at least one seed")
    for model in models:
        resolved(None, options | {"model": model})
    dataset = open_checked(described(data, shared.protocol, shared.fold, shared.rig))
    folder = Path(out or Path("runs", f"{Path(data).resolve().stem}-compare"))
    job = json.dumps(
        {"format_version": 1, "data": str(Path(data).resolve()), "settings": shared.model_dump(exclude_defaults=True)},
        sort_keys=True,
    )
    if not (folder / _JOB).exists():
        files.ensure_new(folder)
        files.write(files.output_folder(folder) / _JOB, job)
    elif files.read_text(folder / _JOB) != job:
        raise InputError(folder, "holds a comparison with other data or settings; choose another --out")

    names = {model: re.sub(r"[^\w.-]+", "_", model).strip("._") for model in models}
    runs: dict[str, list[Run]] = {model: [] for model in models}
    # Seeds come outermost, so that an interrupted comparison has every model's first run.
    for seed in range(seeds):
        for fold in range(1, folds + 1) if folds else (shared.fold,):
            for model in models:
                path = folder / (f"{names[model]}-seed{seed}" + (f"-fold{fold}" if folds else ""))
                own: dict[str, Any] = options | {"model": model, "seed": seed, "fold": fold}
                # Only dusk-n has bundled weights to start from, which would be no fair comparison.
                own["scratch"] = model in PRESETS
                run = train(resume=path) if (path / SETTINGS).exists() else train(data, out=path, **own)
                assert run is not None
                runs[model].append(run)

    from duskdet.training.plan import divide
    from duskdet.web import pages

    validation = ValidationSet(dataset, divide(dataset, shared).val)
    detectors = {model: runs[model][0].load() for model in models}
    pair = read_pair(validation.records[0].files)
    rows = [
        table.row(model, [run.metrics for run in runs[model]])
        | cost(detector.spec)
        | {"latency_ms": _latency_ms(detector, pair), "runtime": f"{detector.runtime} {detector.precision}"}
        for model, detector in detectors.items()
    ]
    command = pages.command(
        "compare", data, models=models, seeds=seeds, folds=folds, **shared.model_dump(exclude_defaults=True)
    )
    page = pages.comparison_page(
        rows, {model: runs[model][0].metrics for model in models}, detectors, validation, command
    )
    for name, text in (
        ("table.md", table.markdown(rows)),
        ("table.csv", table.as_csv(rows)),
        ("table.tex", table.latex(rows)),
        ("report.html", page),
    ):
        files.write(folder / name, text)
    return Comparison(rows=rows, path=str(folder))


def _latency_ms(detector: Detector, pair: Pair) -> float:
    """From arrays to boxes, for one pair of the data."""
    times = []
    for _ in range(12):
        start = time.perf_counter()
        detector.infer(prepare(pair, detector.spec))
        times.append(time.perf_counter() - start)
    return 1000 * median(times[2:])
