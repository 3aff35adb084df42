"""From one rig's pairs to tracks and events, while either camera may freeze, go dark or be away."""

import copy
import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial

import numpy as np

from duskdet.cameras import rigs
from duskdet.errors import DuskdetError
from duskdet.inference.classes import class_ids
from duskdet.inference.detector import Detector
from duskdet.inference.scale import ScaleMemory
from duskdet.machine import ordered_map
from duskdet.ops.preprocess import Canvas, prepare
from duskdet.tracking import addresses
from duskdet.tracking.events import Event, EventFinder, check_in_picture
from duskdet.tracking.ground import ground_locator
from duskdet.tracking.health import GapReporter
from duskdet.tracking.motion import CameraMotion, Thumbnail
from duskdet.tracking.settings import RigSettings
from duskdet.tracking.sources import Sources, Watched
from duskdet.tracking.stillness import Stillness
from duskdet.tracking.tracker import WEAK_SHARE, Tracker, solver
from duskdet.types import Array, Camera, Detections, Pair, Size

_GONE_AT_END_S = 0.3
"""When the sources end, an object that was not seen for this long has left its zones."""
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Step:
    """What one frame of one rig brought. Where no camera had a frame, it brought at most events."""

    rig: RigSettings
    events: list[Event]
    number: int = 0
    """Of the frame, from 1."""
    pair: Pair | None = None
    found: Detections = field(default_factory=Detections.empty)
    ground: list[dict[str, float]] = field(default_factory=list)
    """Each detection's longitude and latitude, where the camera's pose is known."""


@dataclass(frozen=True, eq=False)
class _Frame:
    pair: Pair
    faults: dict[Camera, str]
    canvas: Canvas | None = None
    """None if no camera had a frame."""
    thumbnail: Thumbnail | None = None
    is_unchanged: bool = False
    """Whether the picture is still the one that was last searched."""
    found: Detections | None = None
    """None unless it was searched."""


