"""Making one pair's record from its images and the labels that were chosen for it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from duskdet.cameras import pairs
from duskdet.datasets import labels
from duskdet.datasets.claims import Claim
from duskdet.datasets.description import Description
from duskdet.datasets.folder import ImagePair
from duskdet.datasets.problems import as_problem
from duskdet.datasets.scan import PairInfo
from duskdet.errors import InputError
from duskdet.ops import boxes
from duskdet.types import Array, Camera, PairFiles, Problem, Record, Window


@dataclass(frozen=True, slots=True)
class Labelled:
    """A record, and how it came about."""

    record: Record
    pair: ImagePair
    claims: Sequence[Claim]
    camera: Camera | None
    """On whose image the labels were drawn, if anything says so."""
    camera_is_assumed: bool
    """Whether neither the description nor a size in the label file settles the camera."""
    drawn: Array
    """(N, 4) the labels' boxes in that camera's pixels."""
    dropped: int
    problems: list[Problem]


@dataclass(frozen=True)
class RecordMaker:
    cleaner: labels.Cleaner
    description: Description

    def make(
        self, pair: ImagePair, files: PairFiles, info: PairInfo, claims: Sequence[Claim], split: str | None
    ) -> Labelled:
        """`files` are the pair's, with the rigs that may apply to them."""
        problems = []
        camera = None
        try:
            for claim in claims:
                labels.check_unit(claim)
                camera = labels.camera_of(claim)
        except InputError as error:
            problems.append(as_problem(error))
            claims = []
        is_listed = self.description.pairs is not None
        if is_listed:
            # Such labels are in the pixels of the pair's first file, on whichever image they were drawn.
            camera = None
        written = [label for claim in claims for label in claim.labels]
        frame = info.content or (0, 0, *pair.size_of(camera))
        if is_listed and files.rigs and "infrared" in pair.sizes:
            frame = _with_infrared_view(frame, files.rigs[0], pair)
        cleaned = self.cleaner.clean(written, claims[0].file if claims else files.path, frame)
        found, ignored, negatives = cleaned.labels, cleaned.ignored_regions, cleaned.hard_negatives
        if camera == "infrared" and (rig := _rig_of(files)) is not None:
            found = boxes.projected(found, rig)
            ignored, negatives = _projected(ignored, rig), _projected(negatives, rig)
        record = Record(
            files=files,
            size=pair.size_of(None),
            labels=found,
            split=split,
            digest=info.digest,
            infrared_digest=info.infrared_digest,
            thumbnail=bytes.fromhex(info.thumbnail),
            ground_m=files.ground_m or info.ground_m,
            ignored_regions=ignored,
            hard_negatives=negatives,
        )
        is_told_by_size = bool(claims and claims[0].content.size) and len(set(pair.sizes.values())) > 1
        is_assumed = self.description.labels_from is None and not is_told_by_size and not is_listed
        camera = self.description.labels_from if is_listed else camera
        drawn = cleaned.labels.xyxy
        return Labelled(record, pair, claims, camera, is_assumed, drawn, cleaned.dropped, problems + cleaned.problems)


def _with_infrared_view(frame: Window, rig: Array, pair: ImagePair) -> Window:
    """duskdet's own labels, in the visible image's pixels, may lie where only the infrared camera sees."""
    view = _projected(np.array([[0, 0, *pair.sizes["infrared"]]], np.float32), rig)[0]
    left, top = np.minimum(frame[:2], view[:2].round()).astype(int).tolist()
    right, bottom = np.maximum(frame[2:], view[2:].round()).astype(int).tolist()
    return left, top, right, bottom


def _rig_of(files: PairFiles) -> Array | None:
    if len(files.rigs) > 1:
        return pairs.read_pair(files).infrared_to_visible
    return files.rigs[0] if files.rigs else None


def _projected(regions: Array, rig: Array) -> Array:
    return boxes.envelope(boxes.project(boxes.corners_of_xyxy(regions), rig)).astype(np.float32)
