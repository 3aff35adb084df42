"""Giving detections stable ids: ByteTrack's matching in rounds (Zhang et al. 2022) on a Kalman filter."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from duskdet.ops import boxes
from duskdet.types import Array, Detections, Window

LOST_S = 1.5
"""How long a track waits for its object."""
UNCONFIRMED_S = 0.15
"""Likewise for a track of one detection, which is as likely a false alarm."""
WEAK_SHARE = 0.5
"""Detections down to this share of the threshold may continue a track, though not start one."""
_DETECTION_NOISE = 0.08
"""How far a detection strays, as a share of the object's size."""
_ACCELERATION = 5.0
"""How fast objects change speed, in object sizes per second squared."""
_FIRST_SPEED = 8.0
"""How fast a new object may be, in object sizes per second."""
_MAX_REACH = 2.5
"""How far from where it was expected an object is ever looked for, in object sizes."""
_FIRST_COVARIANCE = np.diag([_DETECTION_NOISE, _FIRST_SPEED]) ** 2
_TRACK = np.dtype(
    [
        ("id", "i8"),
        ("class_id", "i8"),
        ("seen_s", "f8"),
        ("hits", "i8"),
        ("centre", "f8", 2),
        ("seen_centre", "f8", 2),
        ("speed", "f8", 2),
        ("sides", "f8", 2),
        ("covariance", "f8", (2, 2)),
    ]
)


class Tracker:
    """Constant velocity for the centre, one covariance for both axes, and a running mean for the size."""

    def __init__(self, min_score: float) -> None:
        self._min_score = min_score
        self._tracks = np.zeros(0, _TRACK)
        self._time_s: float | None = None
        self._step_s = np.inf
        self._next_id = 1

    def ids(self, seen_since_s: float = -np.inf) -> set[int]:
        """Of the tracks that have not ended."""
        return set(self._tracks["id"][self._tracks["seen_s"] >= seen_since_s].tolist())

    def update(
        self, found: Detections, time_s: float, motion: Array | None = None, view: Window | None = None
    ) -> Detections:
        """The detections that belong to a track, with `track` set.

        `motion` is the 2x3 transform by which the camera moved the picture since the last frame. A track ends when
        its object has left the `view`.
        """
        previous_s = time_s if self._time_s is None else self._time_s
        self.expire(time_s)
        self._predict(time_s - previous_s, motion)
        if self._time_s is not None:
            self._step_s = time_s - previous_s
        self._time_s = time_s
        strong = found.score >= self._min_score
        owner = np.full(len(found), -1)
        if len(found) and len(self._tracks):
            self._match(found, strong, owner, previous_s)
        born = strong & (owner < 0)
        if born.any():
            owner[born] = len(self._tracks) + np.arange(born.sum())
            self._start(found[born], time_s)
        owned = owner >= 0
        tracked = replace(found if owned.all() else found[owned], track=self._tracks["id"][owner[owned]])
        if view is not None and motion is None and len(tracked) < len(self._tracks):
            # Or whatever next comes in at that edge would take its id.
            self._tracks = self._tracks[(self._tracks["seen_s"] == time_s) | boxes.inside(self._tracks["centre"], view)]
        return tracked

    def expire(self, time_s: float) -> None:
        """End the tracks that have waited too long. Even in a time lapse, each waits for the next frame."""
        patience_s = np.where(self._tracks["hits"] > 1, LOST_S, UNCONFIRMED_S) + 1.01 * self._step_s
        waiting = time_s - self._tracks["seen_s"] <= patience_s
        if not waiting.all():
            self._tracks = self._tracks[waiting]

    def end_all(self) -> None:
        self._tracks = self._tracks[:0]

    def _predict(self, step_s: float, motion: Array | None) -> None:
        tracks = self._tracks
        transition, push = np.array([[1, step_s], [0, 1]]), _ACCELERATION * np.array([step_s**2 / 2, step_s])
        tracks["centre"] += step_s * tracks["speed"]
        tracks["covariance"] = transition @ tracks["covariance"] @ transition.T + push[:, None] * push
        if motion is not None:
            turn, shift = motion[:, :2], motion[:, 2]
            for point in ("centre", "seen_centre"):
                tracks[point] = tracks[point] @ turn.T + shift
            tracks["speed"] = tracks["speed"] @ turn.T
            tracks["sides"] *= np.hypot(*turn[0])

    def _match(self, found: Detections, strong: Array, owner: Array, previous_s: float) -> None:
        """Fill in the row of each detection's track, from the surest kind of match to the least sure."""
        tracks, centres, sides = self._tracks, found.centres, _extent(found)
        same_class = found.class_id[:, None] == tracks["class_id"]
        confirmed, just_seen = tracks["hits"] > 1, tracks["seen_s"] == previous_s
        overlap = _overlap(centres, sides, tracks["centre"], tracks["sides"])
        eligible = same_class & strong[:, None]

        _assign(overlap * (eligible & confirmed & (overlap >= 0.2)), owner)
        if (owner < 0).any():
            _assign(overlap * (eligible & (overlap >= 0.2)), owner)
            _assign(overlap * (same_class & confirmed & just_seen & (overlap >= 0.5)), owner)
            # A detector may waver between two classes.
            _assign(overlap * (confirmed & (overlap >= 0.6)), owner)
        if (strong & (owner < 0)).any():
            _assign(self._nearness(centres, sides) * eligible, owner)

        rows = np.flatnonzero(owner >= 0)
        # Where objects overlap, a box may hold parts of both, so each track trusts its own course more.
        shared = ((overlap[rows] > 0.1) & confirmed).sum(1) > 1
        self._correct(owner[rows], centres[rows], sides[rows], shared)
        tracks["class_id"][owner[rows]] = found.class_id[rows]

    def _nearness(self, centres: Array, sides: Array) -> Array:
        """For objects that are not where they were expected: above 0 if a detection could still be the track's.

        It must be of a like size, and overlap where the object was expected or last seen. Only an object that is
        new, fast or long hidden is looked for further away.
        """
        tracks = self._tracks
        unseen_s = (self._time_s or 0) - tracks["seen_s"]
        travel = np.hypot(*(tracks["speed"] / tracks["sides"]).T) * unseen_s
        uncertainty = 4 * np.sqrt(tracks["covariance"][:, 0, 0]) + 0.4 * travel
        reach = np.where(tracks["hits"] > 1, np.clip(uncertainty, 1, _MAX_REACH), _MAX_REACH)
        mean_sides = (sides[:, None] + tracks["sides"]) / 2
        from_expected, from_seen = (
            np.linalg.norm((centres[:, None] - tracks[point]) / mean_sides, axis=2)
            for point in ("centre", "seen_centre")
        )
        # A moving object that has been hidden for a while is no longer where it was last seen.
        recent = unseen_s <= 3.5 * self._step_s
        distance = np.where(recent, np.minimum(from_expected, from_seen), from_expected)
        like_size = (np.abs(np.log(sides[:, None] / tracks["sides"])) < np.log(2.5)).all(2)
        return np.maximum(1 - distance / reach, 0) * like_size

    def _correct(self, rows: Array, centres: Array, sides: Array, shared: Array) -> None:
        tracks = self._tracks[rows]
        covariance = tracks["covariance"]
        noise = np.where(shared, 3 * _DETECTION_NOISE, _DETECTION_NOISE)[:, None]
        gain = covariance[:, 0] / (covariance[:, :1, 0] + noise**2)
        surprise = centres - tracks["centre"]
        tracks["centre"] += gain[:, :1] * surprise
        tracks["speed"] += gain[:, 1:] * surprise
        covariance -= gain[:, :, None] * covariance[:, None, 0]
        tracks["sides"] += np.where(shared, 0.1, 0.4)[:, None] * (sides - tracks["sides"])
        tracks["seen_s"], tracks["seen_centre"] = self._time_s, centres
        tracks["hits"] += 1
        self._tracks[rows] = tracks

    def _start(self, found: Detections, time_s: float) -> None:
        new = np.zeros(len(found), _TRACK)
        new["id"], new["class_id"] = self._next_id + np.arange(len(found)), found.class_id
        new["centre"] = new["seen_centre"] = found.centres
        new["sides"], new["covariance"] = _extent(found), _FIRST_COVARIANCE
        new["seen_s"], new["hits"] = time_s, 1
        self._tracks, self._next_id = np.concatenate([self._tracks, new]), self._next_id + len(found)


