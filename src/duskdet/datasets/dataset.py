"""Opening a data set: pair its images, read and clean its labels, split it, and list what is wrong."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from duskdet.cameras import pairing, resolver, rigs
from duskdet.datasets import (
    camera_evidence,
    inferences,
    label_evidence,
    labels,
    leaks,
    listed_pairs,
    map_pieces,
    published,
    selection,
    splits,
    unlabelled,
)
from duskdet.datasets.classes import name_classes
from duskdet.datasets.description import Description
from duskdet.datasets.folder import DataFolder, ImagePair
from duskdet.datasets.inferences import Inference
from duskdet.datasets.labelled_parts import LabelledParts
from duskdet.datasets.problems import as_problem, by_cause, errors_first, summarised
from duskdet.datasets.published.layout import Layout
from duskdet.datasets.records import Labelled, RecordMaker
from duskdet.datasets.scan import PairInfo, scan
from duskdet.datasets.selection import Selection
from duskdet.errors import InputError
from duskdet.io import files
from duskdet.spec import BoxType
from duskdet.types import CAMERAS, INFERRED, Camera, PairFiles, Problem, Record

_MIN_LABELS_TO_JUDGE = 4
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
    inferences: Sequence[Inference] = ()
    model_labelled: frozenset[Path] = frozenset()
    """The first file of each pair whose labels `label` took from a model."""

    def is_model_labelled(self, record: Record) -> bool:
        return record.files.path in self.model_labelled

    @cached_property
    def has_real_labels(self) -> bool:
        return any(record.labels.required.any() and not self.is_model_labelled(record) for record in self.records)

    def scorable(self, records: Sequence[Record]) -> list[Record]:
        """A model's labels are scored on only where there are no others."""
        return [record for record in records if not (self.is_model_labelled(record) and self.has_real_labels)]

    def settings_to_keep(self) -> dict[str, Any]:
        """What the description of another data set must state, to refer to these images and labels."""
        settings = self.description.pixel_settings()
        if self.labels_from:
            settings["labels_from"] = self.labels_from
        if self.box_type == "points":
            settings["point_radius"] = self.point_radius
        return settings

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


@dataclass
class _Findings:
    problems: list[Problem] = field(default_factory=list)
    inferences: list[Inference] = field(default_factory=list)


def open_dataset(description: Description, cut_maps: bool = True) -> Dataset:
    """Never stops at a problem with one file: all are listed, and `raise_first_error` raises the first.

    A large map becomes a record for each of its pieces, unless `cut_maps` is false.
    """
    findings = _Findings()
    folder, infos, label_files = _open_folder(description, findings)
    chosen = selection.select(folder, label_files)
    findings.problems += chosen.problems
    findings.inferences += chosen.inferences
    mixed_cameras = []
    if _is_one_camera_by_inference(folder):
        mixed_cameras = camera_evidence.check_one_camera(folder.pairs, infos, _with_objects(chosen))
    cleaner = _cleaner(folder, infos, chosen, findings)
    labelled = _label_pairs(folder, infos, chosen, cleaner, findings)
    _check_labels(description, labelled, chosen, findings)

    records: list[Record] = []
    parts = LabelledParts(folder, findings.problems, findings.inferences)
    for one in labelled:
        is_map = infos[one.pair.files].is_map
        if record := parts.limit(one, is_map):
            records += map_pieces.pieces(record, cleaner.box_type) if is_map and cut_maps else [record]
    if description.held_out:
        records = splits.shuffled(records, description.held_out)
    leak_problems, leaked_ids = leaks.find_leaks(records)
    drawn_on = Counter(one.camera for one in labelled if one.camera)
    dataset = Dataset(
        root=description.path,
        classes=cleaner.classes.names,
        records=records,
        # Where two cameras pass as one, most other problems follow from that.
        problems=mixed_cameras or errors_first([*findings.problems, *splits.unassigned(records), *leak_problems]),
        format=chosen.name,
        box_type=cleaner.box_type,
        point_radius=cleaner.point_radius,
        labels_from=max(drawn_on, key=drawn_on.__getitem__, default=None),
        leaked_ids=leaked_ids,
        description=description,
        inferences=list(dict.fromkeys(findings.inferences)),
        model_labelled=frozenset(one.record.files.path for one in labelled if _is_model_labelled(one, description)),
    )
    if dataset.model_labelled and not dataset.has_real_labels:
        cause = "is all model-labelled, so a score on it says how well a model agrees with the one that labelled it"
        dataset.problems.append(Problem("warning", str(description.path), cause))
    return dataset


