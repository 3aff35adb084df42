"""`check`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from duskdet.api.data import described
from duskdet.datasets.dataset import Dataset, cameras_of, fingerprint, open_dataset
from duskdet.datasets.problems import by_cause, summarised
from duskdet.datasets.splits import SPLITS
from duskdet.io import files
from duskdet.settings import ProtocolName
from duskdet.spec import BoxType
from duskdet.types import Camera, Problem
from duskdet.types.result import TypedResult

_PROBLEMS_SHOWN = 50
_IMAGE_SIZES_SHOWN = 10


class Place(TypedDict):
    file: str
    line: int | None


class Cause(Place):
    """All problems with one cause. The file and line are those of the first."""

    severity: Literal["error", "warning"]
    message: str
    count: int
    others: list[Place]


class Inferred(TypedDict):
    key: str
    """The key of the YAML file that would state it."""
    value: str
    reason: str


class Split(TypedDict):
    pairs: int
    objects: dict[str, int]


class Check(TypedResult):
    pairs: int
    objects: dict[str, int]
    """By class."""
    problems: list[Cause]
    inferred: list[Inferred]
    format: str | None
    shape: BoxType
    cameras: list[Camera]
    labels_from: Camera | None
    registered_pairs: int
    ignored_regions: int
    image_sizes: dict[str, int]
    object_sizes: dict[str, list[float]]
    """For each class, the 5th, 50th and 95th percentile of the square root of a box's area, in pixels."""
    splits: dict[str, Split]
    fingerprint: str

    @property
    def errors(self) -> int:
        return sum(problem["severity"] == "error" for problem in self.problems)

    def table(self) -> list[list[str]]:
        rows = [["class", "objects", *self.splits, "size in px (5% / median / 95%)"]]
        for name, count in self.objects.items():
            per_split = [str(split["objects"][name]) for split in self.splits.values()]
            sizes = " / ".join(f"{value:.0f}" for value in self.object_sizes.get(name, []))
            rows.append([name, str(count), *per_split, sizes])
        return rows

    def summary(self) -> list[str]:
        splits = ", ".join(f"{split['pairs']} {name}" for name, split in self.splits.items()) or "no split given"
        cameras = (
            "visible and infrared cameras" if len(self.cameras) == 2 else f"{''.join(self.cameras) or 'no'} camera"
        )
        registered = f"; {self.registered_pairs} need registration" if self.registered_pairs else ""
        regions = f", and {self.ignored_regions} regions to ignore" if self.ignored_regions else ""
        labels = f"labelled as {self.shape} in {self.format or 'no known'} format"
        return [
            *(f"inferred {one['key']}: {one['value']} ({one['reason']})" for one in self.inferred),
            f"{self.pairs} pairs ({splits}) from the {cameras}{registered}.",
            f"{sum(self.objects.values())} objects, {labels}{regions}.",
            f"{self.errors} errors and {len(self.problems) - self.errors} warnings.",
        ]

    def sentences(self) -> list[str]:
        lines = []
        for cause in self.problems[:_PROBLEMS_SHOWN]:
            problem = Problem(cause["severity"], cause["file"], cause["message"], cause["line"])
            lines.append(f"{problem.severity}: {problem}")
        if len(self.problems) > _PROBLEMS_SHOWN:
            lines.append(f"and {len(self.problems) - _PROBLEMS_SHOWN} more; --json and --report list them all")
        return [*lines, *self.summary()]


def as_cause(group: Sequence[Problem]) -> Cause:
    first = summarised(group)
    others = [Place(file=problem.file, line=problem.line) for problem in group[1:]]
    return Cause(
        severity=first.severity,
        file=first.file,
        message=first.message,
        line=first.line,
        count=len(group),
        others=others,
    )


def check(
    data: str | Path,
    *,
    report: str | Path | None = None,
    protocol: ProtocolName | None = None,
    rig: str | Path | None = None,
) -> Check:
    """What a data set holds, what was inferred about it, and everything that is wrong with it, errors first."""
    if report:
        files.ensure_new(Path(report))
    dataset = open_dataset(described(data, protocol, rig=rig))
    records = dataset.records
    splits = {name: own for name in SPLITS if (own := dataset.split(name))}
    result = Check(
        pairs=len(records),
        objects=dataset.counts(records),
        problems=[as_cause(group) for group in by_cause(dataset.problems)],
        inferred=[Inferred(key=one.key, value=one.value, reason=one.reason) for one in dataset.inferences],
        format=dataset.format,
        shape=dataset.box_type,
        cameras=list(cameras_of(records)),
        labels_from=dataset.labels_from,
        registered_pairs=sum(bool(record.files.rigs) for record in records),
        ignored_regions=sum(len(record.ignored_regions) for record in records),
        image_sizes=dict(
            Counter("x".join(map(str, record.size)) for record in records).most_common(_IMAGE_SIZES_SHOWN)
        ),
        object_sizes=_object_sizes(dataset),
        splits={name: Split(pairs=len(own), objects=dataset.counts(own)) for name, own in splits.items()},
        fingerprint=fingerprint(records),
    )
    if report:
        from duskdet.web import pages

        command = pages.command("check", data, protocol=protocol, rig=rig)
        files.write(Path(report), pages.check_page(dataset, result, result.summary(), result.table(), command))
    return result


def _object_sizes(dataset: Dataset) -> dict[str, list[float]]:
    if dataset.box_type == "points":
        return {}
    class_id = np.concatenate([np.zeros(0, int), *(record.labels.class_id for record in dataset.records)])
    sides = np.concatenate([np.zeros((0, 2)), *(record.labels.sides for record in dataset.records)])
    sizes = np.sqrt(sides.prod(1))
    return {
        name: np.quantile(sizes[class_id == index], [0.05, 0.5, 0.95]).round(1).tolist()
        for index, name in enumerate(dataset.classes)
        if (class_id == index).any()
    }
