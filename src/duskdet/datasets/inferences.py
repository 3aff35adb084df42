"""What was worked out about a data set, and not stated."""

from dataclasses import dataclass
from pathlib import Path

from duskdet.cameras.pairing import Paired


@dataclass(frozen=True)
class Inference:
    key: str
    """The key of the YAML file that would state it."""
    value: str
    reason: str

    def __str__(self) -> str:
        return f"{self.key}: {self.value} ({self.reason})"


def of_cameras(paired: Paired, root: Path) -> list[Inference]:
    """Which files were taken as which camera's."""
    found = []
    for role in ("visible", "infrared", "stacked"):
        paths: list[Path] = [path for pair in paired.pairs if (path := getattr(pair, role))]
        if paths:
            evidence = "by their pixels" if paired.by_pixels or role == "stacked" else "by their names"
            found.append(
                Inference(role, f"{len(paths)} files such as {paths[0].relative_to(root).as_posix()}", evidence)
            )
    return found
