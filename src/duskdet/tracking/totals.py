"""Counting events, and what `track` returns."""

from collections import Counter
from typing import Literal, NotRequired, Self

from typing_extensions import TypedDict

from duskdet.tracking.settings import RigSettings
from duskdet.tracking.streams import Step
from duskdet.types.result import TypedResult


class LineTotal(TypedDict):
    rig: NotRequired[str]
    line: int
    left: int
    right: int
    classes: dict[str, dict[Literal["left", "right"], int]]


class ZoneTotal(TypedDict):
    rig: NotRequired[str]
    zone: int
    entered: int
    left: int
    inside: int
    mean_dwell_s: float | None
    """Of those that left."""
    classes: dict[str, int]
    """Of those that entered."""


class Totals(TypedResult):
    frames: int
    dropped: int
    """Live frames that came faster than detection ran."""
    gaps: int
    lines: list[LineTotal]
    zones: list[ZoneTotal]

    def sentences(self) -> list[str]:
        said = []
        for line in self.lines:
            classes = {name: sum(counts.values()) for name, counts in line["classes"].items()}
            counts = f"{line['left']} to the left, {line['right']} to the right{_listed(classes)}"
            said.append(f"{line.get('rig', '')} line {line['line']}: {counts}".lstrip())
        for zone in self.zones:
            counts = f"{zone['entered']} entered{_listed(zone['classes'])}, {zone['left']} left"
            if zone["mean_dwell_s"] is not None:
                counts += f" after {zone['mean_dwell_s']:.1f} s on average"
            said.append(f"{zone.get('rig', '')} zone {zone['zone']}: {counts}, {zone['inside']} inside".lstrip())
        return said


def _listed(counts: dict[str, int]) -> str:
    return f" ({', '.join(f'{name} {count}' for name, count in counts.items())})" if counts else ""


class TrackedFrames(int):
    """The number of frames that were tracked, with the `totals` of their events."""

    totals: Totals

    @classmethod
    def of(cls, totals: Totals) -> Self:
        frames = cls(totals.frames)
        frames.totals = totals
        return frames


class Tally:
    """The running counts of one rig."""

    def __init__(self, rig: RigSettings) -> None:
        self._name = rig.name
        self.frames = self.gaps = 0
        self._crossed = [Counter[tuple[str, str]]() for _ in rig.lines]
        """By class and direction."""
        self._entered = [Counter[str]() for _ in rig.zones]
        self._left, self._dwell_s = [0] * len(rig.zones), [0.0] * len(rig.zones)

    def add(self, step: Step) -> None:
        self.frames += step.pair is not None
        for event in step.events:
            match event["event"]:
                case "cross":
                    self._crossed[event["line"]][event["class"], event["direction"]] += 1
                case "enter":
                    self._entered[event["zone"]][event["class"]] += 1
                case "leave":
                    self._left[event["zone"]] += 1
                    self._dwell_s[event["zone"]] += event["dwell_s"]
                case "gap_start":
                    self.gaps += 1

    def lines(self) -> list[LineTotal]:
        totals = []
        for index, crossed in enumerate(self._crossed):
            total = LineTotal(line=index, left=0, right=0, classes={})
            for name in sorted({name for name, _ in crossed}):
                total["classes"][name] = {"left": crossed[name, "left"], "right": crossed[name, "right"]}
                total["left"] += crossed[name, "left"]
                total["right"] += crossed[name, "right"]
            if self._name is not None:
                total["rig"] = self._name
            totals.append(total)
        return totals

    def zones(self) -> list[ZoneTotal]:
        totals = []
        for index, (entered, left) in enumerate(zip(self._entered, self._left, strict=True)):
            total = ZoneTotal(
                zone=index,
                entered=entered.total(),
                left=left,
                inside=entered.total() - left,
                mean_dwell_s=round(self._dwell_s[index] / left, 3) if left else None,
                classes=dict(sorted(entered.items())),
            )
            if self._name is not None:
                total["rig"] = self._name
            totals.append(total)
        return totals


def summed(tallies: list[Tally], dropped: int) -> Totals:
    return Totals(
        frames=sum(tally.frames for tally in tallies),
        dropped=dropped,
        gaps=sum(tally.gaps for tally in tallies),
        lines=[line for tally in tallies for line in tally.lines()],
        zones=[zone for tally in tallies for zone in tally.zones()],
    )
