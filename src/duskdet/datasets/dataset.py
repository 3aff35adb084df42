"""Opening a data set: pair its images, read and clean its labels, split it, and list what is wrong."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from duskdet.cameras import pairing, pairs, rigs
from duskdet.datasets import labels, leaks, map_pieces, published, selection, splits
from duskdet.datasets.claims import Claim
from duskdet.datasets.classes import name_classes
from duskdet.datasets.description import Description
from duskdet.datasets.folder import DataFolder, ImagePair
from duskdet.datasets.formats.base import warning
from duskdet.datasets.problems import as_problem, by_cause, errors_first, summarised
from duskdet.datasets.published.layout import Layout
from duskdet.datasets.scan import PairInfo, role_of, scan
from duskdet.errors import InputError
from duskdet.io import files
from duskdet.ops import boxes
from duskdet.spec import BoxType
from duskdet.types import CAMERAS, Array, Camera, PairFiles, Problem, Record

POINT_RADIUS_M, POINT_RADIUS_PX = 6.0, 10.0


@dataclass(frozen=True, eq=False)
class Dataset:
    root: Path
    classes: tuple[str, ...]
    records: list[Record]
    problems: list[Problem]
    format: str | None
    box_type: BoxType
    point_radius: float
    labels_from: Camera | None
    leaked_ids: frozenset[str]
    """The validation and test pairs that look like a training pair."""
    description: Description = field(default_factory=Description)

    def split(self, name: str) -> list[Record]:
        return [record for record in self.records if record.split == name]

    def counts(self, records: Sequence[Record]) -> dict[str, int]:
        ids = np.concatenate([np.zeros(0, np.int64), *(record.labels.class_id for record in records)])
        return dict(zip(self.classes, np.bincount(ids, minlength=len(self.classes)).tolist(), strict=True))

    def raise_first_error(self) -> None:
        if errors := [summarised(group) for group in by_cause(self.problems) if group[0].severity == "error"]:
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
    everything = files.walk(root)
    layout = published.layout_of(description, everything, list(dict.fromkeys(path.parent for path in everything)))
    paired = _pair(description, layout)
    infos = dict(zip(paired.pairs, scan(paired.pairs), strict=True))
    problems = list(paired.problems)
    for pair_files, info in infos.items():
        for severity, index, cause in info.notices:
            problems.append(Problem(severity, str(pair_files.paths[index]), cause))  # type: ignore[arg-type]

    other_files = [path for path in layout.paths if not files.is_image(path)]
    label_files = files.select(root / description.labels)[1] if description.labels else other_files
    image_pairs = [ImagePair(pair, paired.places[pair], info.sizes) for pair, info in infos.items()]
    folder = DataFolder(description, layout, image_pairs, list(dict.fromkeys(other_files + label_files)))
    chosen = selection.select(folder, [path for path in label_files if not splits.is_list(path)])
    claims = [claim for own in chosen.claims.values() for claim in own]
    problems += [*chosen.problems, *(problem for claim in claims for problem in claim.content.problems)]
    classes = name_classes(
        Counter(label.name for claim in claims for label in claim.labels), chosen.classes, description
    )
    cleaner = labels.Cleaner(classes, labels.box_type_of(claims, classes), _point_radius(description, infos))
    split_of, split_problems = splits.assign(folder, claims)
    problems += [*classes.problems, *split_problems]

    if description.unlabelled == "skip":
        image_pairs = [pair for pair in image_pairs if pair in chosen.claims]
    aligned = _align(description, {pair.files: infos[pair.files] for pair in image_pairs})
    records: list[Record] = []
    drawn_on: Counter[Camera | None] = Counter()
    for pair in image_pairs:
        info, placed = infos[pair.files], aligned.get(pair.files, pair.files)
        own = chosen.claims.get(pair, [])
        if not own and chosen.format and not chosen.omits_empty_images:
            problems.append(warning(pair.files.path, "has no labels, and counts as background"))
        if isinstance(placed, InputError):
            problems.append(as_problem(placed))
        elif info.sizes:
            try:
                camera = labels.camera_of(own[0], description.labels_from) if own else None
            except InputError as error:
                problems.append(as_problem(error))
                camera, own = None, []
            drawn_on[camera] += 1
            record, found = _record(pair, placed, info, own, camera, cleaner, split_of.get(pair))
            problems += found
            records += map_pieces.pieces(record, cleaner.box_type) if info.is_map else [record]
    if description.held_out:
        records = splits.shuffled(records, description.held_out)
    if not any(len(record.labels) for record in records) and not any(p.severity == "error" for p in problems):
        problems.append(Problem("error", str(root), "every label file is empty, so there is nothing to learn or score"))
    leak_problems, leaked_ids = leaks.find_leaks(records)
    problems = errors_first([*problems, *splits.unassigned(records), *leak_problems])
    labels_from = next((camera for camera, _ in drawn_on.most_common() if camera), None)
    return Dataset(
        root,
        classes.names,
        records,
        problems,
        chosen.format,
        cleaner.box_type,
        cleaner.point_radius,
        labels_from,
        leaked_ids,
        description,
    )


def _pair(description: Description, layout: Layout) -> pairing.Paired:
    root = description.path
    stated = [
        root / name if name else None for name in (description.visible, description.infrared, description.stacked)
    ]
    if any(stated):
        return pairing.pair_sources(*stated)
    images = [pairing.Named.of(path, root, layout.ordinary_name) for path in layout.paths if files.is_image(path)]
    if not images:
        raise InputError(root, "holds no images")
    return pairing.pair_folder(images, role_of)


def _point_radius(description: Description, infos: dict[PairFiles, PairInfo]) -> float:
    if description.point_radius:
        return description.point_radius
    ground_m = [info.ground_m for info in infos.values() if info.ground_m]
    return round(POINT_RADIUS_M / float(np.median(ground_m)), 1) if ground_m else POINT_RADIUS_PX


def _align(description: Description, infos: dict[PairFiles, PairInfo]) -> dict[PairFiles, PairFiles | InputError]:
    sized = {
        pair: (known.sizes["visible"], known.sizes["infrared"])
        for pair, known in infos.items()
        if pair.visible and pair.infrared and known.sizes and not known.is_map
    }
    rig = description.rig
    return rigs.align(sized, rig if rig in (None, rigs.ALIGNED) else description.path / str(rig))


def _record(
    pair: ImagePair,
    placed: PairFiles,
    info: PairInfo,
    claims: Sequence[Claim],
    camera: Camera | None,
    cleaner: labels.Cleaner,
    split: str | None,
) -> tuple[Record, list[Problem]]:
    frame = info.content or (0, 0, *pair.size_of(camera))
    file = claims[0].file if claims else pair.files.path
    cleaned = cleaner.clean([label for claim in claims for label in claim.labels], file, frame)
    found, ignored, negatives = cleaned.labels, cleaned.ignored_regions, cleaned.hard_negatives
    if camera == "infrared" and placed.rigs:
        rig = placed.rigs[0] if len(placed.rigs) == 1 else pairs.read_pair(placed).infrared_to_visible
        if rig is not None:
            found, ignored, negatives = (
                boxes.projected(found, rig),
                _projected(ignored, rig),
                _projected(negatives, rig),
            )
    thumbnail = bytes.fromhex(info.thumbnail)
    record = Record(placed, pair.size_of(None), found, split, info.digest, thumbnail, info.ground_m, ignored, negatives)
    return record, cleaned.problems


def _projected(regions: Array, rig: Array) -> Array:
    return boxes.envelope(boxes.project(boxes.corners_of_xyxy(regions), rig)).astype(np.float32)
