"""The command that finds objects in images and maps."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import duskdet
from duskdet.cli.app import app, log
from duskdet.settings import Device, Precision, Runtime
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
    classes: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    pixel_scale: float | None = None,
    draw: Path | None = None,
    format: Literal["jsonl", "csv", "geojson", "gpkg", "shp", "kml", "coco", "yolo"] | None = None,
    bands: str | None = None,
    white_level: float | None = None,
    palette: str | None = None,
    polarity: str | None = None,
    field_of_view: float | None = None,
    cluster: str | None = None,
    runtime: Runtime = "auto",
    precision: Precision = "auto",
    device: Device = "auto",
    suppression: SuppressionMethod | None = None,
) -> int:
    """Find objects in images or maps. After a kill, the same command carries on.

    Args:
        visible: A file, folder or pattern.
        infrared: Likewise. Either camera may be left out.
        stacked: Images with the bands R, G, B and infrared.
        out: A .jsonl, .csv, .geojson, .gpkg, .shp, .kml or .json (COCO) file; with --format yolo, a folder.
        model: A bundled model, run folder, weights file or export; or a transformers detector, as hub:ID or a folder.
        rig: A rig file; or aligned, mirrored, upside-down or rotated, to skip registration.
        min_score: By default the threshold stored with the model.
        classes: Keep only the classes of these names. They are the prompt of an open-vocabulary model.
        pixel_scale: Network pixels per image pixel, in place of the chosen scale. Raise it for smaller objects.
        draw: A folder for pictures of the detections.
        format: By default from the name of the output.
        bands: The name of each band in order, such as blue,green,red,-,nir.
        white_level: The value that is white in a visible image of more than 8 bits.
        palette: Of a false-colour infrared picture.
        polarity: white-hot or black-hot.
        field_of_view: The diagonal of a drone's camera in degrees, if its photos' tags do not give it.
        cluster: The address of a Ray cluster, or 'local'.
        runtime: By default the fastest that is installed.
        precision: By default the fastest that was checked.
        device: By default CUDA if there is a GPU.
        suppression: In place of the model's own.
    """
    detector = duskdet.load(
        model, runtime, precision, suppression, device=device, pixel_scale=pixel_scale, classes=classes
    )
    done = duskdet.predict(
        visible,
        infrared,
        stacked=stacked,
        out=out,
        model=detector,
        rig=rig,
        min_score=min_score,
        classes=classes,
        draw=draw,
        format=format,
        bands=bands,
        white_level=white_level,
        palette=palette,
        polarity=polarity,
        field_of_view=field_of_view,
        cluster=cluster,
    )
    log.info("%s", done)
    return int(bool(done.errors))
