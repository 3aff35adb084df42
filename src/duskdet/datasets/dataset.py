"""Opening a data set: pair its images, read and clean its labels, split it, and list what is wrong."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from duskdet.cameras import pairing, pairs, rigs
from duskdet.datasets import formats, labels, leaks, splits
from duskdet.datasets.description import Description, LabelFormat
from duskdet.datasets.formats import vedai
from duskdet.datasets.formats.source import Source, Subject
from duskdet.datasets.scan import PairInfo, role_of, scan
from duskdet.errors import InputError
from duskdet.io import files
from duskdet.ops import boxes
from duskdet.ops.tiling import tiles
from duskdet.spec import BoxType
from duskdet.types import CAMERAS, Camera, Detections, PairFiles, Problem, Record

POINT_RADIUS_M, POINT_RADIUS_PX = 6.0, 10.0
_MAP_PIECE = 1024


@dataclass(frozen=True, eq=False)
class Dataset:
    root: Path
    classes: tuple[str, ...]
    records: list[Record]
    problems: list[Problem]
    format: LabelFormat | None
    box_type: BoxType
    point_radius: float
    labels_from: Camera | None
    leaked_ids: frozenset[str]
    """The validation and test pairs that look like a training pair."""

    def split(self, name: str) -> list[Record]:
        return [record for record in self.records if record.split == name]

    def counts(self, records: Sequence[Record]) -> dict[str, int]:
        ids = np.concatenate([np.zeros(0, np.int64), *(record.labels.class_id for record in records)])
        return dict(zip(self.classes, np.bincount(ids, minlength=len(self.classes)).tolist(), strict=True))

    def raise_first_error(self) -> None:
        if errors := [problem for problem in self.problems if problem.severity == "error"]:
            more = f" (and {len(errors) - 1} more errors: run `duskdet check`)" if len(errors) > 1 else ""
            raise InputError(errors[0].file, errors[0].message + more, errors[0].line)


def cameras_of(records: Sequence[Record]) -> tuple[Camera, ...]:
    return tuple(camera for camera in CAMERAS if any(r.files.stacked or getattr(r.files, camera) for r in records))


def fingerprint(records: Sequence[Record]) -> str:
    """Changes when an image or a label does."""
    digest = hashlib.sha256()
    for record in records:
        digest.update(record.digest.encode() + record.labels.xyxy.tobytes() + record.labels.class_id.tobytes())
    return digest.hexdigest()[:16]


def open_dataset(description: Description) -> Dataset:
    """Never stops at a problem with one file: all are listed, and `raise_first_error` raises the first."""
    root = description.path
    everything = vedai.at_one_resolution(files.walk(root), description.resolution)
    paired = _pair(description, everything)
    problems = list(paired.problems)
    infos = dict(zip(paired.pairs, scan(paired.pairs), strict=True))
    for pair, known in infos.items():
        problems += [Problem(severity, str(pair.paths[index]), cause) for severity, index, cause in known.notices]  # type: ignore[arg-type]
    subjects = [
        Subject(pair, paired.places[pair], known.sizes or {"visible": (1, 1)}, paired.places[pair].split)
        for pair, known in infos.items()
    ]

    texts = [path for path in everything if not files.is_image(path)]
    label_files = files.select(root / description.labels)[1] if description.labels else texts
    named = list(dict.fromkeys(texts + label_files))
    source = Source(
        root, description, named, [path for path in label_files if not splits.is_list(path)], subjects, problems
    )
    format = formats.read(source)
    splits.apply_lists(source)
    classes, class_ids = labels.name_classes(source)
    shape = labels.box_type_of(source)
    ground = [known.ground_m for known in infos.values() if known.ground_m]
    radius = description.point_radius or (
        round(POINT_RADIUS_M / float(np.median(ground)), 1) if ground else POINT_RADIUS_PX
    )

    aligned = _align(description, infos)
    records: list[Record] = []
    for subject in subjects:
        known, placed = infos[subject.files], aligned.get(subject.files, subject.files)
        if isinstance(placed, InputError):
            source.error(placed)
        elif known.sizes:
            pair = placed
            frame = known.content or (0, 0, *subject.size)
            found = replace(labels.clean(source, subject, frame, class_ids, shape, radius), classes=classes)
            if subject.camera == "infrared" and pair.rigs:
                rig = pair.rigs[0] if len(pair.rigs) == 1 else pairs.read_pair(pair).infrared_to_visible
                found = found if rig is None else boxes.projected(found, rig)
            size = next(iter(known.sizes.values()))
            record = Record(
                pair, size, found, subject.split, known.digest, bytes.fromhex(known.thumbnail), known.ground_m
            )
            records += _pieces(record, shape) if known.is_map and size[0] * size[1] > _MAP_PIECE**2 * 2 else [record]
    if description.held_out:
        records = splits.shuffled(records, description.held_out)
    _check_coverage(source, records, format)
    leak_problems, leaked_ids = leaks.find_leaks(records)
    problems += leak_problems
    drawn_on = Counter(subject.camera for subject in subjects if subject.camera)
    labels_from = drawn_on.most_common(1)[0][0] if drawn_on else None
    return Dataset(root, classes, records, problems, format, shape, radius, labels_from, leaked_ids)


def _pair(description: Description, everything: list[Path]) -> pairing.Paired:
    root = description.path
    stated = [
        root / name if name else None for name in (description.visible, description.infrared, description.stacked)
    ]
    if any(stated):
        return pairing.pair_sources(*stated)
    images = [pairing.Named.of(path, root) for path in everything if files.is_image(path)]
    if not images:
        raise InputError(root, "holds no images")
    return pairing.pair_folder(images, role_of)


def _align(description: Description, infos: dict[PairFiles, PairInfo]) -> dict[PairFiles, PairFiles | InputError]:
    sized = {
        pair: (known.sizes["visible"], known.sizes["infrared"])
        for pair, known in infos.items()
        if pair.visible and pair.infrared and known.sizes and not known.is_map
    }
    rig = description.rig
    return rigs.align(sized, rig if rig in (None, rigs.ALIGNED) else description.path / str(rig))


def _pieces(record: Record, shape: BoxType) -> list[Record]:
    """A large map as windows, so that it can be cached, split and scored like any set of images."""
    pieces = []
    for tile in tiles(record.size, _MAP_PIECE, 0):
        left, top, right, bottom = tile.window
        found = record.labels
        if shape == "points":
            found = found[boxes.inside(found.centres, tile.core)]
        else:
            found = found[boxes.intersection(found.xyxy, np.array(tile.window)) > 0]
            part = boxes.clip(found.xyxy, tile.window)
            found = replace(
                found, xyxy=part, ignored=~found.required | (boxes.area(part) < 0.5 * boxes.area(found.xyxy))
            )
        window = replace(record.files, id=f"{record.files.id}@{left},{top}", window=tile.window)
        moved: Detections = found.moved(shift=(-left, -top))
        digest = hashlib.sha256(f"{record.digest}{tile.window}".encode()).hexdigest()[:12]
        pieces.append(
            replace(record, files=window, size=(right - left, bottom - top), labels=moved, digest=digest, thumbnail=b"")
        )
    return pieces


def _check_coverage(source: Source, records: Sequence[Record], format: LabelFormat | None) -> None:
    if format is None:
        source.error(
            InputError(source.root, "holds no label files that are named after its images, and no COCO or GeoJSON file")
        )
        return
    if not any(len(record.labels) for record in records) and not any(p.severity == "error" for p in source.problems):
        source.error(InputError(source.root, "every label file is empty, so there is nothing to learn or score"))
    for subject in source.subjects:
        if not subject.labelled:
            source.warn(subject.files.path, "has no labels, and counts as background")
    if any(record.split for record in records) and (loose := [record for record in records if not record.split]):
        use = "left out" if any(record.split == "train" for record in records) else "used for training"
        source.warn(loose[0].files.path, f"is in no split, like {len(loose)} pairs in all; they are {use}")
