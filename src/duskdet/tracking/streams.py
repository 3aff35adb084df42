"""Detecting and tracking in a stream of pairs, in which either camera may freeze or go dark."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice

import cv2
import numpy as np

from duskdet.cameras import pairs, rigs
from duskdet.cameras.edges import View
from duskdet.cameras.rigs import RigLike
from duskdet.inference.detector import Detector
from duskdet.machine import ordered_map
from duskdet.ops import thermal
from duskdet.ops.preprocess import prepare, stretch
from duskdet.ops.sampling import evenly_spaced
from duskdet.tracking.tracker import WEAK_SHARE, Tracker
from duskdet.types import CAMERAS, Array, Camera, Detections, Pair, size_of

FROZEN_AFTER = 5
"""Frames that one camera repeats while the other's picture changes."""
_STILL, _MOVING = 0.02, 0.1
"""Mean change in grey levels. A codec makes even a repeated frame flicker a little."""
_REGISTER_FROM = 12
log = logging.getLogger(__name__)


class FreezeWatch:
    def __init__(self) -> None:
        self._last: dict[Camera, tuple[Array, Array]] = {}
        self._repeats = dict.fromkeys(CAMERAS, 0)

    def frozen(self, pair: Pair) -> list[Camera]:
        visible, infrared = (self._change(camera, getattr(pair, camera)) for camera in CAMERAS)
        for camera, own, other in (("visible", visible, infrared), ("infrared", infrared, visible)):
            if own is not None and own > _STILL:
                self._repeats[camera] = 0  # type: ignore[index]
            elif own is not None and other is not None and other > _MOVING:
                self._repeats[camera] += 1  # type: ignore[index]
        frozen = [camera for camera in CAMERAS if self._repeats[camera] >= FROZEN_AFTER]
        # With the other camera gone too, a still picture is all that there is.
        return frozen if len(frozen) == 1 and pair.visible is not None and pair.infrared is not None else []

    def _change(self, camera: Camera, pixels: Array | None) -> float | None:
        """None if there is no new frame, as when a slower camera's frame serves twice."""
        last = self._last.get(camera)
        if pixels is None or (last and last[0] is pixels):
            return None
        step = max(1, pixels.shape[1] // 160)
        sample = np.nan_to_num(
            (pixels[::step, ::step, 1] if pixels.ndim == 3 else pixels[::step, ::step]).astype(np.float32)
        )
        self._last[camera] = pixels, sample
        if not last or last[1].shape != sample.shape:
            return np.inf
        change = cv2.absdiff(sample, last[1])
        # One small object that moves is enough to show that a camera lives.
        return np.inf if change.max() > 12 or (pixels.dtype != np.uint8 and change.any()) else float(change.mean())


def registered(
    stream: Iterable[Pair], rig: RigLike, source: str, samples: Iterable[Pair] | None = None
) -> Iterator[Pair]:
    """The pairs with their rig, estimated from `samples` or else from the first frames in which both cameras work."""
    chosen = None if rig is None else rigs.load_rig(rig)
    known: dict[rigs.Sizes, tuple[Array, ...]] = {}
    stream = iter(stream)
    for pair in stream:
        ahead: list[Pair] = []
        if pair.visible is not None and pair.infrared is not None:
            sizes = size_of(pair.visible), size_of(pair.infrared)
            if rig is not None:
                known[sizes] = rigs.given(chosen, sizes, source)
            elif sizes not in known and _both_work(pair, sizes):
                ahead = [] if samples is not None else list(islice(stream, _REGISTER_FROM))
                views = [View.of(other) for other in chain([pair], ahead, samples or ()) if _both_work(other, sizes)]
                known[sizes], samples = rigs.estimated(evenly_spaced(views, rigs.SAMPLES), source), None
        for each in (pair, *ahead):
            if each.visible is None or each.infrared is None:
                yield each
            else:
                sizes = size_of(each.visible), size_of(each.infrared)
                yield pairs.with_rig(each, known.get(sizes, (stretch(sizes[1], sizes[0]),)))


def _both_work(pair: Pair, sizes: rigs.Sizes) -> bool:
    frames = pair.visible, pair.infrared
    return all(
        frame is not None and size_of(frame) == size and not thermal.fault(frame)
        for frame, size in zip(frames, sizes, strict=True)
    )


def track(
    detector: Detector, stream: Iterable[Pair], min_score: float | None, live: bool, expected: Iterable[Camera]
) -> Iterator[tuple[Pair, Detections]]:
    """A `live` stream is asked for a frame only when the last is done; a recorded one runs several at once."""
    threshold = detector.threshold(min_score)
    tracker, watch, expected = Tracker(threshold), FreezeWatch(), tuple(expected)

    def detect(item: tuple[Pair, list[Camera]]) -> tuple[Pair, Detections, dict[Camera, str]]:
        pair, frozen = item
        canvas = prepare(pair, detector.spec)
        faults = {camera: "missing" for camera in expected if getattr(pair, camera) is None} | dict(canvas.faults)
        if frozen and not faults and len(detector.spec.cameras) == 2:
            canvas, faults = canvas.only(CAMERAS[1 - CAMERAS.index(frozen[0])]), {frozen[0]: "frozen"}
        return pair, detector.infer(canvas, threshold * WEAK_SHARE, concurrent=not live), faults

    reported: dict[Camera, str] = {}
    watched = ((pair, watch.frozen(pair)) for pair in _in_one_frame(stream))
    for pair, found, faults in (map if live else ordered_map)(detect, watched):
        for camera in CAMERAS:
            if faults.get(camera) != reported.get(camera):
                state = f"{faults[camera]}, and is treated as absent" if camera in faults else "back"
                log.warning("frame %s: the %s stream is %s", pair.id, camera, state)
        reported = faults
        yield pair, tracker.update(found, pair.time_s or 0)


def _in_one_frame(stream: Iterable[Pair]) -> Iterator[Pair]:
    """While the visible camera is away, a black image stands in, so that results stay in its pixels."""
    stand_in = None
    for pair in stream:
        if pair.visible is not None and pair.infrared is not None:
            stand_in = pair
        elif pair.visible is None and stand_in is not None and stand_in.visible is not None:
            pair = replace(
                pair, visible=np.zeros_like(stand_in.visible), infrared_to_visible=stand_in.infrared_to_visible
            )
        yield pair
