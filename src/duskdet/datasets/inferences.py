"""What was worked out about a data set, and not stated."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from duskdet.cameras.pairing import Paired
from duskdet.datasets import scan
from duskdet.datasets.description import Description
from duskdet.types import PairFiles


@dataclass(frozen=True)
class Inference:
    key: str
    """The key of the YAML file that would state it."""
    value: str
    reason: str

    def __str__(self) -> str:
        return f"{self.key}: {self.value} ({self.reason})"


def example_of(paths: Sequence[Path], root: Path) -> str:
    first = paths[0].relative_to(root) if root in paths[0].parents else paths[0]
    return first.as_posix() if len(paths) == 1 else f"{len(paths)} files such as {first.as_posix()}"


def of_cameras(paired: Paired, root: Path) -> list[Inference]:
    """Which files were taken as which camera's."""
    found = []
    for role in ("visible", "infrared", "stacked"):
        paths: list[Path] = [path for pair in paired.pairs if (path := getattr(pair, role))]
        if paths:
            evidence = "by their pixels" if paired.by_pixels or role == "stacked" else "by their names"
            found.append(Inference(role, example_of(paths, root), evidence))
    return found


def of_pixels(readings: Sequence[tuple[scan.PairInfo, PairFiles]], description: Description) -> list[Inference]:
    """The bands, white level, palette, polarity and rig, each with the number of pairs that showed it."""
    counts = Counter(item for info, files in readings for item in scan.inferences(info, files).items())
    return [
        Inference(key, value, f"for {count} of {len(readings)} pairs, by their pixels")
        for (key, value), count in sorted(counts.items())
        if getattr(description, key, None) is None
    ]
