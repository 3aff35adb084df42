"""`convert`."""

import logging
from pathlib import Path
from typing import Literal

from duskdet.datasets import converting
from duskdet.datasets.dataset import open_dataset
from duskdet.datasets.description import describe
from duskdet.datasets.problems import by_cause, summarised
from duskdet.io import files
from duskdet.results import writers
from duskdet.spec import BoxType
from duskdet.types.result import TypedResult

log = logging.getLogger(__name__)


class Conversion(TypedResult):
    out: str
    format: Literal["coco", "yolo"]
    pairs: int
    objects: int
    classes: list[str]
    shape: BoxType
    lost: list[str]
    """What the format cannot hold."""
    errors: list[str]
    """The pairs that these are about are left out. The output holds all the others."""

    def sentences(self) -> list[str]:
        written = f"Wrote {self.objects} labels of {self.pairs} pairs to {self.out}"
        return [written, *(f"YOLO cannot hold everything: {loss}" for loss in self.lost)]


def convert(data: str | Path, out: str | Path, format: Literal["coco", "yolo"] | None = None) -> Conversion:
    """Write the labels of a data set as they were read: a COCO file, or a folder of YOLO files."""
    out = Path(out)
    chosen = writers.format_of(out, ("coco", "yolo"), format)
    with files.claim(out):
        dataset, errors = converting.without_faulty_pairs(open_dataset(describe(Path(data)), cut_maps=False))
        for problem in map(summarised, by_cause(dataset.problems)):
            log.log(logging.ERROR if problem.severity == "error" else logging.WARNING, "%s", problem)
        write = converting.write_yolo if chosen == "yolo" else converting.write_coco
        lost = write(out, dataset)
    labels = [
        record.labels[record.labels.required] if chosen == "yolo" else record.labels for record in dataset.records
    ]
    return Conversion(
        out=str(out),
        format="yolo" if chosen == "yolo" else "coco",
        pairs=len(dataset.records),
        objects=sum(map(len, labels)),
        classes=list(dataset.classes),
        shape=dataset.box_type,
        lost=lost,
        errors=[str(problem) for problem in errors],
    )
