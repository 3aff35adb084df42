"""`PairDataset`."""

from pathlib import Path

from duskdet.api.data import described, open_checked
from duskdet.errors import UsageError, require
from duskdet.evaluation.splits import scored_records
from duskdet.training.division import divide

require("torch", "train", "PairDataset")

from duskdet.training.pair_dataset import RecordDataset  # noqa: E402


class PairDataset(RecordDataset):
    """Any data that duskdet reads, for torch's `DataLoader`. Items have `visible`, `infrared`, `labels` and `id`.

    Args:
        data: A folder, or a YAML file that describes one.
        split: train, val, test or all. Data without a split is divided just as `train` divides it.
        pixel_scale: Pixels of an item per pixel of its image.
    """

    def __init__(self, data: str | Path, split: str = "train", *, pixel_scale: float = 1) -> None:
        if not 0 < pixel_scale <= 8:
            raise UsageError(f"pixel_scale must be above 0 and at most 8, not {pixel_scale}")
        dataset = open_checked(described(data))
        if split in ("train", "val"):
            division = divide(dataset)
            records = division.train if split == "train" else division.val
        else:
            records = scored_records(dataset, split)[0]
        super().__init__(records, dataset.classes, pixel_scale)
