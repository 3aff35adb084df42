"""The three kinds of page: one model, one data set, and a comparison of models."""

import platform
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from duskdet.datasets.dataset import Dataset, fingerprint
from duskdet.evaluation import table
from duskdet.evaluation.assessment import Assessment
from duskdet.evaluation.precision import RECALLS
from duskdet.evaluation.scores import SCORE_GRID
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.machine import cores
from duskdet.ops.sampling import evenly_spaced
from duskdet.types import Array, Record
from duskdet.web import charts, gallery, summary
from duskdet.web.charts import Chart

_PACKAGES = ("duskdet", "numpy", "opencv-python-headless", "onnxruntime", "openvino", "torch")
_HISTORY = {"map50": "mAP50", "map50_95": "mAP50:95", "precision": "precision", "recall": "recall"}
_MAX_PROBLEMS = 5000


def command(verb: str, data: str | Path, **options: Any) -> str:
    words = ["duskdet", verb, str(data)]
    for name, value in options.items():
        if value is not None and value is not False:
            words += [
                f"--{name.replace('_', '-')}",
                *([] if value is True else map(str, value) if isinstance(value, list) else [str(value)]),
            ]
    return shlex.join(words)


def _render(template: str, **content: Any) -> str:
    environment = Environment(
        loader=PackageLoader("duskdet.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = summary.percent
    return environment.get_template(template).render(content)


def _origin(command: str, data_fingerprint: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    versions = [
        f"{name} {found.version}" for name in _PACKAGES for found in list(metadata.distributions(name=name))[:1]
    ]
    cpuinfo = Path("/proc/cpuinfo")
    names = (
        [line.partition(":")[2].strip() for line in cpuinfo.read_text().splitlines() if line.startswith("model name")]
        if cpuinfo.exists()
        else []
    )
    processor = names[0] if names else platform.processor() or platform.machine()
    facts = {
        "data fingerprint": data_fingerprint,
        "hardware": f"{processor}, {cores()} cores, {platform.system()}",
        "versions": ", ".join([f"Python {platform.python_version()}", *versions]),
        **{key.replace("_", " "): value for key, value in settings.items() if value is not None},
    }
    return {"command": command, "facts": facts}


def _size_chart(records: Sequence[Record], dataset: Dataset) -> list[Chart]:
    if dataset.box_type == "points" or not any(len(record.labels) for record in records):
        return []
    class_id = np.concatenate([record.labels.class_id for record in records])
    sizes = np.sqrt(np.concatenate([record.labels.sides.prod(1) for record in records]))
    by_class = {
        name: sizes[class_id == index] for index, name in enumerate(dataset.classes) if (class_id == index).any()
    }
    return [charts.sizes(Chart("Object sizes", "The square root of each labelled box's area."), by_class)]


def _curve_charts(curves: Mapping[str, Mapping[str, Any]], min_score: float | None) -> list[Chart]:
    return [
        charts.lines(
            Chart(
                "Precision against recall", "Lowering the threshold moves right: more objects found, more false alarms."
            ),
            "recall (%)",
            "precision (%)",
            {name: (100 * RECALLS, curve["precision"]) for name, curve in curves.items()},
        ),
        charts.lines(
            Chart(
                "F1 against the threshold",
                "F1 balances misses and false alarms."
                + (" The dotted line is the model's threshold." if min_score else ""),
            ),
            "score threshold",
            "F1 (%)",
            {name: (SCORE_GRID, curve["f1"]) for name, curve in curves.items()},
            mark_x=min_score,
        ),
    ]


def _column(history: Sequence[Mapping[str, float]], x: str, y: str) -> tuple[list[float], list[float]]:
    return [row[x] for row in history], [row[y] for row in history]


def evaluation_page(assessment: Assessment, command: str, settings: Mapping[str, Any], features: Array | None) -> str:
    metrics, validation, spec = assessment.metrics, assessment.validation, assessment.detector.spec
    key, name = metrics["headline"], summary.score_name(metrics)
    figures = _curve_charts(metrics["curves"], spec.min_score)
    if shifts := metrics.get("misalignment"):
        caption = f"The infrared image is moved against the visible one, on {shifts[0]['pairs']} pairs."
        figures.append(
            charts.lines(
                Chart("If the cameras slip", caption), "shift (px)", name, {name: _column(shifts, "shift_px", key)}
            )
        )
    figures += _size_chart(validation.records, validation.dataset)
    if history := metrics.get("training", {}).get("history"):
        shown = {
            label: _column(history, "epoch", column)
            for column, label in _HISTORY.items()
            if key == "map50" or column != "map50_95"
        }
        caption = "On a small sample of the validation pairs, so the last point differs from the final score."
        figures.append(charts.lines(Chart("Scores during training", caption), "epoch", "score", shown))
        figures.append(
            charts.lines(
                Chart("Training loss", "Lower is better."),
                "epoch",
                "loss",
                {"loss": _column(history, "epoch", "loss")},
                percent=False,
            )
        )
    scenes = gallery.worst_scenes(assessment.scored, validation.records, spec.min_score)
    model = {
        "architecture": spec.name,
        "pixel scale": spec.fit or round(spec.pixel_scale, 3),
        "runtime": metrics["runtime"],
        "suppression": metrics["suppression"],
        "labels from": metrics["labels_from"],
    }
    return _render(
        "evaluation.html",
        title=f"{spec.name} on {validation.dataset.root.resolve().name}",
        sentences=summary.sentences(metrics),
        metrics=metrics,
        key=key,
        name=name,
        charts=figures,
        features=None if features is None else gallery.feature_pictures(features),
        feature_scene=None if features is None else gallery.pictures(validation.records[:1])[0],
        viewer={
            "classes": assessment.scored.classes,
            "points": validation.dataset.box_type == "points",
            "threshold": spec.min_score,
            "scenes": scenes,
        },
        origin=_origin(command, metrics["fingerprint"], {**settings, **model}),
    )


def check_page(
    dataset: Dataset, figures: Mapping[str, Any], sentences: list[str], rows: list[list[str]], command: str
) -> str:
    records = evenly_spaced([record for record in dataset.records if len(record.labels)], gallery.SCENES // 2)
    scenes = [
        scene | {"labels": gallery.label_marks(record.labels), "detections": []}
        for record, scene in zip(records, gallery.pictures(records), strict=True)
    ]
    return _render(
        "check.html",
        title=f"The data in {dataset.root.resolve().name}",
        sentences=sentences,
        metrics=dict(figures, problems=figures["problems"][:_MAX_PROBLEMS]),
        problem_count=len(figures["problems"]),
        rows=rows,
        charts=_size_chart(dataset.records, dataset),
        viewer={
            "classes": dataset.classes,
            "points": dataset.box_type == "points",
            "threshold": None,
            "scenes": scenes,
        },
        origin=_origin(command, figures["fingerprint"], {"labels from": figures["labels_from"]}),
    )


def comparison_page(
    rows: list[dict[str, Any]],
    first_runs: Mapping[str, dict[str, Any]],
    detectors: Mapping[str, Detector],
    validation: ValidationSet,
    command: str,
) -> str:
    example = next(iter(first_runs.values()))
    figures = [
        charts.lines(
            Chart(
                f"{label} during training", "The first run of each model, on a small sample of the validation pairs."
            ),
            "epoch",
            label,
            {model: _column(run["training"]["history"], "epoch", column) for model, run in first_runs.items()},
        )
        for column, label in _HISTORY.items()
    ]
    means = {
        model: {
            kind: np.mean([curve[kind] for curve in run["curves"].values()], axis=0) for kind in ("precision", "f1")
        }
        for model, run in first_runs.items()
        if run["curves"]
    }
    sample = replace(
        validation, records=evenly_spaced([record for record in validation.records if len(record.labels)], 4)
    )
    scored = {model: sample.run(detector) for model, detector in detectors.items()}
    pictures = gallery.pictures(sample.records)
    scenes = [
        {
            **picture,
            "pictures": index,
            "id": f"{picture['id']}: {model}",
            "threshold": detectors[model].spec.min_score,
            **gallery.marks(result, index, 2),
        }
        for index, picture in enumerate(pictures)
        for model, result in scored.items()
    ]
    return _render(
        "comparison.html",
        title=f"{len(rows)} models on {validation.dataset.root.resolve().name}",
        sentences=summary.comparison_sentences(rows, example["headline"], summary.score_name(example)),
        metrics={"rows": rows, "doubts": example["doubts"]},
        rows=table.cells(rows),
        charts=figures + _curve_charts(means, None),
        viewer={
            "classes": validation.dataset.classes,
            "points": validation.dataset.box_type == "points",
            "threshold": None,
            "scenes": scenes,
            "columns": len(rows),
            "pictures": [picture["pictures"] for picture in pictures],
        },
        origin=_origin(command, fingerprint(validation.records), {"runtime": rows[0]["runtime"]}),
    )
