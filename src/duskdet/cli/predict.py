"""The command that finds objects in images and maps."""

from pathlib import Path
from typing import Literal

import duskdet
from duskdet.cli.app import app, log
from duskdet.settings import Precision, Runtime
from duskdet.spec import SuppressionMethod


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
