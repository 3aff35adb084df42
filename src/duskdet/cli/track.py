"""The command that follows objects through video."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import duskdet
from duskdet.cli.app import app, log, show
from duskdet.errors import UsageError
from duskdet.settings import Device, Precision, Runtime

Several = Annotated[list[str] | None, Parameter(consume_multiple=True)]


@app.command
def track(
    *,
    visible: str | None = None,
    infrared: str | None = None,
    rigs: Path | None = None,
    out: Path | None = None,
    events: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    draw: Path | None = None,
    line: Several = None,
    zone: Several = None,
    classes: Several = None,
    model: str = "street",
    min_score: float | None = None,
    pixel_scale: float | None = None,
    rig: str | None = None,
    bands: str | None = None,
    white_level: float | None = None,
    palette: str | None = None,
    polarity: str | None = None,
    fps: float | None = None,
    infrared_fps: float | None = None,
    offset_s: float = 0,
    seconds: float | None = None,
    srt: Path | None = None,
    field_of_view: float | None = None,
    runtime: Runtime = "auto",
    precision: Precision = "auto",
    device: Device = "auto",
    json: bool = False,
) -> None:
    """Follow objects through paired video, and count them at lines and in zones.

    Args:
        visible: A video, a folder of frames, a camera number or a URL.
        infrared: Likewise. Either camera may be left out.
        rigs: A YAML file of several rigs, in place of --visible and --infrared.
        out: A file for the tracks: .jsonl, or .txt for MOT.
        events: A .jsonl file for the events, or - for standard output.
        draw: A video file for the annotated frames.
        line: X1,Y1,X2,Y2 in visible pixels. Crossings are counted, to the left or right as seen from X1,Y1.
        zone: X1,Y1,X2,Y2,X3,Y3,... in visible pixels. Entering and leaving are counted.
        classes: Follow only these classes.
        model: A bundled model, run folder, weights file or export.
        min_score: The score that starts a track. By default the model's threshold.
        pixel_scale: Network pixels per image pixel. Raise it for objects smaller than the model knows.
        rig: A rig file; or aligned, mirrored, upside-down or rotated if both cameras show the same view.
        bands: The bands of a folder's frames in order, such as blue,green,red.
        white_level: The value of white in visible frames of more than 8 bits.
        palette: Of false-colour infrared frames, such as jet. By default it is recognised.
        polarity: white-hot or black-hot. By default it is recognised.
        fps: The frame rate. By default a video's own, and 25 for a folder of frames.
        infrared_fps: The infrared frame rate. With it, folders are matched by time and not by name.
        offset_s: How much later the infrared recording began.
        seconds: Stop after this much of the source.
        srt: A DJI subtitle file, for ground positions. By default the one beside the video.
        field_of_view: The camera's diagonal field of view in degrees, in place of the subtitles' focal length.
        runtime: By default the fastest that is installed.
        precision: By default the fastest that was checked.
        device: By default a GPU, if there is one.
        json: Print the totals as JSON.
    """
    if json and events == "-":
        raise UsageError("--json and --events - both write to standard output; give --events a file")
    tracked = duskdet.track(
        visible,
        infrared,
        rigs=rigs,
        out=out,
        events=events,
        draw=draw,
        model=duskdet.load(model, runtime, precision, device=device, pixel_scale=pixel_scale, classes=classes),
        seconds=seconds,
        rig=rig,
        min_score=min_score,
        classes=classes,
        bands=bands,
        white_level=white_level,
        palette=palette,
        polarity=polarity,
        fps=fps,
        infrared_fps=infrared_fps,
        offset_s=offset_s,
        lines=line,
        zones=zone,
        srt=srt,
        field_of_view=field_of_view,
    )
    if events == "-":
        for sentence in tracked.totals.sentences():
            log.info("%s", sentence)
    elif json or tracked.totals.sentences():
        show(tracked.totals, json)
