"""Choosing each pair's labels, where formats, cameras or files compete."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from duskdet.cameras import names
from duskdet.datasets import discovery, formats, model_outputs, rivals, unread
from duskdet.datasets.claims import Claim, Claims, by_pair, gather
from duskdet.datasets.folder import DataFolder, ImagePair
from duskdet.datasets.formats.base import Format, warning
from duskdet.datasets.inferences import Inference, example_of
from duskdet.datasets.problems import as_problem
from duskdet.errors import InputError
from duskdet.ops.sampling import evenly_spaced
from duskdet.types import CAMERAS, Camera, Problem

_COMPARED_PAIRS = 30
_MAX_SHARE_DIFFERING = 0.1
ClaimsByPair = dict[ImagePair, list[Claim]]


@dataclass
class Selection:
    name: str | None = None
    """Of the format."""
    format: Format | None = None
    claims: ClaimsByPair = field(default_factory=dict)
    """For each pair that a label file mentions. The labels of several claims add up."""
    classes: list[str] = field(default_factory=list)
    """In the order in which the files declare them, if they do."""
    splits: dict[ImagePair, str] = field(default_factory=dict)
    """As the names of the label files give them."""
    problems: list[Problem] = field(default_factory=list)
    inferences: list[Inference] = field(default_factory=list)

    def all_claims(self) -> list[Claim]:
        return [claim for own in self.claims.values() for claim in own]


def select(folder: DataFolder, label_files: Sequence[Path]) -> Selection:
    known, stated = formats.all_formats(), folder.description.format
    found = discovery.discover(folder, label_files, known)
    gathered = {
        name: gather(folder, known[name], paths) for name, paths in found.by_format.items() if stated in (None, name)
    }
    outputs = _set_outputs_aside(folder, gathered)
    ranked = sorted(gathered, key=lambda name: _rank(gathered[name], known[name], folder), reverse=True)
    suspects = list(filter(unread.may_hold_labels, found.unread))
    if not any(own.claims for own in gathered.values()):
        return Selection(problems=_why_no_labels(folder, gathered, found.by_format, outputs, suspects))

    first, *others = ranked
    selection = Selection(gathered[first].finer_name or first, known[first])
    _add(selection, folder, known[first], gathered[first])
    for name in others:
        _weigh_other_format(selection, folder, name, known[name], gathered[name])
    selection.splits = {
        claim.pair: claim.split for name in ranked[::-1] for claim in gathered[name].claims if claim.split
    }
    if stated is None:
        used = list(dict.fromkeys(claim.file for claim in gathered[first].claims))
        selection.inferences.insert(
            0, Inference("format", first, f"from the content of {example_of(used, folder.root)}")
        )
    selection.problems += (warning(path, "is left out: it is a model's output") for path in outputs)
    selection.problems += _unread_problems(folder, selection, suspects)
    return selection


def _set_outputs_aside(folder: DataFolder, gathered: Mapping[str, Claims]) -> list[Path]:
    """Removes what a model wrote, unless the description asks for labels and leaves no others. Returns the files."""
    outputs = model_outputs.among([claim for found in gathered.values() for claim in found.claims])
    set_aside = {claim for claims in outputs.values() for claim in claims}
    has_others = any(claim not in set_aside for found in gathered.values() for claim in found.claims)
    if (folder.description.labels or folder.description.format) and not has_others:
        return []
    for found in gathered.values():
        found.claims = [claim for claim in found.claims if claim not in set_aside]
        found.problems = [problem for problem in found.problems if Path(problem.file) not in outputs]
    return list(outputs)


def _rank(found: Claims, format: Format, folder: DataFolder) -> tuple[bool, bool, bool, bool, int]:
    """Files per image, which people edit, come before an export, unless they are a stray few. Tables come last."""
    own_files = sum(claim.is_own_file for claim in found.claims)
    pairs = {claim.pair for claim in found.claims}
    has_objects = any(claim.labels for claim in found.claims)
    return bool(pairs), has_objects, 10 * own_files > len(folder.pairs), not format.omits_empty_images, len(pairs)


def _why_no_labels(
    folder: DataFolder,
    gathered: Mapping[str, Claims],
    recognised: Mapping[str, Sequence[Path]],
    outputs: Sequence[Path],
    suspects: Sequence[Path],
) -> list[Problem]:
    problems = [problem for found in gathered.values() for problem in found.problems]
    if any(problem.severity == "error" for problem in problems):
        return problems
    if outputs := outputs or model_outputs.marked_folders(folder.root):
        cause = (
            f"holds no label files but {outputs[0]}, which is a model's output. Once you have corrected it, name it as "
            "`labels` in duskdet.yaml"
        )
    elif problems:
        cause = f"holds no label files for its images, such as {folder.pairs[0].files.path.name}: {problems[0]}"
    elif recognised and not gathered:
        cause = f"holds no label files in the format {folder.description.format}, but some in {', '.join(recognised)}"
    elif suspects := [*suspects, *(path for paths in recognised.values() for path in paths)]:
        cause = f"holds no label files in a known format: {unread.describe_files(suspects)}"
    else:
        cause = "holds no label files"
    return [Problem("error", str(folder.root), cause)]


def _add(selection: Selection, folder: DataFolder, format: Format, found: Claims) -> None:
    """Takes one reading of each pair that has no labels yet."""
    grouped = by_pair([claim for claim in found.claims if claim.pair not in selection.claims])
    twice = [own for own in grouped.values() if set(CAMERAS) <= {claim.named_camera for claim in own}]
    camera = folder.description.labels_from
    if twice and camera is None:
        camera, reason = _fuller_camera(twice)
        selection.inferences.append(Inference("labels_from", camera, reason))
    used_files: set[Path] = set()
    for pair, own in grouped.items():
        if len(own) > 1:
            try:
                own = _one_reading(own, camera, format)
            except InputError as error:
                selection.problems.append(as_problem(error))
                own = own[:1]
        selection.claims[pair] = own
        used_files.update(claim.file for claim in own if not claim.is_own_file)
    selection.classes += format.classes(folder) if format.classes else ()
    selection.classes += (name for path, classes in found.classes.items() if path in used_files for name in classes)
    selection.problems += found.problems
    selection.inferences += found.inferences


def _fuller_camera(twice: Sequence[Sequence[Claim]]) -> tuple[Camera, str]:
    """The infrared labels are mostly the fuller, since they include the dark. But they may never have been drawn."""
    sample = [claim for own in evenly_spaced(twice, _COMPARED_PAIRS) for claim in own]
    visible, infrared = (sum(len(one.labels) for one in sample if one.named_camera == camera) for camera in CAMERAS)
    if 2 * infrared < visible:
        return "visible", f"each camera has its own labels; in a sample, {visible} objects to the infrared's {infrared}"
    return "infrared", "each camera has its own labels, and the infrared ones include the dark"


def _one_reading(claims: list[Claim], camera: Camera | None, format: Format) -> list[Claim]:
    if len({claim.named_camera for claim in claims}) > 1:
        claims = [claim for claim in claims if claim.named_camera == camera] or claims
    # An image's own file replaces its rows in a file for the whole set: it is the one that people edit.
    claims = [claim for claim in claims if claim.is_own_file] or claims
    return claims if len(claims) == 1 or format.files_add_up else rivals.combined(claims)


def _weigh_other_format(selection: Selection, folder: DataFolder, name: str, format: Format, found: Claims) -> None:
    """It must agree with the chosen labels, and it labels the pairs that they do not mention."""
    if not found.claims:
        # A damaged file may have held the labels of the pairs that have none.
        if len(selection.claims) < len(folder.pairs):
            selection.problems += (problem for problem in found.problems if problem.severity == "error")
        return
    if not any(claim.labels for claim in found.claims):
        return
    example = found.claims[0].file
    if _holds_points(found.claims) != _holds_points(selection.all_claims()):
        cause = f"is left out: its {name} labels are not of the same kind as the {selection.name} ones (see format)"
        selection.problems.append(warning(example, cause))
        return
    shared = [claim for claim in found.claims if claim.pair in selection.claims and _same_camera(claim, selection)]
    sample = evenly_spaced(list(by_pair(shared).items()), _COMPARED_PAIRS)
    differing = [
        own[0]
        for pair, own in sample
        if not rivals.same_objects(
            *([label for one in side for label in one.labels] for side in (own, selection.claims[pair]))
        )
    ]
    if differing:
        claim = differing[0]
        cause = (
            f"the labels in {name} differ from those in {selection.name} ({selection.claims[claim.pair][0].file}) on "
            f"{len(differing)} of {len(sample)} images compared"
        )
        if len(differing) > _MAX_SHARE_DIFFERING * len(sample):
            selection.problems.append(Problem("error", str(claim.file), f"{cause}; state `format` in duskdet.yaml"))
        else:
            selection.problems.append(warning(claim.file, f"{cause}; the {selection.name} ones are used"))
    if added := {claim.pair for claim in found.claims} - selection.claims.keys():
        _add(selection, folder, format, found)
        reason = f"for {len(added)} pairs that have no labels in {selection.name}"
        selection.inferences.append(Inference("format", name, reason))


def _same_camera(claim: Claim, selection: Selection) -> bool:
    return (claim.named_camera or "visible") == (selection.claims[claim.pair][0].named_camera or "visible")


def _holds_points(claims: Sequence[Claim]) -> bool:
    return next((len(label.coordinates) == 2 for claim in claims for label in claim.labels), False)


def _unread_problems(folder: DataFolder, selection: Selection, suspects: Sequence[Path]) -> list[Problem]:
    """Where images lack labels, a file that is named after one, or like the files for the others, may hold them."""
    if len(selection.claims) == len(folder.pairs):
        return []
    used = {claim.file for claim in selection.all_claims() if not claim.is_own_file}
    used_names, used_kinds = {path.name for path in used}, {(path.parent, path.suffix) for path in used}
    missed = []
    for path in suspects:
        is_for_split = names.place_of((path.stem,)).split is not None and (path.parent, path.suffix) in used_kinds
        pairs = [] if folder.description.format else folder.find(folder.name_of(path))
        if path.name in used_names or is_for_split or any(pair not in selection.claims for pair in pairs):
            missed.append(path)
    if not missed:
        return []
    cause = f"has images whose only labels are in no known format: {unread.describe_files(missed)}"
    return [
        Problem(
            "error", str(folder.root), f"{cause}. To pass them over, name the other files as `labels` in duskdet.yaml"
        )
    ]