class RigTracker:
    """`shares_model` says that other rigs run at the same time."""

    def __init__(self, settings: RigSettings, detector: Detector, shares_model: bool) -> None:
        if settings.pixel_scale:
            # The copy shares the model.
            detector = copy.copy(detector)
            detector.spec = detector.spec.at_scale(settings.pixel_scale)
        self.settings, self._detector, self._shares_model = settings, detector, shares_model
        if not set(detector.spec.cameras) & set(settings.sources):
            detector.check_cameras(Pair(), addresses.shown(next(iter(settings.sources.values()))))
        self._class_ids = class_ids(detector.spec.classes, settings.classes)
        self._threshold = detector.threshold(settings.min_score)
        self._locator = ground_locator(settings)
        self._tracker, self._motion = Tracker(self._threshold), CameraMotion()
        self._finder, self._gaps = EventFinder(settings.lines, settings.zones), GapReporter(settings.name)
        self._stand_in = _StandIn(settings)
        self._scales = ScaleMemory()
        self._size: Size | None = None
        self._countable = False
        self._last_found = Detections.empty()

    def warm_up(self, pair: Pair) -> None:
        self._search(self._prepare((self._zoomed(pair, self._shares_model), None)), self._shares_model)
        solver()

    def steps(self, sources: Sources, origin_s: float, seconds: float | None) -> Iterator[Step]:
        """A live source is asked for a frame only when the last is done; a recorded one runs several at once."""
        errors: list[Exception] = []
        pairs = _until(sources.pairs(origin_s), seconds, errors)
        concurrent = self._shares_model or not sources.live
        completed = ((self._stand_in.complete(pair), frozen) for pair, frozen in pairs)
        watched = ((self._zoomed(pair, concurrent, not sources.live), frozen) for pair, frozen in completed)
        each = map if sources.live else ordered_map
        judged = _with_stillness(each(self._prepare, watched))
        number, time_s = 0, 0.0
        for frame in each(partial(self._search, concurrent=concurrent), judged):
            number += bool(frame.pair.id)
            time_s = frame.pair.time_s or 0
            step = self._step(frame, number, time_s)
            yield self._labelled(step, sources.live, time_s)
        gone = self._finder.forget_all_but(self._tracker.ids(time_s - _GONE_AT_END_S))
        yield self._labelled(Step(self.settings, gone), sources.live, time_s)
        if errors:
            raise errors[0]

    def _zoomed(self, pair: Pair, concurrent: bool, recorded: bool = False) -> Pair:
        """Called in the order of the frames, so that the choice does not depend on the threads."""
        if pair.visible is None and pair.infrared is None:
            return pair
        search = partial(self._detector.infer, concurrent=concurrent)
        return self._scales.zoomed(pair, self._detector.spec, search, also_familiar=recorded)

    def _prepare(self, watched: Watched) -> _Frame:
        pair, frozen = watched
        missing = dict.fromkeys(
            [camera for camera in self.settings.sources if getattr(pair, camera) is None], "missing"
        )
        if pair.visible is None and pair.infrared is None:
            return _Frame(pair, missing)
        spec = self._detector.spec
        canvas = prepare(pair, spec)
        faults = missing | dict(canvas.faults)
        if self._stand_in.is_blank(pair):
            faults["visible"] = "missing"
        if frozen and not faults and len(spec.cameras) == 2:
            canvas, faults = canvas.only("infrared" if frozen == "visible" else "visible"), {frozen: "frozen"}
        return _Frame(pair, faults, canvas, Thumbnail.of(canvas))

    def _search(self, frame: _Frame, concurrent: bool) -> _Frame:
        if frame.canvas is None or frame.is_unchanged:
            return frame
        return replace(frame, found=self._detector.infer(frame.canvas, self._threshold * WEAK_SHARE, concurrent))

    def _step(self, frame: _Frame, number: int, time_s: float) -> Step:
        pair, thumbnail = frame.pair, frame.thumbnail
        events = self._gaps.update(frame.faults, pair.id, time_s)
        if thumbnail is None:
            self._tracker.expire(time_s)
            return Step(self.settings, events + self._finder.forget_all_but(self._tracker.ids()))
        found = self._last_found = self._last_found if frame.found is None else frame.found
        self._note_pixels(pair)
        motion = self._motion.update(thumbnail, found)
        if self._class_ids is not None:
            found = found[np.isin(found.class_id, self._class_ids)]
        found = self._tracker.update(found, time_s, motion, thumbnail.extent)
        ground = self._locator.positions(pair, found) if self._locator else []
        if self._countable:
            events += self._finder.update(found, time_s, ground)
            events += self._finder.forget_all_but(self._tracker.ids())
        return Step(self.settings, events, number, pair, found, ground)

    def _note_pixels(self, pair: Pair) -> None:
        """Lines and zones are in visible pixels, which are unknown until that camera has sent a frame."""
        settings = self.settings
        has_outlines = bool(settings.lines or settings.zones)
        countable = has_outlines and (settings.visible is None or pair.visible is not None)
        if pair.size == self._size and countable == self._countable:
            return
        if self._size is not None:
            self._tracker.end_all()
        self._size, self._countable = pair.size, countable
        if countable:
            check_in_picture(settings.lines, settings.zones, pair.size)
        elif has_outlines:
            log.warning(
                "%s: lines and zones wait for this camera's first frame; with a rig file they need not",
                addresses.shown(settings.visible or ""),
            )

    def _labelled(self, step: Step, live: bool, now_s: float) -> Step:
        for event in step.events:
            if self.settings.name is not None:
                event["rig"] = self.settings.name
            if live:
                moment = datetime.now(UTC).timestamp() - (now_s - event["time_s"])
                event["utc"] = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
        return step


def _with_stillness(frames: Iterable[_Frame]) -> Iterator[_Frame]:
    stillness = Stillness()
    for frame in frames:
        yield replace(frame, is_unchanged=True) if frame.canvas and stillness.is_unchanged(frame.canvas) else frame


def _until(pairs: Iterable[Watched], seconds: float | None, errors: list[Exception]) -> Iterator[Watched]:
    """An error ends the pairs and is put aside, so that the frames under way are still finished."""
    try:
        for pair, frozen in pairs:
            if seconds is not None and (pair.time_s or 0) >= seconds:
                return
            yield pair, frozen
    except (DuskdetError, OSError) as error:
        errors.append(error)


class _StandIn:
    """While the visible camera is away, a black image stands in, so that results stay in its pixels."""

    def __init__(self, settings: RigSettings) -> None:
        self._blank: Array | None = None
        self._size: Size | None = None
        self._infrared_to_visible: Array | None = None
        rig = rigs.load_rig(settings.rig) if settings.rig and settings.visible and settings.infrared else None
        if isinstance(rig, rigs.Rig):
            self._size, self._infrared_to_visible = rig.visible_size, rig.homography

    def complete(self, pair: Pair) -> Pair:
        if pair.visible is not None and pair.infrared is not None:
            self._size, self._infrared_to_visible = pair.size, pair.infrared_to_visible
        if pair.visible is not None or pair.infrared is None or self._size is None:
            return pair
        if self._blank is None or self._blank.shape[:2] != self._size[::-1]:
            self._blank = np.zeros((self._size[1], self._size[0], 3), np.uint8)
        return replace(pair, visible=self._blank, infrared_to_visible=self._infrared_to_visible)

    def is_blank(self, pair: Pair) -> bool:
        return pair.visible is not None and pair.visible is self._blank