def _is_model_labelled(one: Labelled, description: Description) -> bool:
    """After a review, the labels that nobody decided on still have their scores."""
    if any(claim.content.is_model_labelled for claim in one.claims):
        return True
    return description.pairs is not None and bool((one.record.labels.score[one.record.labels.required] < 1).any())


def _open_folder(
    description: Description, findings: _Findings
) -> tuple[DataFolder, dict[PairFiles, PairInfo], list[Path]]:
    """Pairs and decodes the images. Also returns the files that may hold labels."""
    root = description.path
    paths = [] if description.pairs else files.walk(root)
    folders = [Path(*parts) for parts in dict.fromkeys(path.parts[:-1] for path in paths)]
    layout = published.layout_of(description, paths, folders)
    if layout.name:
        findings.inferences.append(Inference("path", str(root), f"is laid out as {layout.name}"))
    images: list[Path] = []
    other_files: list[Path] = []
    for path in layout.paths:
        (images if files.is_image(path) else other_files).append(path)
    paired = _pair(description, layout, images)
    findings.problems += paired.problems
    if not _states_cameras(description):
        findings.inferences += inferences.of_cameras(paired, root)
    places = {pair: paired.places[pair] for pair in paired.pairs}
    if (encoding := description.encoding()) != INFERRED:
        places = {replace(pair, encoding=encoding): place for pair, place in places.items()}
    infos = dict(zip(places, scan(list(places)), strict=True))
    for pair, info in infos.items():
        for severity, index, cause in info.notices:
            findings.problems.append(Problem(severity, str(pair.paths[index]), cause))  # type: ignore[arg-type]
    stated = description.labels or description.pairs
    label_files = (
        [path for path in files.select(root / stated)[1] if not files.is_image(path)] if stated else other_files
    )
    pairs = [ImagePair(pair, places[pair], info.sizes) for pair, info in infos.items()]
    folder = DataFolder(description, layout, pairs, list(dict.fromkeys(other_files + label_files)))
    return folder, infos, [path for path in label_files if not splits.is_list(path)]


def _states_cameras(description: Description) -> bool:
    return any((description.visible, description.infrared, description.stacked, description.pairs))


def _pair(description: Description, layout: Layout, paths: Sequence[Path]) -> pairing.Paired:
    root = description.path
    if description.pairs:
        return listed_pairs.read(root / description.pairs, root)
    if _states_cameras(description):
        names = description.visible, description.infrared, description.stacked
        return pairing.pair_sources(*(root / name if name else None for name in names))
    images = [pairing.Named.of(path, root, layout.ordinary_name) for path in paths]
    if not images:
        raise InputError(root, "holds no images")
    return pairing.pair_folder(
        images, partial(camera_evidence.camera_of_all, description.encoding()), layout.has_unpaired_images
    )


def _is_one_camera_by_inference(folder: DataFolder) -> bool:
    roles = {(bool(pair.files.visible), bool(pair.files.infrared)) for pair in folder.pairs}
    return roles in ({(True, False)}, {(False, True)}) and not _states_cameras(folder.description)


def _with_objects(chosen: Selection) -> set[ImagePair]:
    return {pair for pair, claims in chosen.claims.items() if any(claim.labels for claim in claims)}


def _cleaner(
    folder: DataFolder, infos: dict[PairFiles, PairInfo], chosen: Selection, findings: _Findings
) -> labels.Cleaner:
    claims = chosen.all_claims()
    findings.problems += (problem for claim in claims for problem in claim.content.problems)
    findings.inferences += dict.fromkeys(one for claim in claims for one in claim.content.inferences)
    written = Counter(label.name for claim in claims for label in claim.labels)
    region_names = folder.layout.region_names.union(chosen.format.region_names if chosen.format else ())
    classes = name_classes(written, chosen.classes, folder.description, region_names)
    findings.problems += classes.problems
    findings.inferences += classes.inferences
    if written and chosen.format and chosen.format.classes and not chosen.classes:
        cause = "has no classes.txt, so the classes are named by their numbers"
        findings.problems.append(Problem("warning", str(folder.root), cause))
    has_occlusion = any(label.occlusion is not None for claim in claims for label in claim.labels)
    box_type = folder.description.box_type or labels.box_type_of(claims, classes)
    return labels.Cleaner(classes, box_type, _point_radius(folder.description, infos), has_occlusion)


