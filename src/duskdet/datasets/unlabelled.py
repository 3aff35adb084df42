"""What becomes of the images that no label file mentions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from duskdet.datasets.folder import ImagePair
from duskdet.datasets.formats.base import warning
from duskdet.datasets.inferences import Inference
from duskdet.datasets.selection import Selection
from duskdet.types import Problem


@dataclass(frozen=True)
class Kept:
    pairs: Sequence[ImagePair]
    problems: list[Problem] = field(default_factory=list)
    inferences: list[Inference] = field(default_factory=list)


def sort_out(
    pairs: Sequence[ImagePair], chosen: Selection, split_of: dict[ImagePair, str | None], stated: str | None
) -> Kept:
    """They count as background, unless the labels show that nobody looked at them."""
    unmentioned = [pair for pair in pairs if pair not in chosen.claims]
    if stated == "skip":
        return Kept([pair for pair in pairs if pair in chosen.claims])
    if stated or not unmentioned or chosen.format is None:
        return Kept(pairs)
    if reason := _why_listed_images_are_all(chosen, len(unmentioned)):
        skipped = set(unmentioned)
    else:
        # Benchmarks withhold the labels of a test set.
        labelled_folders = {pair.place.words for pair in chosen.claims}
        skipped = {one for one in unmentioned if split_of[one] == "test" and one.place.words not in labelled_folders}
        reason = "no test image in their folder has labels"
    background = [pair for pair in unmentioned if pair not in skipped]
    kept = Kept([pair for pair in pairs if pair not in skipped])
    if skipped:
        kept.inferences.append(Inference("unlabelled", "skip", f"{len(skipped)} pairs: {reason}"))
        kept.problems.extend(
            warning(one.files.path, "has no labels, and is left out") for one in unmentioned if one in skipped
        )
    if background:
        kept.inferences.append(Inference("unlabelled", "background", f"{len(background)} pairs have no label file"))
        if not chosen.format.omits_empty_images:
            kept.problems.extend(
                warning(one.files.path, "has no labels, and counts as background") for one in background
            )
    return kept


def _why_listed_images_are_all(chosen: Selection, unmentioned: int) -> str | None:
    """A file for the whole set lists every image that was looked at, but some converters drop the empty ones."""
    claims = chosen.all_claims()
    if chosen.format is None or chosen.format.omits_empty_images or any(claim.is_own_file for claim in claims):
        return None
    if any(not claim.labels for claim in claims):
        return "the label files list empty images too, but not these"
    return "the label files list fewer than half of the images" if unmentioned > len(chosen.claims) else None
