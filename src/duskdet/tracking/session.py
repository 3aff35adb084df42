"""Running one or several rigs on one model, as a single stream of steps."""

import logging
import queue
import threading
import time
import weakref
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from duskdet.errors import DuskdetError, InputError
from duskdet.inference.detector import Detector
from duskdet.tracking.settings import RigSettings
from duskdet.tracking.sources import Sources, close_sources, open_sources
from duskdet.tracking.streams import RigTracker, Step

_POLL_S = 0.2
log = logging.getLogger(__name__)


class Session:
    """Opens the rigs' sources. The caller closes it."""

    def __init__(self, rig_settings: list[RigSettings], detector: Detector) -> None:
        self._trackers = [RigTracker(settings, detector, len(rig_settings) > 1) for settings in rig_settings]
        self.sources = open_sources(rig_settings)
        # Also if a caller drops the session unfinished: a thread that decodes while Python exits can crash it.
        self._close_sources = weakref.finalize(self, close_sources, self.sources)
        self.live = any(sources.live for sources in self.sources)
        self._closed = threading.Event()
        self._failures: dict[RigTracker, Exception] = {}
        self._threads: list[threading.Thread] = []

    def steps(self, seconds: float | None = None) -> Iterator[Step]:
        """Each rig's steps in order. A rig that fails does not stop the others; see `raise_errors`."""
        if len(self._trackers) > 1:
            return self._merged(seconds)
        [tracker], [sources] = self._trackers, self.sources
        sources.prepare(tracker.warm_up)
        return tracker.steps(sources, time.monotonic(), seconds)

    def raise_errors(self) -> None:
        """For the end of the run, if a rig failed, a file could not be read or a camera never answered."""
        errors = [*self._failures.values(), *(error for sources in self.sources for error in sources.errors)]
        if len(errors) > 1 and isinstance(errors[0], InputError):
            raise InputError(errors[0].source, f"{errors[0].cause} (the first of {len(errors)} errors)")
        if errors:
            raise errors[0]

    def close(self) -> None:
        self._closed.set()
        self._close_sources()
        for thread in self._threads:
            thread.join()

    def _merged(self, seconds: float | None) -> Iterator[Step]:
        with ThreadPoolExecutor(len(self._trackers)) as pool:
            list(pool.map(self._prepare, self._trackers, self.sources))
        steps: queue.Queue[Step | None] = queue.Queue(2 * len(self._trackers))
        origin_s = time.monotonic()
        for tracker, sources in zip(self._trackers, self.sources, strict=True):
            if tracker not in self._failures:
                arguments = tracker, tracker.steps(sources, origin_s, seconds), steps
                self._threads.append(threading.Thread(target=self._run, args=arguments, daemon=True))
                self._threads[-1].start()
        for _ in self._threads:
            yield from iter(steps.get, None)

    def _prepare(self, tracker: RigTracker, sources: Sources) -> None:
        try:
            sources.prepare(tracker.warm_up)
        except DuskdetError as error:
            self._fail(tracker, error)

    def _run(self, tracker: RigTracker, own: Iterator[Step], steps: "queue.Queue[Step | None]") -> None:
        try:
            for step in own:
                if not self._put(steps, step):
                    return
        except Exception as error:
            self._fail(tracker, error)
        self._put(steps, None)

    def _put(self, steps: "queue.Queue[Step | None]", step: Step | None) -> bool:
        while not self._closed.is_set():
            try:
                steps.put(step, timeout=_POLL_S)
            except queue.Full:
                continue
            return True
        return False

    def _fail(self, tracker: RigTracker, error: Exception) -> None:
        log.error("%s has stopped: %s", tracker.settings.name, error)
        self._failures[tracker] = error
        self.sources[self._trackers.index(tracker)].close()
