"""Live cameras: staying connected, and pairing their frames as they come."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass

import cv2

from duskdet.errors import DuskdetError
from duskdet.tracking.decoding import READ_TIMEOUT_S, Decoded, Decoder
from duskdet.types import Array, Camera, Pair, Size, size_of

MAX_WAIT_S = 0.5
"""A frame that has waited this long for detection is dropped, so that results never fall further behind."""
AWAY_S = 0.5
"""A camera is away when it has sent nothing for this long, or for three of its frames if they take longer."""
FIRST_RETRY_S, LAST_RETRY_S = 0.25, 4.0
"""The pause before each attempt to reconnect doubles, from the first to the last."""
_HEARTBEAT_S = 0.25
_MAX_FAILED_READS = 100
_MAX_NETWORK_DELAY_S = 0.25
_PARTNER_WAIT_S = 0.025
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class _LiveFrame:
    time_s: float
    """On the monotonic clock."""
    pixels: Array


class LiveFeed:
    """Reads one camera on a thread of its own, and reconnects whenever it is lost.

    `arrived` guards `waiting` and `dropped`, and is notified of each frame. The feeds of a rig share it.
    """

    def __init__(
        self,
        name: str,
        connect: Callable[[], Decoder],
        convert: Callable[[Array], Array | None],
        arrived: threading.Condition,
    ) -> None:
        self.name = name
        self.waiting: deque[_LiveFrame] = deque()
        self.dropped = 0
        self.newest_s: float | None = None
        self.period_s = 0.04
        self.fps: float | None = None
        self.length = 0
        """Above 0 if the source turned out to be a file, which is not read here."""
        self.error: Exception | None = None
        """Why the last attempt to connect failed."""
        self.tried = threading.Event()
        """Set at the first frame, or when the first attempt has failed."""
        self._connect, self._convert, self._arrived = connect, convert, arrived
        self._size: Size | None = None
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def is_away(self, now_s: float) -> bool:
        return self.newest_s is None or now_s - self.newest_s > max(AWAY_S, 3 * self.period_s)

    def close(self) -> None:
        self._closed.set()

    def join(self, timeout_s: float) -> None:
        self._thread.join(timeout_s)

    def _run(self) -> None:
        pause_s = FIRST_RETRY_S
        while not self._closed.is_set():
            before = self.newest_s
            try:
                start_s = time.monotonic()
                with closing(self._connect()) as decoder:
                    if not self.tried.is_set():
                        self.fps, self.length = decoder.fps, decoder.length
                    if self.length:
                        self.close()
                    self._receive(decoder, time.monotonic() - start_s)
            except (DuskdetError, cv2.error, OSError) as error:
                self.error = error
            self.tried.set()
            if self.newest_s != before and not self._closed.is_set():
                log.warning("%s: the connection was lost; reconnecting", self.name)
                pause_s = FIRST_RETRY_S
            self._closed.wait(pause_s)
            pause_s = min(2 * pause_s, LAST_RETRY_S)

    def _receive(self, decoder: Decoder, opening_s: float) -> None:
        stamp: float | None = None
        resized = False
        for decoded in _after_backlog(self._frames(decoder), opening_s):
            time_s = now_s = time.monotonic()
            if stamp is not None and self.newest_s is not None:
                if decoded.time_s > stamp:
                    # The camera's own clock evens out the network's delays, as long as it keeps up with ours.
                    time_s = min(max(self.newest_s + decoded.time_s - stamp, now_s - _MAX_NETWORK_DELAY_S), now_s)
                step_s = time_s - self.newest_s
                # Quick to learn that a camera is slow, or it would be taken as away after each frame.
                self.period_s = max(0.9 * self.period_s + 0.1 * step_s, min(step_s / 2, 4 * self.period_s))
            stamp, pixels = decoded.time_s, self._convert(decoded.pixels)
            if pixels is None:
                continue
            self._size = self._size or size_of(pixels)
            if size_of(pixels) != self._size:
                if not resized:
                    log.warning("%s: now sends %dx%d; resizing to %dx%d", self.name, *size_of(pixels), *self._size)
                pixels, resized = cv2.resize(pixels, self._size, interpolation=cv2.INTER_AREA), True
            self._add(_LiveFrame(time_s, pixels))

    def _frames(self, decoder: Decoder) -> Iterator[Decoded]:
        """Until the connection is lost. A read also fails for a damaged frame, but then the next ones work."""
        failures, last_s = 0, time.monotonic()
        while failures <= _MAX_FAILED_READS and not self._closed.is_set():
            decoded = decoder.read()
            # A read that times out may still return an old frame, which the decoder had held back.
            if time.monotonic() - last_s >= 0.95 * READ_TIMEOUT_S:
                return
            if decoded is None:
                failures += 1
            else:
                yield decoded
                failures, last_s = 0, time.monotonic()

    def _add(self, frame: _LiveFrame) -> None:
        with self._arrived:
            self.waiting.append(frame)
            self.newest_s = frame.time_s
            while frame.time_s - self.waiting[0].time_s > MAX_WAIT_S:
                self.waiting.popleft()
                self.dropped += 1
            self._arrived.notify_all()
        self.tried.set()


def _after_backlog(frames: Iterator[Decoded], opening_s: float) -> Iterator[Decoded]:
    """FFmpeg studies a stream for seconds while it opens it, and then delivers those old frames all at once."""
    first = next(frames, None)
    if first is None:
        return
    if opening_s < _MAX_NETWORK_DELAY_S:
        yield first
    else:
        previous, asked_s = first, time.monotonic()
        for decoded in frames:
            had_to_wait = time.monotonic() - asked_s > 0.7 * (decoded.time_s - previous.time_s)
            if had_to_wait or decoded.time_s - first.time_s > opening_s:
                yield decoded
                break
            previous, asked_s = decoded, time.monotonic()
    yield from frames


class LiveCameras:
    """The feeds of one rig."""

    def __init__(self, feeds: dict[Camera, LiveFeed], arrived: threading.Condition) -> None:
        self.feeds, self._arrived = feeds, arrived
        self.dropped = 0
        """Frames that would have been tracked, had detection been faster."""
        self._current: dict[Camera, _LiveFrame] = {}
        self._time_s = 0.0
        self._closed = False

    def pairs(self) -> Iterator[Pair]:
        """A pair for each frame of the first camera that is not away, timed on the monotonic clock.

        While all are away, an empty pair comes a few times a second.
        """
        while not self._closed:
            with self._arrived:
                pair = self._next_pair()
            if pair:
                yield pair

    def forget_drops(self) -> None:
        with self._arrived:
            self.dropped = 0
            for feed in self.feeds.values():
                feed.dropped = 0

    def close(self) -> None:
        self._closed = True
        for feed in self.feeds.values():
            feed.close()

    def _next_pair(self) -> Pair | None:
        now_s = time.monotonic()
        present = [camera for camera, feed in self.feeds.items() if not feed.is_away(now_s)]
        if not present:
            if self._arrived.wait(_HEARTBEAT_S):
                return None
            self._time_s = time.monotonic()
            return Pair(time_s=self._time_s)
        lead = self.feeds[present[0]]
        if not lead.waiting:
            self._arrived.wait(_HEARTBEAT_S / 2)
            return None
        frame = lead.waiting.popleft()
        self.dropped += lead.dropped
        pixels = {present[0]: frame.pixels}
        lead.dropped = 0
        for camera in present[1:]:
            pixels[camera] = self._nearest(camera, frame.time_s).pixels
        self._current[present[0]] = frame
        self._time_s = max(frame.time_s, self._time_s + 0.001)
        return Pair(pixels.get("visible"), pixels.get("infrared"), time_s=self._time_s)

    def _nearest(self, camera: Camera, time_s: float) -> _LiveFrame:
        feed = self.feeds[camera]
        # Of two cameras that run in step, either one's frame may come a moment after the other's.
        self._arrived.wait_for(lambda: time_s - (feed.newest_s or 0) < feed.period_s / 2, _PARTNER_WAIT_S)
        feed.dropped = 0
        nearest = self._current.get(camera) or feed.waiting.popleft()
        while feed.waiting and abs(feed.waiting[0].time_s - time_s) <= abs(nearest.time_s - time_s):
            nearest = feed.waiting.popleft()
        self._current[camera] = nearest
        return nearest
