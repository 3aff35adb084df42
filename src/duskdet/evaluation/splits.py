"""Which pairs a model is scored on."""

from duskdet.datasets.dataset import Dataset
from duskdet.errors import InputError
from duskdet.spec import ModelSpec
from duskdet.types import Record

HELD_OUT = "held out"


def scored_records(dataset: Dataset, split: str | None, spec: ModelSpec | None = None) -> tuple[list[Record], str]:
    """The records and their name. By default val; failing that test; then what the run held out; then everything."""
    choices = {name: dataset.split(name) for name in ("val", "test")}
    choices |= {HELD_OUT: _held_out(dataset, spec), "all": dataset.records, "train": dataset.split("train")}
    only_by_model = {name for name, records in choices.items() if records and not dataset.scorable(records)}
    choices = {name: dataset.scorable(records) for name, records in choices.items()}
    choices = {name: records for name, records in choices.items() if records}
    has_splits = any(record.split for record in dataset.records)
    if split is None or (split == "val" and not has_splits):
        split = next(iter(choices))
    split = split.replace("-", " ")
    if split in only_by_model:
        raise InputError(dataset.root, f"the split '{split}' is model-labelled; only the real labels are scored on")
    if split not in choices:
        names = ", ".join(name.replace(" ", "-") for name in choices)
        raise InputError(dataset.root, f"has no split '{split}'; choose from {names}")
    if not any(record.labels.required.any() for record in choices[split]):
        raise InputError(dataset.root, f"the split '{split}' has no labelled objects to score")
    return choices[split], split


def _held_out(dataset: Dataset, spec: ModelSpec | None) -> list[Record]:
    """The pairs that a model could have been trained on, but was not. Empty if it comes from other data."""
    trained_on = set(spec.trained_on.split()) if spec else set()
    pool = dataset.split("train") or [record for record in dataset.records if record.split is None]
    pool = dataset.scorable(pool)
    unseen = [record for record in pool if record.digest not in trained_on]
    return unseen if len(unseen) < len(pool) and any(record.labels.required.any() for record in unseen) else []
