"""`track`, `track_stream` and `track_events`."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TypedDict, Unpack

from duskdet.api.load import DEFAULT_MODEL, Model, as_detector
from duskdet.cameras.rigs import RigLike
from duskdet.errors import UsageError
from duskdet.inference.detector import Detector
from duskdet.progress import counted
from duskdet.tracking import settings
from duskdet.tracking.events import Event
from duskdet.tracking.outputs import Outputs
from duskdet.tracking.session import Session
from duskdet.tracking.streams import Step
from duskdet.tracking.totals import TrackedFrames, summed
from duskdet.types import Array, Detections, Pair

Source = str | Path | int | None
"""A video, a folder of frames, a camera number or a URL."""
Outline = str | Sequence[float] | Sequence[Sequence[float]] | Array
"""Pixels, as "x1,y1,x2,y2", as a flat sequence or as points."""
log = logging.getLogger(__name__)


class TrackOptions(TypedDict, total=False):
    """As the options of `duskdet track`. With a file of rigs, they are the defaults of each rig."""

    rig: RigLike
    min_score: float | None
    pixel_scale: float | None
    classes: Sequence[str] | None
    fps: float | None
    infrared_fps: float | None
    offset_s: float
    lines: Sequence[Outline] | None
    zones: Sequence[Outline] | None
    bands: str | Sequence[str | None] | None
    white_level: float | None
    palette: str | None
    polarity: str | None
    srt: str | Path | None
    field_of_view: float | None


def track(
    visible: Source = None,
    infrared: Source = None,
    *,
    rigs: str | Path | None = None,
    out: str | Path | None = None,
    events: str | Path | None = None,
    draw: str | Path | None = None,
    model: Model = DEFAULT_MODEL,
    seconds: float | None = None,
    **options: Unpack[TrackOptions],
) -> TrackedFrames:
    """Write tracks, events and a drawn video as they are found. Returns the number of frames, which has `.totals`.

    Live sources end after `seconds`, or at Ctrl-C. However the run ends, what was found until then is kept.
    """
    rig_settings = settings.gather(rigs, visible=visible, infrared=infrared, out=out, draw=draw, **options)
    _check_seconds(seconds)
    detector = _detector(model, rig_settings)
    outputs = Outputs(rig_settings, events, detector.spec.box_type == "points")
    with outputs.claimed(), closing(Session(rig_settings, detector)) as session:
        start = time.monotonic()
        try:
            with outputs.opened([sources.fps for sources in session.sources]):
                _write(session, seconds, outputs)
            session.raise_errors()
        except BaseException:
            _report(session, outputs, start, failed=True)
            raise
        return _report(session, outputs, start, failed=False)


def track_stream(
    visible: Source = None,
    infrared: Source = None,
    *,
    model: Model = DEFAULT_MODEL,
    seconds: float | None = None,
    **options: Unpack[TrackOptions],
) -> Iterator[tuple[Pair, Detections]]:
    """Each frame, with its detections and their `track` ids."""
    rig_settings = settings.gather(None, visible=visible, infrared=infrared, **options)
    _check_seconds(seconds)
    steps = _steps(Session(rig_settings, _detector(model, rig_settings)), seconds)
    return ((step.pair, step.found) for step in steps if step.pair is not None)


def track_events(
    visible: Source = None,
    infrared: Source = None,
    *,
    rigs: str | Path | None = None,
    model: Model = DEFAULT_MODEL,
    seconds: float | None = None,
    **options: Unpack[TrackOptions],
) -> Iterator[Event]:
    """Each event as it happens: the dictionaries that `track` writes to `events`. No file is written."""
    rig_settings = settings.gather(rigs, visible=visible, infrared=infrared, **options)
    _check_seconds(seconds)
    steps = _steps(Session(rig_settings, _detector(model, rig_settings)), seconds)
    return (event for step in steps for event in step.events)


def _detector(model: Model, rig_settings: list[settings.RigSettings]) -> Detector:
    """An open-vocabulary model is asked for the classes of all rigs."""
    return as_detector(model, [name for rig in rig_settings for name in rig.classes or ()])


def _check_seconds(seconds: float | None) -> None:
    if seconds is not None and not seconds >= 0:
        raise UsageError(f"seconds must be 0 or more, not {seconds}")


def _steps(session: Session, seconds: float | None) -> Iterator[Step]:
    with closing(session):
        yield from session.steps(seconds)
        session.raise_errors()


def _write(session: Session, seconds: float | None, outputs: Outputs) -> None:
    try:
        steps = session.steps(seconds)
        length = sum(sources.length for sources in session.sources)
        for step in steps if session.live else counted(steps, length, "Tracking"):
            outputs.add(step)
    except KeyboardInterrupt:
        # That is how a live run ends. A recording is left unfinished.
        if not session.live:
            raise


def _report(session: Session, outputs: Outputs, start: float, failed: bool) -> TrackedFrames:
    totals = summed(list(outputs.tallies.values()), sum(sources.dropped for sources in session.sources))
    if totals.dropped:
        log.warning("dropped %d frames", totals.dropped)
    if not failed:
        log.info("Tracked %d frames at %.0f a second", totals.frames, totals.frames / (time.monotonic() - start))
    elif totals.frames:
        log.info("%s", "\n".join([f"Kept what was found in {totals.frames} frames", *totals.sentences()]))
    return TrackedFrames.of(totals)
