"""What a survey folder stores. Every result file is made from this, and from a person's decisions."""

import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from duskdet.io import files
from duskdet.ops import boxes
from duskdet.spec import Frozen, Versioned
from duskdet.surveying.pose import Lens, Pose
from duskdet.types import Camera, Encoding, PairFiles, Polarity, Size

STATE_FILE = "survey.json"
Box = tuple[float, float, float, float]
"""Left, top, right, bottom."""
Position = tuple[float, float]
"""Longitude, latitude."""
Row = tuple[float, float, float]


class Placement(Frozen):
    """How a photo lies on the ground, after the correction."""

    pose: Pose
    """Its height is above the ground that the photo shows."""
    lens: Lens
    footprint: tuple[Position, ...]
    """The outline of the ground that was searched. Empty if the photo shows none."""
    error_m: float
    """Of a point in the photo, nine times in ten."""
    corrected: bool
    """Whether overlaps with other photos bear the pose out."""


class Photo(Frozen):
    """One shot, by one camera or both."""

    id: str
    name: str
    """The file that was searched, relative to the card's folder."""
    visible: str | None = None
    """An absolute path, as is `infrared`."""
    infrared: str | None = None
    infrared_to_visible: tuple[Row, Row, Row] | None = None
    """None unless there are two files and they could be registered."""
    palette: str | None = None
    polarity: Polarity | None = None
    reference: Camera
    """The camera in whose pixels `size` and all boxes are. If it is infrared, the visible file was not searched."""
    size: Size
    ground_m: float | None = None
    """Metres per pixel at the centre."""
    flight: int = 0
    time: datetime | None = None
    placement: Placement | None = None
    searched: bool = True
    problem: str | None = None
    """Why it has no placement, or was not searched."""

    def file_of(self, camera: Camera) -> PairFiles:
        """One camera's file by itself."""
        encoding = Encoding(palette=self.palette, polarity=self.polarity)
        path = Path(getattr(self, camera))
        if camera == "visible":
            return PairFiles(self.id, visible=path, encoding=encoding)
        return PairFiles(self.id, infrared=path, encoding=encoding)

    @property
    def searched_files(self) -> PairFiles:
        """What the model saw. Boxes are in the pixels of this pair."""
        alone = self.file_of(self.reference)
        if self.reference == "visible" and self.infrared and self.infrared_to_visible:
            return replace(alone, infrared=Path(self.infrared), rigs=(np.array(self.infrared_to_visible),))
        return alone

    def box_in(self, camera: Camera, box: Box) -> Box | None:
        """A box in either camera's pixels. None if that camera is absent, or not registered."""
        if camera == self.reference:
            return box
        if self.infrared_to_visible is None:
            return None
        rig = np.array(self.infrared_to_visible)
        corners = boxes.corners_of_xyxy(np.array([box]))
        moved = boxes.project(corners, rig if camera == "visible" else np.linalg.inv(rig))
        left, top, right, bottom = boxes.envelope(moved)[0].tolist()
        return left, top, right, bottom


class Sighting(Frozen):
    """One detection in one photo."""

    photo: NonNegativeInt
    """An index into `Survey.photos`."""
    box: Box
    score: float
    class_name: str


class Find(Frozen):
    """One object."""

    id: int
    """From 1, best first."""
    class_name: str
    score: float
    sightings: tuple[Sighting, ...]
    """Best first, and at most one for each photo."""
    covering: int = 1
    """The number of photos that show its place."""
    position: Position | None = None
    error_m: float | None = None
    """The truth is within this distance nine times in ten."""
    temperature_c: float | None = None
    """The highest in its best sighting, where the file's calibration is public."""
    weak: bool = False
    """No sighting reaches the threshold. It is left out of the results unless a person accepts it."""
    accepted: bool = False
    """By a person. Set when decisions are applied, and never stored."""


class Backdrop(Frozen):
    """A picture of the ground for the map."""

    file: Annotated[str, Field(pattern=r"^crops/\w+\.webp$")]
    """Relative to the survey's folder."""
    south_west: Position
    north_east: Position


class Survey(Versioned):
    card: str
    """The folder of photos, as an absolute path."""
    model: str
    classes: tuple[str, ...]
    min_score: float
    photos: tuple[Photo, ...]
    finds: tuple[Find, ...]
    agreement_m: float | None = None
    """The median distance between two photos' positions for one spot, on matches that the correction did not use."""
    backdrops: tuple[Backdrop, ...] = ()
    unreadable: dict[str, str] = Field(default_factory=dict)
    """Files that are not even images, each with the cause."""

    @model_validator(mode="after")
    def _sightings_have_photos(self) -> Self:
        for find in self.finds:
            if not find.sightings or any(sighting.photo >= len(self.photos) for sighting in find.sightings):
                raise ValueError(f"find {find.id} is in none of the photos")
        return self

    @classmethod
    def load(cls, folder: Path) -> Self:
        path = folder / STATE_FILE
        return cls.parse(files.read_text(path, files.MAX_TABLE_BYTES), path)

    def save(self, folder: Path) -> None:
        files.write(
            folder / STATE_FILE, json.dumps(self.model_dump(mode="json", exclude={"finds": {"__all__": {"accepted"}}}))
        )


class Decision(Frozen):
    """What a person made of one find, or a box that they drew."""

    find: int | None
    """Its id; None for a drawn box."""
    status: Literal["accepted", "rejected"]
    class_name: str
    photo: NonNegativeInt
    box: Box
    """Takes the place of the find's box in that photo."""


def is_survey(folder: Path) -> bool:
    return (folder / STATE_FILE).is_file()