def _label_pairs(
    folder: DataFolder,
    infos: dict[PairFiles, PairInfo],
    chosen: Selection,
    cleaner: labels.Cleaner,
    findings: _Findings,
) -> list[Labelled]:
    """Splits and registers the pairs that are used, and gives each its labels."""
    description = folder.description
    split_of, split_problems = splits.assign(folder, chosen)
    kept = unlabelled.sort_out(folder.pairs, chosen, split_of, description.unlabelled)
    findings.problems += [*split_problems, *kept.problems]
    findings.inferences += kept.inferences
    aligned = _resolve(description, kept.pairs)
    maker = RecordMaker(cleaner, description)
    labelled = []
    for pair in kept.pairs:
        placed = aligned.get(pair.files, pair.files)
        if isinstance(placed, InputError):
            findings.problems.append(as_problem(placed))
        elif pair.sizes:
            labelled.append(maker.make(pair, placed, infos[pair.files], chosen.claims.get(pair, []), split_of[pair]))
            findings.problems += labelled[-1].problems
    readings = [(infos[one.pair.files], one.record.files) for one in labelled]
    findings.inferences += inferences.of_pixels(readings, description)
    return labelled


def _check_labels(
    description: Description, labelled: Sequence[Labelled], chosen: Selection, findings: _Findings
) -> None:
    if chosen.format is None:
        return
    root = str(description.path)
    kept, dropped = sum(len(one.drawn) for one in labelled), sum(one.dropped for one in labelled)
    if dropped >= _MIN_LABELS_TO_JUDGE and dropped > kept:
        cause = f"{dropped} of {dropped + kept} labels have no size or lie outside their images"
        findings.problems.append(Problem("error", root, f"{cause}; were they drawn on others, or on resized copies?"))
    if not kept and not any(problem.severity == "error" for problem in findings.problems):
        cause = "every label file is empty, so there is nothing to learn or score"
        findings.problems.append(Problem("error", root, cause))
    findings.problems += label_evidence.check_camera(labelled, chosen.format.in_shares)
    findings.problems += label_evidence.check_anchor(labelled)
    is_told = any(inference.key == "labels_from" for inference in findings.inferences)
    registered = [one for one in labelled if one.claims and one.record.files.rigs]
    if registered and description.labels_from is None and not is_told:
        camera = registered[0].camera
        reason = (
            "the names or sizes in the label files say so" if camera else "the default, since nothing says otherwise"
        )
        findings.inferences.append(Inference("labels_from", camera or "visible", reason))
    if any(claim.content.anchor_is_assumed for one in labelled for claim in one.claims):
        findings.inferences.append(Inference("box_anchor", "corner", "the usual meaning of x and y beside a size"))


def _point_radius(description: Description, infos: dict[PairFiles, PairInfo]) -> float:
    if description.point_radius:
        return description.point_radius
    ground_m = [info.ground_m for info in infos.values() if info.ground_m]
    return round(POINT_RADIUS_M / float(np.median(ground_m)), 1) if ground_m else POINT_RADIUS_PX


def _resolve(description: Description, pairs: Sequence[ImagePair]) -> dict[PairFiles, PairFiles | InputError]:
    """Each readable pair with its rigs and its encoding, or the reason why it cannot be used."""
    rig: str | Path | None = description.rig
    if rig is not None and rig not in rigs.NAMED:
        rig = description.path / rig
    sized = {pair.files: pair.sizes for pair in pairs if pair.sizes}
    if not description.pairs:
        return resolver.resolve_files(sized, rig)
    # Listed pairs bring their own rigs, and only their encoding is left to work out.
    resolved = resolver.resolve_files(sized, rigs.ALIGNED)
    for listed, placed in resolved.items():
        if listed.rigs and isinstance(placed, PairFiles):
            resolved[listed] = replace(placed, rigs=listed.rigs)
    return resolved
