"""Which frames the model labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from duskdet.errors import InputError
from duskdet.labelling import videos
from duskdet.labelling.footage import Footage
from duskdet.labelling.variety import varied
from duskdet.labelling.videos import VideoFrame
from duskdet.types import Record

Candidate = Record | VideoFrame
_MAX_VAL_SHARE = 0.2


def choose(footage: Footage, count: int, frames_folder: Path, errors: list[str]) -> list[Record]:
    """Up to `count` pairs without labels. Frames of videos are saved in `frames_folder`."""
    distinct = {(record.digest, record.infrared_digest): record for record in reversed(footage.unlabelled)}
    candidates: list[Candidate] = [*reversed(distinct.values())]
    for recording in videos.pair_videos(footage.videos, footage.description, errors):
        try:
            candidates += videos.candidates(recording)
        except InputError as error:
            errors.append(str(error))

    for_training = [one for one in candidates if one.split in (None, "train")]
    for_scoring = [one for one in candidates if one.split == "val"]
    if not for_training and not any(record.split in (None, "train") for record in footage.labelled):
        # A folder that holds only what its names call a test set is still footage to learn from.
        return _as_records(_varied(candidates, count), frames_folder, dict.fromkeys(("val", "test", None)))
    # A model's labels are scored on only where there are no others.
    scored = [] if footage.labelled else _varied(for_scoring, int(_MAX_VAL_SHARE * count))
    chosen = _varied(for_training, count - len(scored), footage.labelled) + scored
    return _as_records(chosen, frames_folder, _one_training_split(chosen, footage.labelled))


def _one_training_split(chosen: Sequence[Candidate], labelled: Sequence[Record]) -> dict[str | None, str | None]:
    """New splits for the chosen. Beside a train split, pairs that are in no split would be left out."""
    real_splits = {record.split for record in labelled}
    if None in real_splits and "train" not in real_splits:
        return {"train": None}
    return {None: "train"} if "train" in real_splits | {one.split for one in chosen} else {}


def _varied(candidates: Sequence[Candidate], count: int, known: Sequence[Record] = ()) -> list[Candidate]:
    indices = varied([one.thumbnail for one in candidates], count, [record.thumbnail for record in known])
    return [candidates[index] for index in indices]


def _as_records(
    chosen: Sequence[Candidate], frames_folder: Path, new_splits: dict[str | None, str | None]
) -> list[Record]:
    records = [one for one in chosen if isinstance(one, Record)]
    records += videos.extract([one for one in chosen if isinstance(one, VideoFrame)], frames_folder)
    return [replace(record, split=new_splits.get(record.split, record.split)) for record in records]
