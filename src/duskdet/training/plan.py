"""Everything that decides a run. It is saved as settings.json, and read to resume."""

import hashlib
import json
from pathlib import Path
from typing import Self

import numpy as np

from duskdet.datasets.dataset import Dataset, fingerprint
from duskdet.datasets.description import Description
from duskdet.errors import InputError
from duskdet.evaluation.scores import Scored
from duskdet.io import files
from duskdet.model_files import SETTINGS
from duskdet.models.families import family_of
from duskdet.models.family import PublishedRecipe
from duskdet.settings import Rule, TrainSettings
from duskdet.spec import ModelSpec, Versioned

_MIN_THRESHOLD_OBJECTS = 100
_BLENDED_OBJECTS, _MAX_SHARE_OF_START = (100, 400), 0.4


class Plan(Versioned):
    format_version: int = 2
    data: str
    description: Description
    settings: TrainSettings
    """With the budget, crop and batch size filled in."""
    spec: ModelSpec
    fingerprint: str
    """Of the first camera's images and the boxes."""
    data_digest: str | None = None
    """Of all that training reads. Version 1 has none, and is checked by its fingerprint."""
    from_above: bool
    """Whether the images have no up and down, so that crops may be turned."""
    start: str | None = None
    """The model whose weights the run begins with."""
    refines: bool = False
    """Whether those weights know every class, or a near relative of it. The run then builds on them with more care."""
    few_objects: int | None = None
    """Their number, if a model is fine-tuned on few objects of classes that it knows. It then learns gently."""
    zoom: int = 1
    """How many times larger than the network's input the images are loaded."""
    rule: Rule = "coco"

    @property
    def published_recipe(self) -> PublishedRecipe | None:
        """None for the fast recipe."""
        return family_of(self.spec).published_recipe if self.settings.recipe == "paper" else None

    @property
    def share_of_start(self) -> float:
        """In the final weights. Very few labels cannot show all that the start knows, and the rest would be lost."""
        return float(np.interp(self.few_objects, _BLENDED_OBJECTS, (_MAX_SHARE_OF_START, 0))) if self.few_objects else 0

    def threshold(self, scored: Scored) -> float:
        """The one with the best F1. A gently fine-tuned model keeps its own, if there are too few objects to tell."""
        if self.few_objects and scored.objects.sum() < _MIN_THRESHOLD_OBJECTS:
            return self.spec.min_score
        return scored.best_threshold()

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / SETTINGS).is_file():
            raise InputError(folder, f"is not a run: it has no {SETTINGS}")
        return cls.parse(files.read_text(folder / SETTINGS), folder / SETTINGS)

    def write(self, folder: Path) -> None:
        """Whole, except that the description holds only what was stated: a stated fold and the default one differ."""
        stated = self.description.model_dump(mode="json", exclude_unset=True)
        text = json.dumps(self.model_dump(mode="json") | {"description": stated}, indent=1)
        files.write(files.output_folder(folder) / SETTINGS, text)

    def ensure_same_data(self, dataset: Dataset, folder: Path) -> None:
        if self.data_digest:
            unchanged = self.data_digest == data_digest(dataset)
        else:
            # The first release read some label formats a pixel differently, so its fingerprint may not come out again.
            unchanged = self.fingerprint == fingerprint(dataset.records) or self._untouched(dataset, folder)
        if not unchanged:
            raise InputError(
                dataset.root, f"has changed since {folder} began, so that run no longer fits it; start anew"
            )

    def _untouched(self, dataset: Dataset, folder: Path) -> bool:
        """Whether the classes are the same, and nothing in the data was written or removed since the run began."""
        began = (folder / SETTINGS).stat().st_mtime
        paths = files.walk(dataset.root)
        paths += {path.parent for path in paths}
        return dataset.classes == self.spec.classes and all(path.stat().st_mtime <= began for path in paths)


def data_digest(dataset: Dataset) -> str:
    """Changes with either camera's images, their alignment, any label, a class name or the split."""
    digest = hashlib.sha256(repr(dataset.classes).encode())
    for record in dataset.records:
        digest.update(repr((record.digest, record.infrared_digest, record.split)).encode())
        labels = record.labels
        arrays = [labels.xyxy, labels.class_id, labels.required, record.ignored_regions, record.hard_negatives]
        if labels.corners is not None:
            arrays.append(labels.corners)
        # An estimated rig may differ in its last digits from one machine to the next.
        arrays += [rig[:2, 2].round() + 0.0 for rig in record.files.rigs]
        for array in arrays:
            digest.update(repr(array.shape).encode() + array.tobytes())
    return digest.hexdigest()[:16]
