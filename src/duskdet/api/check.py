"""`check`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

import numpy as np

from duskdet.api.data import described
from duskdet.api.outcomes import Figures
from duskdet.datasets.dataset import cameras_of, fingerprint, open_dataset
from duskdet.io import files
from duskdet.settings import ProtocolName

_PROBLEMS_SHOWN = 50


class Check(Figures):
    @property
    def errors(self) -> int:
        return sum(problem["severity"] == "error" for problem in self.problems)

    def table(self) -> list[list[str]]:
        sizes = {name: " / ".join(f"{value:.0f}" for value in values) for name, values in self.object_sizes.items()}
        rows = (
            [name, str(count), *(str(split["objects"][name]) for split in self.splits.values()), sizes.get(name, "")]
            for name, count in self.objects.items()
        )
        return [["class", "objects", *self.splits, "size in px (5% / median / 95%)"], *rows]

    def summary(self) -> list[str]:
        splits = ", ".join(f"{split['pairs']} {name}" for name, split in self.splits.items()) or "no split given"
        registered = f"; {self.registered_pairs} need registration" if self.registered_pairs else ""
        return [
            f"{self.pairs} pairs ({splits}) from the {' and '.join(self.cameras) or 'no'} "
            f"camera{'s' * (len(self.cameras) > 1)}{registered}.",
            f"{sum(self.objects.values())} objects, labelled as {self.shape} in {self.format or 'no known'} format.",
            f"{self.errors} errors and {len(self.problems) - self.errors} warnings.",
        ]

    def sentences(self) -> list[str]:
        lines = [
            f"{p['severity']}: {p['file']}{':' + str(p['line']) if p['line'] else ''}: {p['message']}"
            for p in self.problems
        ]
        more = [f"and {len(lines) - _PROBLEMS_SHOWN} more; --json and --report list them all"] * (
            len(lines) > _PROBLEMS_SHOWN
        )
        return [*lines[:_PROBLEMS_SHOWN], *more, *self.summary()]


def check(
    data: str | Path,
    *,
    report: str | Path | None = None,
    protocol: ProtocolName | None = None,
    rig: str | Path | None = None,
) -> Check:
    """What a data set holds, and everything that is wrong with it, errors first."""
    if report:
        files.ensure_new(Path(report))
    dataset = open_dataset(described(data, protocol, rig=rig))
    records = dataset.records
    class_id = np.concatenate([np.zeros(0, int), *(record.labels.class_id for record in records)])
    sizes = np.sqrt(np.concatenate([np.zeros(0), *(record.labels.sides.prod(1) for record in records)]))
    splits = [name for name in ("train", "val", "test") if dataset.split(name)]
    result = Check(
        pairs=len(records),
        objects=dataset.counts(records),
        problems=[
            asdict(problem) for problem in sorted(dict.fromkeys(dataset.problems), key=lambda problem: problem.severity)
        ],
        format=dataset.format,
        shape=dataset.box_type,
        cameras=list(cameras_of(records)),
        labels_from=dataset.labels_from,
        registered_pairs=sum(bool(record.files.rigs) for record in records),
        image_sizes=dict(Counter("x".join(map(str, record.size)) for record in records).most_common(10)),
        object_sizes={
            name: np.quantile(sizes[class_id == index], [0.05, 0.5, 0.95]).round(1).tolist()
            for index, name in enumerate(dataset.classes)
            if dataset.box_type != "points" and (class_id == index).any()
        },
        splits={
            name: {"pairs": len(dataset.split(name)), "objects": dataset.counts(dataset.split(name))} for name in splits
        },
        fingerprint=fingerprint(records),
    )
    if report:
        from duskdet.web import pages

        command = pages.command("check", data, protocol=protocol, rig=rig)
        files.write(Path(report), pages.check_page(dataset, result, result.summary(), result.table(), command))
    return result