def _extent(found: Detections) -> Array:
    return np.maximum(found.xyxy[:, 2:] - found.xyxy[:, :2], 1)


def _overlap(centres: Array, sides: Array, other_centres: Array, other_sides: Array) -> Array:
    """IoU of each box with each other box. Both are widened, as a few pixels of error ruin a small box's IoU."""
    half = 1.3 / 2
    return boxes.iou(boxes.around(centres, sides * half)[:, None], boxes.around(other_centres, other_sides * half))


def _assign(fit: Array, owner: Array) -> None:
    """Match the detections (rows) and tracks (columns) that are still free, where their fit is above 0."""
    taken = owner >= 0
    fit[taken] = 0
    fit[:, owner[taken]] = 0
    rows = np.flatnonzero(fit.any(1))
    if not len(rows):
        return
    # If each detection, or each track, can have its first choice, nothing is better. That is nearly always so.
    columns = fit.argmax(1)[rows]
    if len(set(columns.tolist())) < len(rows):
        columns = np.flatnonzero(fit.any(0))
        rows = fit.argmax(0)[columns]
        if len(set(rows.tolist())) < len(columns):
            rows, columns = solver()(fit, maximize=True)
    fitting = fit[rows, columns] > 0
    owner[rows[fitting]] = columns[fitting]


def solver() -> Callable[..., tuple[Array, Array]]:
    """Of the assignment problem. It is imported when first needed, which takes as long as 100 frames."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment
