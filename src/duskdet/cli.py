"""The command line: flags to calls, and errors to one line and an exit code."""

import json as json_module
import logging
import sys
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, CycloptsError, Parameter

import duskdet
from duskdet.errors import DuskdetError, InputError, UsageError
from duskdet.settings import Precision, ProtocolName, Recipe, Rule, Runtime, TrainSettings
from duskdet.spec import SuppressionMethod
from duskdet.types import Camera

app = App(
    name="duskdet",
    help="Find small objects in paired visible and infrared images.",
    version=duskdet.__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
log = logging.getLogger("duskdet")


def _show(result: object, as_json: bool) -> None:
    print(json_module.dumps(result) if as_json else result)


@app.command
def demo(*, out: Path | None = None, minutes: float = 0.6) -> None:
    """Draw scenes, train on them, evaluate and write the report: about a minute.

    Args:
        out: The folder to create. By default duskdet-demo.
        minutes: Training time.
    """
    print(duskdet.demo(out, minutes))


@app.command
def check(
    data: Path,
    *,
    json: bool = False,
    report: Path | None = None,
    protocol: ProtocolName | None = None,
    rig: str | None = None,
) -> int:
    """Say what a data set holds and what is wrong with it.

    Args:
        data: A folder, or a YAML file that describes one.
        json: Print everything as JSON.
        report: Also write an HTML report.
        protocol: Use a paper's classes and split.
        rig: A rig file, or 'aligned' to skip registration.
    """
    try:
        result = duskdet.check(data, report=report, protocol=protocol, rig=rig)
    except InputError as error:
        if json:
            problem = {"severity": "error", "file": error.source, "message": error.cause, "line": error.line}
            _show({"pairs": 0, "objects": {}, "problems": [problem]}, json)
        raise
    _show(result, json)
    return int(result.errors > 0)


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
        _show(run.metrics if json else run, json)


@app.command
def evaluate(
    data: Path,
    *,
    model: str,
    split: Literal["train", "val", "test", "all"] | None = None,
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
) -> None:
    """Score a model on labelled data.

    Args:
        data: A folder, or a YAML file that describes one.
        model: A bundled model, run folder, weights file or export.
        split: By default val; failing that test; failing that everything.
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
    """
    detector = duskdet.load(model, runtime, precision, suppression)
    result = duskdet.evaluate(
        data,
        detector,
        split=split,
        only=only,
        report=report,
        rule=rule,
        protocol=protocol,
        fold=fold,
        rig=rig,
        in_depth=in_depth,
    )
    _show(result, json)


@app.command
def predict(
    *,
    visible: Path | None = None,
    infrared: Path | None = None,
    stacked: Path | None = None,
    out: Path,
    model: str = "street",
    rig: str | None = None,
    min_score: float | None = None,
    draw: Path | None = None,
    format: Literal["jsonl", "csv", "geojson", "coco", "yolo"] | None = None,
    cluster: str | None = None,
    runtime: Runtime = "auto",
    precision: Precision = "auto",
    suppression: SuppressionMethod | None = None,
) -> int:
    """Find objects in images or maps. After a kill, the same command carries on.

    Args:
        visible: A file, folder or pattern.
        infrared: Likewise. Either camera may be left out.
        stacked: Images with the bands R, G, B and infrared.
        out: A .jsonl, .csv, .geojson or .json (COCO) file; with --format yolo, a folder.
        model: A bundled model, run folder, weights file or export.
        rig: A rig file, or 'aligned' to skip registration.
        min_score: By default the threshold stored with the model.
        draw: A folder for pictures of the detections.
        format: By default from the name of the output.
        cluster: The address of a Ray cluster, or 'local'.
        runtime: By default the fastest that is installed.
        precision: By default the fastest that was checked.
        suppression: In place of the model's own.
    """
    detector = duskdet.load(model, runtime, precision, suppression)
    done = duskdet.predict(
        visible,
        infrared,
        stacked=stacked,
        out=out,
        model=detector,
        rig=rig,
        min_score=min_score,
        draw=draw,
        format=format,
        cluster=cluster,
    )
    log.info("Wrote the results for %d pair%s to %s", done.pairs, "s" * (done.pairs != 1), out)
    return int(bool(done.errors))


@app.command
def register(*, visible: Path, infrared: Path, out: Path, points: Path | None = None) -> None:
    """Estimate how the infrared camera's pixels map onto the visible one's.

    Args:
        visible: A file, folder or pattern.
        infrared: Likewise.
        out: The rig file to write. An overlay picture goes beside it.
        points: Fit to these matching points: CSV with infrared_x, infrared_y, visible_x, visible_y.
    """
    from duskdet.api.register import overlay_path

    print(duskdet.register(visible, infrared, out, points).model_dump_json())
    log.info("Wrote %s. In %s the magenta edges should follow the picture's outlines.", out, overlay_path(out))


@app.command
def track(
    *,
    visible: str | None = None,
    infrared: str | None = None,
    out: Path,
    model: str = "street",
    draw: Path | None = None,
    rig: str | None = None,
    min_score: float | None = None,
    fps: float | None = None,
    infrared_fps: float | None = None,
    offset_s: float = 0,
    seconds: float | None = None,
    runtime: Runtime = "auto",
    precision: Precision = "auto",
) -> None:
    """Follow objects through paired video.

    Args:
        visible: A video, a folder of frames, a camera number or a URL.
        infrared: Likewise. Either camera may be left out.
        out: A .jsonl file, or .txt for MOT.
        model: A bundled model, run folder, weights file or export.
        draw: A video file for the annotated frames.
        rig: A rig file, or 'aligned' to skip registration.
        min_score: The score that starts a track. By default the model's threshold.
        fps: The rate of a folder of frames. By default 25.
        infrared_fps: Match folders by time, the infrared one having this rate, and not by name.
        offset_s: How much later the infrared recording began.
        seconds: Stop after this much of the source.
        runtime: By default the fastest that is installed.
        precision: By default the fastest that was checked.
    """
    detector = duskdet.load(model, runtime, precision)
    duskdet.track(
        visible,
        infrared,
        out=out,
        model=detector,
        draw=draw,
        rig=rig,
        min_score=min_score,
        fps=fps,
        infrared_fps=infrared_fps,
        offset_s=offset_s,
        seconds=seconds,
    )


@app.command
def export(
    *,
    model: str,
    out: Path,
    format: Literal["onnx", "openvino"] = "onnx",
    int8: bool = False,
    data: Path | None = None,
    json: bool = False,
) -> None:
    """Write a model for another runtime, if it proves as good as its source.

    Args:
        model: A bundled model, run folder or weights file.
        out: A .onnx file; for OpenVINO a folder or a .xml file.
        format: The kind of export.
        int8: Quantise to 8 bits.
        data: Labelled pairs to calibrate and check on. A run folder knows its own.
        json: Print the comparison as JSON.
    """
    _show(duskdet.export(model, out, format, int8=int8, data=data), json)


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
    _show(result, json)
    log.info("The tables and the report are in %s", result.path)


@app.command
def info(model: str | None = None, *, json: bool = False) -> None:
    """List the presets and bundled models, or give the size and cost of one.

    Args:
        model: A preset, bundled model, run folder, weights file or export.
        json: Print as JSON.
    """
    _show(duskdet.info(model), json)


class _Messages(logging.Handler):
    """Looks up standard error for each message, as a progress bar may have taken it over."""

    def emit(self, record: logging.LogRecord) -> None:
        level = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        print(level + record.getMessage(), file=sys.stderr)


def run(arguments: list[str]) -> int:
    """The exit code: 0 for success, 1 for bad input, 2 for bad usage."""
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    try:
        return app(arguments, exit_on_error=False, print_error=False) or 0
    except (CycloptsError, UsageError) as error:
        log.error("%s", " ".join(str(error).split()))
        return 2
    except DuskdetError as error:
        log.error("%s", error)
    except OSError as error:
        log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error)
    except KeyboardInterrupt:
        log.error("interrupted")
        return 130
    return 1


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    sys.exit(run(sys.argv[1:]))
