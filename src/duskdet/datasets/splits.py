"""Which pairs train and which validate: from lists and folders, or made so that neighbouring frames stay together."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from duskdet.cameras import names
from duskdet.datasets.formats.source import Source, Subject
from duskdet.datasets.leaks import lookalikes
from duskdet.errors import InputError
from duskdet.io import files
from duskdet.types import Record

SPLITS = ("train", "val", "test")
_LONGEST_RUN = 40


def is_list(path: Path) -> bool:
    return path.suffix.lower() == ".txt" and bool(
        path.stem.lower() in (*names.SPLIT_WORDS, "trainval") or re.fullmatch(r"fold\d\d(test)?", path.stem.lower())
    )


def apply_lists(source: Source) -> None:
    """Lists and folders named in the description come first; then list files; then the folders' own names."""
    lists = {
        path.stem.lower(): path for path in sorted(source.texts, key=lambda path: -len(path.parts)) if is_list(path)
    }
    given = {names.SPLIT_WORDS[stem]: path for stem, path in lists.items() if stem in names.SPLIT_WORDS}
    fold = f"fold{source.description.fold:02d}"
    if fold in lists and f"{fold}test" in lists and (not given or "fold" in source.description.model_fields_set):
        given = {"train": lists[fold], "val": lists[f"{fold}test"]}
    elif "fold" in source.description.model_fields_set:
        raise InputError(source.root, f"has no lists {fold}.txt and {fold}test.txt")
    stated = {split: source.root / name for split in SPLITS if (name := getattr(source.description, split))}
    listed: dict[Subject, Path] = {}
    for split, path in (stated or given).items():
        for subject in _members(source, path, split):
            if subject in listed and subject.split != split:
                source.warn(
                    subject.files.path,
                    f"is listed in both {listed[subject].name} and {path.name}; it stays in {subject.split}",
                )
            elif subject not in listed or subject.split is None:
                subject.split, listed[subject] = split, path


def _members(source: Source, path: Path, split: str) -> list[Subject]:
    if path.is_dir():
        words = source.place(path / "image").words
        return [subject for subject in source.subjects if subject.place.words[: len(words)] == words]
    entries = [line.strip() for line in files.read_text(path).splitlines() if line.strip() and not line.startswith("#")]
    found = [source.find(entry, split) or source.find(entry) for entry in entries]
    if missing := [entry for entry, subjects in zip(entries, found, strict=True) if not subjects]:
        source.warn(path, f"{len(missing)} of its {len(entries)} ids have no image, such as '{missing[0]}'")
    return [subject for subjects in found for subject in subjects]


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
