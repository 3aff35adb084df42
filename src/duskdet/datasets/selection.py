"""Choosing each pair's labels, where formats, cameras or files compete. A model's output is never taken unasked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from duskdet.datasets import claims as matching
from duskdet.datasets import discovery, formats, unread
from duskdet.datasets.claims import Claim, Claims
from duskdet.datasets.folder import DataFolder, ImagePair
from duskdet.datasets.formats.base import Format, warning
from duskdet.types import Camera, Problem


@dataclass
class Selection:
    format: str | None = None
    claims: dict[ImagePair, list[Claim]] = field(default_factory=dict)
    """For each pair that a label file mentions. The labels of several claims add up."""
    classes: list[str] = field(default_factory=list)
    """In the order in which the files declare them, if they do."""
    omits_empty_images: bool = False
    problems: list[Problem] = field(default_factory=list)


def select(folder: DataFolder, label_files: Sequence[Path]) -> Selection:
    known = formats.all_formats()
    found = discovery.discover(folder, label_files, known)
    stated = folder.description.format
    gathered = {
        name: matching.gather(folder, known[name], paths)
        for name, paths in found.by_format.items()
        if stated in (None, name)
    }
    selection = Selection()
    outputs = _set_outputs_aside(folder, gathered)
    ranked = sorted(gathered, key=lambda name: _rank(gathered[name], folder), reverse=True)
    if not ranked or not (gathered[ranked[0]].claims or gathered[ranked[0]].problems):
        cause = "holds no label files"
        if suspects := list(filter(unread.may_hold_labels, found.unread)):
            cause = f"holds no labels in a known format: {unread.describe_files(suspects)}"
        if outputs:
            cause = f"{outputs[0]} is a model's output; to take it as the truth, name it as `labels` in duskdet.yaml"
        selection.problems.append(Problem("error", str(folder.root), cause))
        return selection
    name = selection.format = ranked[0]
    format, chosen = known[name], gathered[name]
    selection.problems += chosen.problems
    selection.omits_empty_images = format.omits_empty_images
    selection.claims = _one_reading(folder, format, chosen.claims, selection.problems)
    used_files = {claim.file for claims in selection.claims.values() for claim in claims}
    selection.classes += format.classes(folder) if format.classes else ()
    selection.classes += (name for path, classes in chosen.classes.items() if path in used_files for name in classes)
    return selection


def _rank(found: Claims, folder: DataFolder) -> tuple[bool, int]:
    """Files per image, which people edit, come before an export of them, unless they are a stray few."""
    own_files = sum(claim.is_own_file for claim in found.claims)
    return 10 * own_files > len(folder.pairs), len({claim.pair for claim in found.claims})


def _set_outputs_aside(folder: DataFolder, gathered: dict[str, Claims]) -> list[Path]:
    """Removes the files that a model wrote, unless the description leaves no others. Returns them."""
    outputs: dict[Path, list[Claim]] = {}
    for found in gathered.values():
        sources = defaultdict(list)
        for claim in found.claims:
            sources[claim.file.parent if claim.is_own_file else claim.file].append(claim)
        outputs |= {source: claims for source, claims in sources.items() if _is_model_output(claims)}
    set_aside = {claim for claims in outputs.values() for claim in claims}
    has_others = any(claim not in set_aside for found in gathered.values() for claim in found.claims)
    if (folder.description.labels or folder.description.format) and not has_others:
        return []
    for found in gathered.values():
        found.claims = [claim for claim in found.claims if claim not in set_aside]
    return list(outputs)


def _is_model_output(claims: Sequence[Claim]) -> bool:
    """Every label has a score. Converters give all true labels the score 1, and corrections have none."""
    has_doubt = False
    for claim in claims:
        for label in claim.labels:
            if label.score is None:
                return False
            has_doubt |= label.score != 1
    return has_doubt


def _one_reading(
    folder: DataFolder, format: Format, claims: Sequence[Claim], problems: list[Problem]
) -> dict[ImagePair, list[Claim]]:
    grouped = matching.by_pair(claims)
    camera: Camera = folder.description.labels_from or "infrared"
    chosen = {}
    for pair, rivals in grouped.items():
        if len(rivals) > 1:
            if {"visible", "infrared"} <= {claim.named_camera for claim in rivals}:
                rivals = [claim for claim in rivals if claim.named_camera == camera]
                if folder.description.labels_from is None:
                    cause = "each camera has its own labels; the infrared ones are used (see labels_from)"
                    problems.append(warning(folder.root, cause))
            rivals = [claim for claim in rivals if claim.is_own_file] or rivals
            if len(rivals) > 1 and rivals[0].is_own_file:
                cause = f"labels the same pair as {rivals[0].file}; name one folder as `labels`"
                problems.append(Problem("error", str(rivals[1].file), cause))
        chosen[pair] = rivals
    return chosen
