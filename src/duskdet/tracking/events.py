"""Lines and zones, and the events of tracked objects that cross, enter and leave them.

An object is where the centre of its box is. Its first step over a boundary counts at once. After that it must get
clear of the boundary before another step counts, so an object that jitters there counts once.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import cv2
import numpy as np
from pydantic import AfterValidator, BeforeValidator

from duskdet.errors import UsageError
from duskdet.types import Array, Detections, Size

Event = dict[str, Any]
Point = tuple[float, float]
CLEAR_SHARE, MIN_CLEAR_PX = 0.5, 8.0
"""An object is clear of a boundary at this share of its longer side, and at least this many pixels."""
MIN_SIGHTINGS = 3
"""Before an object can enter a zone, so that a brief false detection raises no alarm."""
_MAX_COORDINATE = 1e6


def _points(value: Any) -> list[Point]:
    """From "x1,y1,x2,y2", a flat sequence of numbers, or a sequence of points."""
    try:
        numbers = np.array(value.split(",") if isinstance(value, str) else value, float).ravel()
    except (ValueError, TypeError):
        numbers = np.array([np.nan])
    if len(numbers) % 2 or not (np.abs(numbers) < _MAX_COORDINATE).all():
        raise ValueError("expected pixel coordinates as X1,Y1,X2,Y2,...")
    return [(x, y) for x, y in numbers.reshape(-1, 2).tolist()]


def _checked_line(points: tuple[Point, ...]) -> tuple[Point, ...]:
    if len(points) != 2 or points[0] == points[1]:
        raise ValueError("a line needs two different points, as X1,Y1,X2,Y2")
    return points


def _checked_zone(points: tuple[Point, ...]) -> tuple[Point, ...]:
    if len(set(points)) < 3:
        raise ValueError("a zone needs at least three corners, as X1,Y1,X2,Y2,X3,Y3")
    import shapely

    if not shapely.Polygon(points).is_valid:
        raise ValueError("the zone's outline crosses itself or encloses nothing; give its corners in order around it")
    return points


Line = Annotated[tuple[Point, ...], BeforeValidator(_points), AfterValidator(_checked_line)]
Zone = Annotated[tuple[Point, ...], BeforeValidator(_points), AfterValidator(_checked_zone)]


def check_in_picture(lines: Sequence[Line], zones: Sequence[Zone], size: Size) -> None:
    """A line or zone that nothing can reach would count 0 all night."""
    for kind, outlines in (("line", lines), ("zone", zones)):
        for index, outline in enumerate(outlines):
            low, high = np.min(outline, 0), np.max(outline, 0)
            if (high <= 0).any() or (low >= size).any() or (high <= 1).all():
                raise UsageError(
                    f"{kind} {index} is not within the picture of {size[0]}x{size[1]}; give it in that picture's pixels"
                )


@dataclass
class _Side:
    """On which side of one boundary one object counts as being."""

    counted: int = 0
    """1 or -1; 0 until it is known."""
    actual: int = 0
    clear: bool = True
    """Whether it has been clear of the boundary since it was last counted."""
    stepped_s: float = 0.0
    """When it last stepped over."""
    counted_s: float = 0.0
    between_ends: bool = False
    """Of a line: whether that step was between its ends."""

    def observe(self, distance: float, time_s: float) -> bool:
        """Note the signed distance from the boundary. True if the object has stepped over."""
        before = self.actual
        if distance:
            self.actual = 1 if distance > 0 else -1
        if self.actual != before:
            self.stepped_s = time_s
        return self.actual == -before != 0

    def settle(self, is_clear: bool) -> bool:
        """True if the object now counts as being on the other side."""
        changed = self.actual == -self.counted != 0 and (self.clear or is_clear)
        if changed:
            self.counted, self.clear = self.actual, False
        self.clear |= is_clear
        return changed


@dataclass
class _Object:
    track: int
    lines: list[_Side]
    zones: list[_Side]
    centre: Point
    seen_s: float = 0.0
    sightings: int = 0
    votes: dict[str, int] = field(default_factory=dict)
    """How often it was taken for each class."""
    ground: dict[str, float] = field(default_factory=dict)

    def event(self, kind: str, time_s: float, **details: Any) -> Event:
        name = max(self.votes, key=self.votes.__getitem__)
        return {"event": kind, "time_s": round(time_s, 4), "track": self.track, "class": name, **details, **self.ground}


class EventFinder:
    def __init__(self, lines: Sequence[Line], zones: Sequence[Zone]) -> None:
        self._lines = lines
        self._zones = [np.array(zone, np.float32) for zone in zones]
        self._objects: dict[int, _Object] = {}

    def update(self, found: Detections, time_s: float, ground: Sequence[dict[str, float]] = ()) -> list[Event]:
        """The events of one frame. `ground` holds further keys for each detection's events."""
        if not (len(found) and (self._lines or self._zones)):
            return []
        assert found.track is not None
        events: list[Event] = []
        margins: Array = np.maximum(CLEAR_SHARE * found.sides.max(1), MIN_CLEAR_PX)
        columns = found.track.tolist(), found.class_id.tolist(), found.centres.tolist(), margins.tolist()
        for row, (track, class_id, (x, y), margin) in enumerate(zip(*columns, strict=True)):
            if track not in self._objects:
                sides = [_Side() for _ in self._lines], [_Side(counted=-1) for _ in self._zones]
                self._objects[track] = _Object(track, *sides, (x, y))
            seen, name = self._objects[track], found.classes[class_id]
            seen.votes[name] = seen.votes.get(name, 0) + 1
            seen.seen_s, seen.sightings = time_s, seen.sightings + 1
            seen.ground = ground[row] if ground else {}
            events += self._crossings(seen, (x, y), margin)
            events += self._visits(seen, (x, y), margin)
            seen.centre = x, y
        return events

    def forget_all_but(self, tracks: Collection[int]) -> list[Event]:
        """An object whose track has ended left its zones when it was last seen."""
        events = []
        for track in [track for track in self._objects if track not in tracks]:
            lost = self._objects.pop(track)
            for index, side in enumerate(lost.zones):
                if side.counted == 1:
                    events.append(_leave(lost, index, lost.seen_s if side.actual == 1 else side.stepped_s))
        return events

    def _crossings(self, seen: _Object, centre: Point, margin: float) -> Iterator[Event]:
        for index, (line, side) in enumerate(zip(self._lines, seen.lines, strict=True)):
            along, right = _beside(line, centre)
            if side.observe(right, seen.seen_s):
                along_before, right_before = _beside(line, seen.centre)
                share = right_before / (right_before - right)
                side.between_ends = 0 <= along_before + share * (along - along_before) <= 1
            # An object that appears right on the line has not come from either side.
            if not side.counted and abs(right) > margin / 4:
                side.counted = side.actual
            if side.settle(abs(right) > margin) and side.between_ends:
                direction = "right" if side.counted == 1 else "left"
                yield seen.event("cross", side.stepped_s, line=index, direction=direction)

    def _visits(self, seen: _Object, centre: Point, margin: float) -> Iterator[Event]:
        for index, (zone, side) in enumerate(zip(self._zones, seen.zones, strict=True)):
            depth = cv2.pointPolygonTest(zone, centre, True)
            side.observe(depth, seen.seen_s)
            if seen.sightings < MIN_SIGHTINGS or not side.settle(abs(depth) > margin):
                continue
            if side.counted == 1:
                side.counted_s = side.stepped_s
                yield seen.event("enter", side.stepped_s, zone=index)
            else:
                yield _leave(seen, index, side.stepped_s)


def _leave(seen: _Object, zone: int, time_s: float) -> Event:
    return seen.event("leave", time_s, zone=zone, dwell_s=round(time_s - seen.zones[zone].counted_s, 4))


def _beside(line: Line, point: Point) -> tuple[float, float]:
    """How far along the line a point is, from 0 to 1, and how many pixels to its right, as seen from its start."""
    (x1, y1), (x2, y2) = line
    length = math.hypot(x2 - x1, y2 - y1)
    x, y = point[0] - x1, point[1] - y1
    return (x * (x2 - x1) + y * (y2 - y1)) / length**2, (y * (x2 - x1) - x * (y2 - y1)) / length
