"""Keeping a model's output from being taken as the truth."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.claims import Claim
from duskdet.io import files


def among(claims: Sequence[Claim]) -> dict[Path, list[Claim]]:
    """The claims that a model wrote, by their file or, for files per image, by their folder."""
    by_source = defaultdict(list)
    for claim in claims:
        by_source[claim.file.parts[:-1] if claim.is_own_file else claim.file.parts].append(claim)
    return {Path(*source): own for source, own in by_source.items() if _is_output(own)}


def _is_output(claims: Sequence[Claim]) -> bool:
    """Every label has a score. Some converters give true labels the score 1, and a person's additions have none."""
    any_below_one = False
    for claim in claims:
        for label in claim.labels:
            if label.score is None:
                return False
            any_below_one |= label.score != 1
    return any_below_one


def marked_folders(root: Path) -> list[Path]:
    """Folders of YOLO labels that `predict` wrote. They are not even listed among a data set's files."""
    markers = (marker for depth in ("*", "*/*") for marker in root.glob(f"{depth}/{files.OUTPUT_MARKER}"))
    return [marker.parent for marker in markers if marker.with_name("classes.txt").is_file()]
