"""Which pairs a run trains on, which it is scored on, and which choose its score threshold."""

from dataclasses import dataclass

from duskdet.datasets import leaks, splits
from duskdet.datasets.dataset import Dataset
from duskdet.datasets.protocols import benchmark
from duskdet.errors import InputError
from duskdet.evaluation.splits import HELD_OUT
from duskdet.ops.sampling import evenly_spaced
from duskdet.settings import ProtocolName
from duskdet.types import Record

_THRESHOLD_PAIRS = 500


@dataclass(frozen=True)
class Division:
    train: list[Record]
    val: list[Record]
    """What the run is scored on. The training records, if there are too few to hold any out."""
    val_name: str
    threshold: list[Record] | None = None
    """Chooses the score threshold in place of `val`, where that is a paper's test set."""


def divide(dataset: Dataset, protocol: ProtocolName | None = None) -> Division:
    train = dataset.split("train") or [record for record in dataset.records if record.split is None]
    if not any(record.labels.required.any() for record in train):
        raise InputError(dataset.root, "no training pair has a labelled object")
    if protocol:
        return _as_published(dataset, train, protocol)
    if val := dataset.scorable(dataset.split("val")):
        return Division(train, val, "val")
    if dataset.model_labelled and dataset.has_real_labels:
        return _beside_model_labels(dataset, train)
    train, val = splits.hold_out(train)
    return Division(train, val, HELD_OUT) if val else Division(train, train, "train")


def _beside_model_labels(dataset: Dataset, train: list[Record]) -> Division:
    """Only real labels are held out, and the model-labelled frames that look like those are not learnt."""
    real, val = splits.hold_out(dataset.scorable(train))
    if not val:
        if any(record.labels.required.any() for record in real):
            return Division(train, real, "train")
        return Division(train, dataset.scorable(dataset.split("test")) or dataset.scorable(dataset.records), "test")
    by_model = [record for record in train if dataset.is_model_labelled(record)]
    leaked = {record for record, _ in leaks.lookalikes(by_model, val)}
    # From a fixed camera every frame looks alike.
    if 2 * len(leaked) <= len(by_model):
        by_model = [record for record in by_model if record not in leaked]
    return Division(real + by_model, val, HELD_OUT)


def _as_published(dataset: Dataset, train: list[Record], protocol: ProtocolName) -> Division:
    """Holding pairs out would change the paper's training set. So without a spare split, training pairs must do."""
    name = benchmark(protocol).split
    if not (scored := dataset.split(name)):
        raise InputError(dataset.root, f"has no {name} split, which the protocol {protocol} scores on")
    spare = dataset.split("val") if name == "test" else []
    return Division(train, scored, name, evenly_spaced(spare or train, _THRESHOLD_PAIRS))
