"""Noticing that a camera has frozen, and reporting each gap in a camera's frames."""

import logging

import cv2
import numpy as np

from duskdet.tracking.events import Event
from duskdet.types import CAMERAS, Array, Camera, Pair

FROZEN_AFTER = 5
"""Frames that one camera repeats while the other's picture changes."""
_STILL, _MOVING = 0.02, 0.1
"""Mean change in grey levels. A codec makes even a repeated frame flicker a little."""
log = logging.getLogger(__name__)


class FreezeWatch:
    def __init__(self) -> None:
        self._last: dict[Camera, tuple[Array, Array]] = {}
        self._repeats = dict.fromkeys(CAMERAS, 0)

    def frozen(self, pair: Pair) -> Camera | None:
        changes = [self._change(camera, getattr(pair, camera)) for camera in CAMERAS]
        for camera, own, other in zip(CAMERAS, changes, reversed(changes), strict=True):
            if own is not None and own > _STILL:
                self._repeats[camera] = 0
            elif own is not None and other is not None and other > _MOVING:
                self._repeats[camera] += 1
        frozen = [camera for camera in CAMERAS if self._repeats[camera] >= FROZEN_AFTER]
        # With the other camera gone too, a still picture is all that there is.
        return frozen[0] if len(frozen) == 1 and pair.visible is not None and pair.infrared is not None else None

    def _change(self, camera: Camera, pixels: Array | None) -> float | None:
        """None if there is no new frame, as when a slower camera's frame serves twice."""
        last = self._last.get(camera)
        if pixels is None or (last and last[0] is pixels):
            return None
        step = max(1, pixels.shape[1] // 160)
        sample = np.ascontiguousarray(pixels[::step, ::step, 1] if pixels.ndim == 3 else pixels[::step, ::step])
        if sample.dtype != np.uint8:
            sample = np.nan_to_num(sample.astype(np.float32))
        self._last[camera] = pixels, sample
        if not last or last[1].shape != sample.shape or last[1].dtype != sample.dtype:
            return np.inf
        change = cv2.absdiff(sample, last[1])
        # One small object that moves is enough to show that a camera lives.
        noise = 12 if pixels.dtype == np.uint8 else 0
        return np.inf if change.max() > noise else cv2.mean(change)[0]


class GapReporter:
    """A gap is a time in which a camera is missing, frozen or shows nothing."""

    def __init__(self, rig_name: str | None) -> None:
        self._prefix = f"{rig_name}: " if rig_name else ""
        self._faults: dict[Camera, str] = {}
        self._started_s: dict[Camera, float] = {}
        self._previous_s = 0.0

    def update(self, faults: dict[Camera, str], frame_id: str, time_s: float) -> list[Event]:
        events: list[Event] = []
        where = self._prefix + (f"frame {frame_id}" if frame_id else f"at {time_s:.1f} s")
        for camera in CAMERAS:
            fault, before = faults.get(camera), self._faults.get(camera)
            if fault == before:
                continue
            if fault is None:
                gap_s = time_s - self._started_s.pop(camera)
                log.warning("%s: the %s stream is back, after a gap of %.2f s", where, camera, gap_s)
                events.append(
                    {"event": "gap_end", "time_s": round(time_s, 4), "camera": camera, "gap_s": round(gap_s, 4)}
                )
                continue
            log.warning("%s: the %s stream is %s, and is treated as absent", where, camera, fault)
            if before is None:
                # With no frame at all, the gap is noticed some time after the last one.
                start_s = self._started_s[camera] = time_s if frame_id else self._previous_s
                events.append({"event": "gap_start", "time_s": round(start_s, 4), "camera": camera, "cause": fault})
        self._faults, self._previous_s = faults, time_s
        return events
