"""Which pairs train and which validate: from lists and folders, or made so that neighbouring frames stay together."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from duskdet.cameras import names
from duskdet.datasets.description import Description
from duskdet.datasets.folder import DataFolder, ImagePair
from duskdet.datasets.formats.base import warning
from duskdet.datasets.leaks import lookalikes
from duskdet.datasets.selection import Selection
from duskdet.io import files
from duskdet.types import Problem, Record

SPLITS = ("train", "val", "test")
_LIST_NAMES = frozenset(f"{stem}.txt" for stem in (*names.SPLIT_WORDS, "trainval"))
_LONGEST_RUN = 40


def is_list(path: Path) -> bool:
    return path.name.lower() in _LIST_NAMES


def assign(folder: DataFolder, chosen: Selection) -> tuple[dict[ImagePair, str | None], list[Problem]]:
    """Lists and folders named in the description come first; then list files; then the names of folders and files."""
    layout = folder.layout
    split_of = {pair: pair.place.split or chosen.splits.get(pair) for pair in folder.pairs}
    if layout.split_of:
        split_of = {pair: split or layout.split_of(pair.files.path) for pair, split in split_of.items()}
    found = layout.split_lists or _list_files(folder.other_files)
    sources = _stated_sources(folder.description) or list(found.items())
    problems: list[Problem] = []
    listed: dict[ImagePair, Path] = {}
    for split, path in sources:
        for pair in _members(folder, path, split, problems):
            if pair not in listed:
                split_of[pair], listed[pair] = split, path
            elif split_of[pair] != split:
                cause = f"is listed in both {listed[pair].name} and {path.name}; it stays in {split_of[pair]}"
                problems.append(warning(pair.files.path, cause))
    split_of |= {claim.pair: claim.content.split for claim in chosen.all_claims() if claim.content.split}
    return split_of, problems


def _stated_sources(description: Description) -> list[tuple[str, Path]]:
    sources = []
    for split in SPLITS:
        stated = getattr(description, split) or []
        sources += [(split, description.path / name) for name in ([stated] if isinstance(stated, str) else stated)]
    return sources


def _list_files(paths: Sequence[Path]) -> dict[str, Path]:
    """Those nearest to the root. Of Pascal VOC's lists, those in `Main` are for detection."""
    lists = sorted(filter(is_list, paths), key=lambda path: (path.parent.name.lower() != "main", len(path.parts)))
    found: dict[str, Path] = {}
    for path in lists:
        if split := names.SPLIT_WORDS.get(path.stem.lower()):
            found.setdefault(split, path)
    return found


def _members(folder: DataFolder, path: Path, split: str, problems: list[Problem]) -> list[ImagePair]:
    if path.is_dir():
        words = folder.place(path / "image").words
        return [pair for pair in folder.pairs if pair.place.words[: len(words)] == words]
    lines = [str(path)] if files.is_image(path) else files.read_text(path).splitlines()
    entries = [line.strip() for line in lines if line.strip() and not line.startswith("#")]
    found = [folder.find(name, [split]) or folder.find(name) for name in map(folder.parse, entries)]
    if missing := [entry for entry, pairs in zip(entries, found, strict=True) if not pairs]:
        problems.append(
            warning(path, f"{len(missing)} of its {len(entries)} ids have no image, such as '{missing[0]}'")
        )
    return [pair for pairs in found for pair in pairs]


def unassigned(records: Sequence[Record]) -> list[Problem]:
    """A warning if some pairs are in a split and others in none."""
    loose = [record for record in records if not record.split]
    if not loose or len(loose) == len(records):
        return []
    use = "left out" if any(record.split == "train" for record in records) else "used for training"
    return [warning(loose[0].files.path, f"is in no split, like {len(loose)} pairs in all; they are {use}")]


def shuffled(records: Sequence[Record], held_out: float) -> list[Record]:
    """The papers' way: a seeded shuffle, blind to neighbouring frames."""
    order = np.random.default_rng(0).permutation(len(records))
    return [
        replace(record, split="val" if rank < round(held_out * len(records)) else "train")
        for record, rank in zip(records, order, strict=True)
    ]


def hold_out(records: Sequence[Record]) -> tuple[list[Record], list[Record]]:
    """About a fifth for validation, as whole runs of consecutive names, less any that look like a training frame."""
    run = min(max(len(records) // 10, 1), _LONGEST_RUN)
    turn = np.arange(len(records)) // run % 5
    labelled = np.array([len(record.labels) > 0 for record in records])
    # The middle run of every five, unless that would leave either side without objects.
    choices = [turn == choice for choice in (2, 1, 3, 0, 4)]
    held = next((held for held in choices if labelled[held].any() and labelled[~held].any()), None)
    if held is None:
        return list(records), []
    train, val = ([record for record, out in zip(records, held, strict=True) if out == side] for side in (False, True))
    leaked = {record for record, _ in lookalikes(val, train)}
    apart = [record for record in val if record not in leaked]
    # From a fixed camera every frame looks alike; then runs of frames are all that can be kept apart.
    if 2 * len(apart) >= len(val) and any(len(record.labels) for record in apart):
        return train + [record for record in val if record in leaked], apart
    return train, val
