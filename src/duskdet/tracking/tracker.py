"""Giving detections stable ids: ByteTrack's two-stage matching (Zhang et al. 2022) on a Kalman filter."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from duskdet.ops import boxes
from duskdet.types import Array, Detections

LOST_S = 1.5
"""How long a track waits for its object."""
WEAK_SHARE = 0.5
"""Detections down to this share of the threshold may continue a track, though not start one."""
_MEASURED = 0.08
"""How far a detection strays, as a share of the object's size."""
_ACCELERATION = 2.0
"""How fast objects change speed, in object sizes per second squared."""
_FIRST_SPEED = 8.0
_TRACK = np.dtype(
    [
        ("id", "i8"),
        ("class_id", "i8"),
        ("seen_s", "f8"),
        ("hits", "i8"),
        ("centre", "f8", 2),
        ("speed", "f8", 2),
        ("sides", "f8", 2),
        ("spread", "f8", (2, 2)),
    ]
)


class Tracker:
    """Constant velocity for the centre, one covariance for both axes, and a running mean for the size."""

    def __init__(self, min_score: float) -> None:
        self._min_score = min_score
        self._tracks = np.zeros(0, _TRACK)
        self._time_s = 0.0
        self._next_id = 1

    def update(self, found: Detections, time_s: float) -> Detections:
        """The detections that belong to a track, with `track` set."""
        previous_s = self._time_s
        self._advance(time_s)
        tracks, strong = self._tracks, found.score >= self._min_score
        owner = np.full(len(found), -1)
        # Small fast objects may not overlap from frame to frame, so the later rounds widen the boxes.
        for candidates, eligible, widen, least in (
            (strong, tracks["hits"] > 0, 1.3, 0.2),
            (~strong, (tracks["seen_s"] == previous_s) & (tracks["hits"] > 1), 1.0, 0.4),
            (strong, tracks["hits"] > 0, 3.0, 0.15),
        ):
            eligible[owner[owner >= 0]] = False
            rows, columns = np.flatnonzero(candidates & (owner < 0)), np.flatnonzero(eligible)
            if len(rows) and len(columns):
                own, other = self._assign(found[rows], tracks[columns], widen, least)
                owner[rows[own]] = columns[other]
        matched = owner >= 0
        self._correct(owner[matched], found[matched], time_s)
        born = strong & ~matched
        owner[born] = len(tracks) + np.arange(born.sum())
        self._start(found[born], time_s)
        return replace(found[owner >= 0], track=self._tracks["id"][owner[owner >= 0]])

    def _advance(self, time_s: float) -> None:
        step, self._time_s = time_s - self._time_s, time_s
        unseen = time_s - step - self._tracks["seen_s"]
        # A track of one detection is as likely a false alarm, and does not wait long.
        tracks = self._tracks = self._tracks[unseen <= np.where(self._tracks["hits"] > 1, LOST_S, 0.15)]
        motion, push = np.array([[1, step], [0, 1]]), _ACCELERATION * np.array([step**2 / 2, step])
        tracks["centre"] += step * tracks["speed"]
        tracks["spread"] = motion @ tracks["spread"] @ motion.T + np.outer(push, push)

    @staticmethod
    def _assign(found: Detections, tracks: Array, widen: float, least: float) -> tuple[Array, Array]:
        seen = boxes.around(found.centres, _extent(found) * widen / 2)
        fit = boxes.iou(seen[:, None], boxes.around(tracks["centre"], tracks["sides"] * widen / 2))
        fit *= (found.class_id[:, None] == tracks["class_id"]) & (fit >= least)
        own, other = linear_sum_assignment(fit, maximize=True)
        return own[fit[own, other] > 0], other[fit[own, other] > 0]

    def _correct(self, rows: Array, found: Detections, time_s: float) -> None:
        tracks = self._tracks[rows]
        gain = tracks["spread"][:, 0] / (tracks["spread"][:, :1, 0] + _MEASURED**2)
        surprise = found.centres - tracks["centre"]
        tracks["centre"] += gain[:, :1] * surprise
        tracks["speed"] += gain[:, 1:] * surprise
        tracks["spread"] -= gain[:, :, None] * tracks["spread"][:, None, 0]
        tracks["sides"] += 0.4 * (_extent(found) - tracks["sides"])
        tracks["seen_s"], tracks["hits"] = time_s, tracks["hits"] + 1
        self._tracks[rows] = tracks

    def _start(self, found: Detections, time_s: float) -> None:
        if not len(found):
            return
        new = np.zeros(len(found), _TRACK)
        new["id"], new["class_id"] = self._next_id + np.arange(len(found)), found.class_id
        new["centre"], new["sides"], new["spread"] = (
            found.centres,
            _extent(found),
            np.diag([_MEASURED, _FIRST_SPEED]) ** 2,
        )
        new["seen_s"], new["hits"] = time_s, 1
        self._tracks, self._next_id = np.concatenate([self._tracks, new]), self._next_id + len(found)


def _extent(found: Detections) -> Array:
    return found.xyxy[:, 2:] - found.xyxy[:, :2]
