"""Reading the pictures of a source, with its own labels if it has any."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import labels
import numpy as np
from sources import HELD_OUT_FLIGHTS, Source

from duskdet.cameras.pairs import read_pair
from duskdet.datasets.dataset import open_dataset
from duskdet.datasets.description import Description
from duskdet.types import Detections, PairFiles

HELD_OUT_DAYS = ("20210118", "20210120")
_HIT_UAV_CLASSES = {"Person": "person", "Car": "car", "Bicycle": "bicycle", "OtherVehicle": "truck"}


@dataclass(frozen=True)
class Frame:
    id: str
    files: PairFiles | None
    """None for a frame of a video."""
    visible: np.ndarray | None
    infrared: np.ndarray | None
    labels: Detections | None = None
    """In shares of the picture's sides."""

    @property
    def shape(self):
        return (self.infrared if self.visible is None else self.visible).shape[:2]


def frames(source: Source, checkouts: Path) -> Iterator[Frame]:
    folder = checkouts / Path(source.repository).name
    if not (paths := sorted(folder.glob(source.pattern))):
        raise SystemExit(f"{folder} is not a checkout of {source.repository} {source.commit}")
    if source.name == "hit-uav":
        return _hit_uav(folder, source.group is HELD_OUT_FLIGHTS)
    if source.name == "msrs":
        return _training_pairs(Description(path=folder))
    if paths[0].suffix == ".mp4":
        return (frame for path in paths for frame in _video(path, source.every))
    return _pictures(paths, source)


def _pictures(paths, source):
    # Roboflow's exports hold several copies of a picture, whose names differ after ".rf.".
    originals = {path.stem.partition(".rf.")[0]: path for path in paths}
    for name, path in sorted(originals.items())[:: source.every]:
        own = None
        if source.classes:
            folder = path.parent.with_name("labels") if path.parent.name == "images" else path.parent
            if not (label_file := folder / f"{path.stem}.txt").exists():
                continue
            own = labels.of_yolo_file(label_file, source.classes)
        if source.group.infrared:
            yield Frame(name, PairFiles(name, infrared=path), None, cv2.imread(path, cv2.IMREAD_GRAYSCALE), own)
        else:
            yield Frame(name, PairFiles(name, visible=path), cv2.imread(path, cv2.IMREAD_COLOR_RGB), None, own)


def _video(path, every):
    """A thermal video, with its visible partner where there is one."""
    partner = path.parent.with_name("visible") / path.name
    videos = [cv2.VideoCapture(str(one)) for one in (path, partner) if one.exists()]
    index = 0
    while all(video.grab() for video in videos):
        if index % every == 0:
            infrared, *visible = (cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2RGB) for video in videos)
            yield Frame(f"{path.stem}-{index}", None, visible[0] if visible else None, infrared[..., 1].copy())
        index += 1


def held_out_flights(hit_uav):
    """The ids of HIT-UAV's frames, of any split, that were taken on those days."""
    splits = [json.loads(path.read_text()) for path in (hit_uav / "normal_json/annotations").glob("*.json")]
    images = [image for split in splits for image in split["images"]]
    return {Path(image["filename"]).stem for image in images if image["date_captured"] in HELD_OUT_DAYS}


def _hit_uav(folder, held_out):
    ids = held_out_flights(folder)
    description = Description(path=folder / "normal_xml", classes=_HIT_UAV_CLASSES)
    return _training_pairs(description, lambda id: (id in ids) == held_out)


def _training_pairs(description, is_wanted=bool):
    dataset = open_dataset(description)
    class_ids = np.array([labels.NAMES.index(name) for name in dataset.classes])
    for record in dataset.split("train"):
        if is_wanted(record.files.id):
            own = replace(record.labels, class_id=class_ids[record.labels.class_id], ignored=~record.labels.required)
            own = Detections.concatenate([own, labels.ignored(record.ignored_regions)])
            pair = read_pair(record.files)
            yield Frame(record.files.id, record.files, pair.visible, pair.infrared, own.moved(1 / np.array(pair.size)))
