"""Commands that make, score and describe models."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import duskdet
from duskdet.cli.app import app, log, show
from duskdet.settings import Device, Precision, ProtocolName, Recipe, Rule, Runtime, TrainSettings
from duskdet.spec import SuppressionMethod
from duskdet.types import Camera


@app.command
def demo(*, out: Path | None = None, minutes: float = 0.6) -> None:
    """Draw scenes, train on them, evaluate and write the report: about a minute.

    Args:
        out: The folder to create. By default duskdet-demo.
        minutes: Training time.
    """
    print(duskdet.demo(out, minutes))


@app.command
def train(
    data: Path | None = None,
    *,
    options: Annotated[TrainSettings | None, Parameter(name="*")] = None,
    out: Path | None = None,
    resume: Path | None = None,
    settings: Path | None = None,
    json: bool = False,
) -> None:
    """Train a model, then export, evaluate and report on it.

    Args:
        data: A folder, or a YAML file that describes one.
        out: The run folder to create. By default a new one under runs/.
        resume: Carry on with this run.
        settings: A YAML file of these options. Flags win over it.
        json: Print the metrics as JSON.
    """
    if run := duskdet.train(
        data, out=out, resume=resume, settings=settings, **(options.model_dump(exclude_unset=True) if options else {})
    ):
        show(run.metrics if json else run, json)


@app.command
def evaluate(
    data: Path,
    *,
    model: str | None = None,
    detections: Path | None = None,
    split: Literal["train", "val", "test", "held-out", "all"] | None = None,
    only: Camera | None = None,
    json: bool = False,
    report: Path | None = None,
    in_depth: bool = False,
    rule: Rule | None = None,
    protocol: ProtocolName | None = None,
    fold: int | None = None,
    rig: str | None = None,
    runtime: Runtime = "auto",
    precision: Precision = "auto",
    suppression: SuppressionMethod | None = None,
    device: Device = "auto",
    pixel_scale: float | None = None,
    classes: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
) -> None:
    """Score a model, or another detector's results, on labelled data.

    Args:
        data: A folder, or a YAML file that describes one.
        model: A bundled model, run folder, weights file or export.
        detections: In place of a model: another detector's results, as .jsonl or COCO .json.
        split: By default val; failing that test; then what the model's run held out; then everything.
        only: Use one camera.
        json: Print the figures as JSON.
        report: Also write an HTML report. Implies --in-depth.
        in_depth: Add each camera alone, sizes, light, misalignment and curves.
        rule: How average precision is computed. By default coco.
        protocol: Use a paper's classes, split and AP rule.
        fold: The VEDAI fold.
        rig: A rig file, or 'aligned' to skip registration.
        runtime: By default the fastest that is installed.
        precision: By default the fastest that was checked.
        suppression: In place of the model's own.
        device: By default CUDA if there is a GPU.
        pixel_scale: Network pixels per image pixel, in place of the model's own scale.
        classes: The prompt of an open-vocabulary model.
    """
    detector = None
    if model:
        detector = duskdet.load(
            model, runtime, precision, suppression, device=device, pixel_scale=pixel_scale, classes=classes
        )
    result = duskdet.evaluate(
        data,
        detector,
        detections=detections,
        split=split,
        only=only,
        report=report,
        rule=rule,
        protocol=protocol,
        fold=fold,
        rig=rig,
        in_depth=in_depth,
    )
    show(result, json)


@app.command
def export(
    *,
    model: str,
    out: Path,
    format: Literal["onnx", "openvino"] = "onnx",
    int8: bool = False,
    data: Path | None = None,
    end_to_end: bool = False,
    min_score: float | None = None,
    json: bool = False,
) -> None:
    """Write a model for another runtime, if it proves as good as its source.

    Args:
        model: A bundled model, run folder or weights file.
        out: A .onnx file; for OpenVINO a folder or a .xml file.
        format: The kind of export.
        int8: Quantise to 8 bits.
        data: Labelled pairs to calibrate and check on. A run folder knows its own.
        end_to_end: Put resizing, the thermal rule, the threshold and suppression inside the ONNX graph.
        min_score: The threshold of an end-to-end graph. By default the model's own.
        json: Print the comparison as JSON.
    """
    show(duskdet.export(model, out, format, int8=int8, data=data, end_to_end=end_to_end, min_score=min_score), json)


@app.command
def compare(
    data: Path,
    *,
    models: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    seeds: int = 1,
    folds: int | None = None,
    options: Annotated[Recipe | None, Parameter(name="*")] = None,
    out: Path | None = None,
    json: bool = False,
) -> None:
    """Train several models on one budget and tabulate them. Run it again to carry on.

    Args:
        data: A folder, or a YAML file that describes one.
        models: Presets, or models to fine-tune. By default the rows of the --protocol's table.
        seeds: Runs of each model.
        folds: Repeat on this many VEDAI folds.
        out: The folder for the runs, tables and report. By default under runs/.
        json: Print the table as JSON.
    """
    result = duskdet.compare(
        data,
        models or (),
        seeds=seeds,
        folds=folds,
        out=out,
        **(options.model_dump(exclude_unset=True) if options else {}),
    )
    show(result, json)
    log.info("The tables and the report are in %s", result.path)


@app.command
def info(model: str | None = None, *, json: bool = False) -> None:
    """List the presets and bundled models, or give the size and cost of one.

    Args:
        model: A preset, bundled model, run folder, weights file or export.
        json: Print as JSON.
    """
    show(duskdet.info(model), json)
