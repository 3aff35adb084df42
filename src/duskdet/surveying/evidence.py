"""The slow work on a survey's pixels: features, matches and detections. It is kept in the journal as it is done."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from duskdet.cameras import pairs
from duskdet.errors import InputError
from duskdet.inference.batch import Outcome, Task
from duskdet.inference.detector import Detector
from duskdet.inference.journal import Journal
from duskdet.machine import ordered_map
from duskdet.ops.sampling import evenly_spaced
from duskdet.progress import counted
from duskdet.surveying import features
from duskdet.surveying.features import Features
from duskdet.surveying.shots import Prepared
from duskdet.surveying.ties import Overlap
from duskdet.types import Array, PairFiles, Size

log = logging.getLogger(__name__)
Job = TypeVar("Job")
_PATTERN_SAMPLES = 32
_LARGE_PIXELS = 2_000_000


@dataclass(frozen=True, eq=False)
class PhotoFeatures:
    key: bytes
    """Of the descriptors in the journal. They stay on the disk, as they would fill the memory."""
    pixels: Array
    """In the reference camera's pixels."""


def _fill(
    journal: Journal, keys: Sequence[bytes], job: Callable[[int], Job], work: Callable[[Job], bytes], title: str
) -> None:
    """Do what the journal lacks. `job` runs on this thread, which may read the journal; `work` on others."""
    pending = [index for index, key in enumerate(keys) if key not in journal.done]
    if len(pending) < len(keys):
        log.info("Resuming. %s: %d of %d are done", title, len(keys) - len(pending), len(keys))
    results = counted(ordered_map(work, map(job, pending)), len(pending), title)
    for index, result in zip(pending, results, strict=True):
        journal.add(keys[index], result)


def small_picture(files: PairFiles, size: Size) -> Array | None:
    """The infrared picture if there is one, else the visible one in RGB, perhaps reduced. None if it is unreadable."""
    try:
        if files.infrared:
            return pairs.read_pair(replace(files, visible=None, rigs=())).infrared
        if size[0] * size[1] > _LARGE_PIXELS and _is_jpeg(files.path):
            reduced = cv2.imdecode(np.fromfile(files.path, np.uint8), cv2.IMREAD_REDUCED_COLOR_4)
            return None if reduced is None else reduced[..., ::-1]
        return pairs.read_pair(files).visible
    except (InputError, OSError):
        return None  # It is named when it is searched.


def _is_jpeg(path: Path) -> bool:
    return path.suffix.lower() in (".jpg", ".jpeg")


def _detail(shot: Prepared) -> tuple[Array, Size] | None:
    """And the size of the picture that it stands for."""
    picture = small_picture(shot.files, shot.tags.size)
    if picture is None:
        return None
    if picture.ndim == 3:
        return features.detail_of(cv2.cvtColor(np.ascontiguousarray(picture), cv2.COLOR_RGB2GRAY)), shot.tags.size
    return features.detail_of(picture), (picture.shape[1], picture.shape[0])


def _sensor_patterns(shots: Sequence[Prepared]) -> list[Array | None]:
    """For each shot; that of a thermal camera changes from flight to flight."""
    groups = defaultdict(list)
    for index, shot in enumerate(shots):
        if shot.files.infrared:
            groups[shot.photo.flight, shot.tags.camera_model, shot.tags.size].append(index)
    patterns: list[Array | None] = [None] * len(shots)
    for members in groups.values():
        sample = [shots[index] for index in evenly_spaced(members, _PATTERN_SAMPLES)]
        details = [detail for detail, _ in filter(None, ordered_map(_detail, sample))]
        pattern = features.sensor_pattern([detail for detail in details if detail.shape == details[0].shape])
        for index in members:
            patterns[index] = pattern
    return patterns


def find_features(shots: Sequence[Prepared], journal: Journal) -> list[PhotoFeatures]:
    patterns = _sensor_patterns(shots)

    def work(index: int) -> bytes:
        shot, pattern = shots[index], patterns[index]
        if (read := _detail(shot)) is None:
            return b""
        detail, size = read
        if pattern is not None and pattern.shape == detail.shape:
            detail = detail - pattern
        found = features.find_features(detail, size)
        if shot.files.rigs and len(found.pixels):
            found = replace(found, pixels=cv2.perspectiveTransform(found.pixels[None], shot.files.rigs[0])[0])
        return found.to_bytes()

    digests = (None if pattern is None else hashlib.sha256(pattern.tobytes()).digest() for pattern in patterns)
    keys = [journal.key(shot.files, "features", digest) for shot, digest in zip(shots, digests, strict=True)]
    _fill(journal, keys, int, work, "Reading")
    return [PhotoFeatures(key, Features.from_bytes(journal.get(key)).pixels) for key in keys]


def find_overlaps(
    candidates: Sequence[tuple[int, int]], photos: Sequence[PhotoFeatures], moved: Array, journal: Journal
) -> list[Overlap]:
    """`moved` says, for each candidate, whether the drone did so between its two photos."""

    def job(index: int) -> tuple[Features, Features, bool]:
        first, second = (Features.from_bytes(journal.get(photos[photo].key)) for photo in candidates[index])
        return first, second, bool(moved[index])

    keys = [photos[first].key + photos[second].key for first, second in candidates]
    _fill(journal, keys, job, lambda pair: features.match(*pair).astype("<i4").tobytes(), "Matching")
    matches = (np.frombuffer(journal.get(key), "<i4").reshape(-1, 2) for key in keys)
    return [Overlap(pair, shared) for pair, shared in zip(candidates, matches, strict=True) if len(shared)]


def detect(units: Sequence[PairFiles], detector: Detector, min_score: float, journal: Journal) -> Iterator[Outcome]:
    keys = [journal.key(unit, "detections", min_score) for unit in units]
    pending = [index for index, key in enumerate(keys) if key not in journal.done]
    if len(pending) < len(keys):
        log.info("Resuming. Searching: %d of %d are done", len(keys) - len(pending), len(keys))
    outcomes: Iterable[Outcome] = Task(min_score).run_all(detector, [units[index] for index in pending])
    for index, outcome in zip(pending, counted(outcomes, len(pending), "Searching"), strict=True):
        journal.add(keys[index], outcome.to_bytes(), failed=bool(outcome.error))
    return (Outcome.from_bytes(journal.get(key), detector.spec.classes) for key in keys)
