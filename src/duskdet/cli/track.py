"""The command that follows objects through video."""

from pathlib import Path

import duskdet
from duskdet.cli.app import app
from duskdet.settings import Precision, Runtime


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
