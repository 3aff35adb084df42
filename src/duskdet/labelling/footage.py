"""What a user's folder holds: pairs with labels, pairs without, and videos."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from duskdet.datasets.dataset import Dataset, open_dataset
from duskdet.datasets.description import Description
from duskdet.datasets.problems import by_cause, summarised
from duskdet.errors import InputError
from duskdet.io import files
from duskdet.labelling.videos import is_video
from duskdet.spec import ModelSpec
from duskdet.types import CAMERAS, Camera, Problem, Record

_NO_LABEL_FILES, _EMPTY_LABEL_FILES = "holds no label files", "every label file is empty"
_WARNINGS_SHOWN = 3
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Footage:
    description: Description
    dataset: Dataset | None = None
    """None if there are only videos."""
    labelled: list[Record] = field(default_factory=list)
    """The pairs with real labels. An empty label file is one, as long as some other holds an object."""
    unlabelled: list[Record] = field(default_factory=list)
    videos: dict[Path, Camera | None] = field(default_factory=dict)
    """With the camera, where the description states it."""
    errors: list[str] = field(default_factory=list)
    """Of the images that cannot be used."""

    @property
    def classes(self) -> tuple[str, ...]:
        """Of the real labels."""
        return self.dataset.classes if self.dataset and self.labelled else ()

    def settings(self, teacher: ModelSpec) -> dict[str, Any]:
        """What a data set that refers to these images must state in its description."""
        if self.dataset and self.labelled:
            return self.dataset.settings_to_keep()
        # The frames of a video are saved as they were understood, so what is stated of pixels is not for them.
        settings = self.description.pixel_settings() if self.dataset else {}
        return settings | ({"point_radius": teacher.point_radius} if teacher.box_type == "points" else {})


def open_footage(description: Description) -> Footage:
    """Stops if labels cannot be read, since a model's would take their place."""
    paths = _files(description)
    videos = {path: camera for path, camera in paths.items() if is_video(path)}
    if not (description.pairs or description.stacked or any(map(files.is_image, paths))):
        if not videos:
            raise InputError(description.path, "holds no images or videos")
        return Footage(description, videos=videos)

    if videos and (stated := description.pixel_settings()):
        cause = f"holds both images and videos, and states `{next(iter(stated))}`; label each from a folder of its own"
        raise InputError(description.path, cause)
    dataset = open_dataset(description.replace(unlabelled="background"), cut_maps=False)
    errors = _check(dataset)
    labelled = []
    if any(len(record.labels) for record in dataset.records):
        mentioned = dataset
        if description.unlabelled != "background":
            mentioned = open_dataset(description.replace(unlabelled="skip"), cut_maps=False)
        labelled = [record for record in mentioned.records if not mentioned.is_model_labelled(record)]
    taken = {record.files.path for record in labelled}
    unlabelled = [record for record in dataset.records if record.files.path not in taken]
    return Footage(description, dataset, labelled, unlabelled, videos, errors)


def _files(description: Description) -> dict[Path, Camera | None]:
    """Those that the description names for each camera, or else all of the folder."""
    if description.pairs or description.stacked:
        return {}
    stated = {camera: source for camera in CAMERAS if (source := getattr(description, camera))}
    if not stated or description.visible == description.infrared:
        return dict.fromkeys(files.select(description.path / (description.visible or ""))[1])
    return {path: camera for camera, source in stated.items() for path in files.select(description.path / source)[1]}


def _check(dataset: Dataset) -> list[str]:
    """Returns the errors that only cost one image. Raises any other, but for that of having no labels."""
    used = {str(path) for record in dataset.records for path in record.files.paths}
    unusable: list[str] = []
    others: list[Problem] = []
    for problem in dataset.problems:
        if problem.message == _NO_LABEL_FILES or problem.message.startswith(_EMPTY_LABEL_FILES):
            continue
        if problem.message.startswith(_NO_LABEL_FILES):
            # It goes on to name files that were passed over.
            others.append(replace(problem, severity="warning"))
        elif problem.severity == "error" and used and files.is_image(Path(problem.file)) and problem.file not in used:
            unusable.append(str(problem))
        else:
            others.append(problem)
    replace(dataset, problems=others).raise_first_error()
    for group in by_cause(others)[:_WARNINGS_SHOWN]:
        log.warning("%s", summarised(group))
    return unusable
