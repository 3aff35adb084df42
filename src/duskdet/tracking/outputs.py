"""Writing tracks, events and the drawn video as they are found."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

from duskdet.errors import UsageError
from duskdet.io import files
from duskdet.results import writers
from duskdet.results.formats import mot
from duskdet.results.rows import rows
from duskdet.tracking import overlay, video_writer
from duskdet.tracking.settings import RigSettings
from duskdet.tracking.streams import Step
from duskdet.tracking.totals import Tally

STANDARD_OUTPUT = "-"


class LineFile:
    """A text file that grows by whole lines, each handed to the system at once. So even a kill loses nothing."""

    def __init__(self, path: Path) -> None:
        self._path, self._length = path, 0

    def __enter__(self) -> Self:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._path.open("xb", buffering=0)
        return self

    def __exit__(self, *_: object) -> None:
        with files.naming(self._path), self._file:
            os.fsync(self._file.fileno())

    def write(self, lines: str) -> None:
        unwritten = content = lines.encode()
        with files.naming(self._path):
            try:
                while unwritten:
                    unwritten = unwritten[self._file.write(unwritten) :]
            except OSError:
                self._file.truncate(self._length)
                raise
        self._length += len(content)


class Outputs:
    """Claims every output, so that a taken name is refused before any work is done."""

    def __init__(self, rigs: list[RigSettings], events: str | Path | None, points: bool) -> None:
        self._rigs, self._points = rigs, points
        self._events_to_stdout = str(events) == STANDARD_OUTPUT
        self._events_path = None if events is None or self._events_to_stdout else Path(events)
        self.tallies = {rig.name: Tally(rig) for rig in rigs}
        self._files: dict[Path, LineFile] = {}
        self._videos: dict[Path, video_writer.VideoWriter] = {}
        self._tracks_paths = list(dict.fromkeys(rig.out for rig in rigs if rig.out))
        self._check()

    def _check(self) -> None:
        for path in self._tracks_paths:
            shared = sum(rig.out == path for rig in self._rigs) > 1
            if writers.format_of(path, ("jsonl", "mot")) == "mot" and shared:
                raise UsageError(f"{path}: a MOT file holds one rig; give each rig its own `out:`, or write .jsonl")
        if self._events_path:
            writers.format_of(self._events_path, ("jsonl",))
        for rig in self._rigs:
            if rig.draw:
                video_writer.check_name(rig.draw)
            if not (rig.out or rig.draw or rig.lines or rig.zones or self._events_path or self._events_to_stdout):
                raise UsageError("give --out, --events or --draw, or a line or zone to count at")
        resolved = [path.resolve() for path in self.paths]
        for path in self.paths:
            if resolved.count(path.resolve()) > 1:
                raise UsageError(f"{path}: is given for two outputs")

    @property
    def paths(self) -> list[Path]:
        return [*self._tracks_paths, *filter(None, [self._events_path, *(rig.draw for rig in self._rigs)])]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        with ExitStack() as stack:
            for path in self.paths:
                stack.enter_context(files.claim(path))
            yield

    @contextmanager
    def opened(self, rates: list[float]) -> Iterator[None]:
        """`rates` are the frame rates of the rigs."""
        try:
            with ExitStack() as stack:
                for rig, fps in zip(self._rigs, rates, strict=True):
                    if rig.draw:
                        self._videos[rig.draw] = stack.enter_context(video_writer.VideoWriter(rig.draw, fps))
                for path in filter(None, [*self._tracks_paths, self._events_path]):
                    self._files[path] = stack.enter_context(LineFile(path))
                yield
        except BaseException:
            # Empty files would only stand in the way of the next attempt.
            if not any(tally.frames for tally in self.tallies.values()):
                for path in self._files:
                    if not path.stat().st_size:
                        path.unlink()
            raise

    def add(self, step: Step) -> None:
        rig, tally = step.rig, self.tallies[step.rig.name]
        if step.events:
            lines = "".join(json.dumps(event) + "\n" for event in step.events)
            if self._events_path:
                self._files[self._events_path].write(lines)
            elif self._events_to_stdout:
                sys.stdout.write(lines)
                sys.stdout.flush()
        if step.pair is not None and rig.out:
            as_mot = rig.out.suffix.lower() == ".txt"
            self._files[rig.out].write(mot.lines(step.number, step.found) if as_mot else self._json_line(step))
        tally.add(step)
        if step.pair is not None and rig.draw:
            self._videos[rig.draw].add(partial(overlay.draw, step, tally.lines(), tally.zones(), self._points))

    def _json_line(self, step: Step) -> str:
        """A line of `predict`, with the time, the rig's name and the ground positions."""
        pair = step.pair
        assert pair is not None
        line: dict[str, Any] = {"id": pair.id, "width": pair.size[0], "height": pair.size[1]}
        line["time_s"] = round(pair.time_s or 0, 4)
        if step.rig.name is not None:
            line["rig"] = step.rig.name
        line["detections"] = rows(step.found, self._points)
        for detection, place in zip(line["detections"], step.ground, strict=False):
            detection |= place
        return json.dumps(line) + "\n"
