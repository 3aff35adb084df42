"""What `evaluate` returns, and what a run keeps as metrics.json."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from duskdet.settings import Rule
from duskdet.spec import SuppressionMethod
from duskdet.types import Camera
from duskdet.types.result import ABSENT, TypedResult

Share = Annotated[float, Field(ge=0, le=1 + 1e-6)]


class ClassScores(TypedDict):
    map50: Share
    map50_95: Share
    precision: Share
    recall: Share
    f1: Share
    miss_rate: NotRequired[Share]
    objects: int


class SubsetScores(TypedDict):
    """Of some of the objects or pairs, or with one camera."""

    map50: Share | None
    f1: Share
    objects: NotRequired[int]
    pairs: NotRequired[int]
    shift_px: NotRequired[int]
    per_class: NotRequired[dict[str, Share]]
    by_light: NotRequired[dict[str, Any]]


class Confusion(TypedDict):
    classes: list[str]
    counts: list[list[int]]


class TrainingLog(TypedDict):
    minutes: float
    steps: int
    crops: int
    history: list[dict[str, float]]


class Evaluation(TypedResult):
    format_version: int = ABSENT
    map50: Share
    map50_95: Share
    precision: Share
    recall: Share
    f1: Share
    miss_rate: Share = ABSENT
    miss_rate_reasonable: Share = ABSENT
    objects: int
    min_score: float
    rule: Rule
    pairs: int
    per_class: dict[str, ClassScores]
    headline: Literal["map50", "f1"]
    matching: str
    split: str
    only: Camera | None
    labels_from: Camera | None
    suppression: SuppressionMethod | None
    runtime: str | None
    trained_on_pairs: int
    leaked_pairs: int
    fingerprint: str
    doubts: list[str]
    """Warnings: what makes the score unreliable."""
    notes: list[str] = ABSENT
    """How classes and pairs were matched, where that is not obvious."""
    interval: list[float] = ABSENT
    by_size: dict[str, SubsetScores] = ABSENT
    by_light: dict[str, SubsetScores] = ABSENT
    confusion: Confusion = ABSENT
    curves: dict[str, dict[str, list[float]]] = ABSENT
    cameras: dict[str, SubsetScores] = ABSENT
    misalignment: list[SubsetScores] = ABSENT
    training: TrainingLog = ABSENT

    def table(self) -> list[list[str]]:
        titles = {
            "map50": f"mAP50 ({self.rule})",
            "map50_95": "mAP50:95",
            "precision": "precision",
            "recall": "recall",
            "f1": "F1",
            "miss_rate": "miss rate",
        }
        if self.headline == "f1":
            del titles["map50_95"]
        keys = [key for key in titles if key in self]
        rows: list[tuple[str, Any]] = [("all", self), *self.per_class.items()]
        return [
            ["class", "objects", *(titles[key] for key in keys)],
            *([name, str(row["objects"]), *(f"{100 * row[key]:.1f}" for key in keys)] for name, row in rows),
        ]

    def sentences(self) -> list[str]:
        camera = f", {self.only} camera only" if self.only else ""
        said = [
            f"{self.pairs} pairs ({self.split}){camera}; matched by {self.matching}; precision, recall and F1 at "
            f"score {self.min_score:g}."
        ]
        if "miss_rate_reasonable" in self:
            said.append(f"The miss rate on the reasonable subset of people is {100 * self.miss_rate_reasonable:.1f}.")
        return [*said, *self.get("notes", ()), *self.doubts]
