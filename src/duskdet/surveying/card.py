"""The shots on a memory card: which files belong together, which camera took each, and in which flight."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from duskdet.cameras import names, pairing
from duskdet.cameras.pairing import Named
from duskdet.cameras.pairs import WHOLE_PIXELS
from duskdet.datasets.scan import role_of
from duskdet.errors import InputError
from duskdet.io import files, images
from duskdet.surveying.tags import Tags, read_tags
from duskdet.types import Camera

log = logging.getLogger(__name__)
MAX_FILES = 100_000
_ZOOM_MARKS = ("z", "zoom")
_SAME_SHOT_S = 2
_NEW_FLIGHT_S = 120


@dataclass(frozen=True)
class Shot:
    """The files of one moment."""

    paths: dict[Camera, Path]
    flight: int = 0


@dataclass
class Card:
    root: Path
    shots: list[Shot] = field(default_factory=list)
    """In the order of taking."""
    tags: dict[Path, Tags] = field(default_factory=dict)
    errors: list[InputError] = field(default_factory=list)
    """The files that cannot be read."""


def read_card(root: Path) -> Card:
    if not root.is_dir():
        raise InputError(root, "is not a folder" if root.exists() else "no such folder")
    paths = [path for path in files.walk(root) if _is_photo(path)]
    if not paths:
        raise InputError(root, f"holds no photos ({', '.join(sorted(files.IMAGE_SUFFIXES))})")
    if len(paths) > MAX_FILES:
        raise InputError(root, f"holds {len(paths):,} photos, past the limit of {MAX_FILES:,}; survey it in parts")
    card = Card(root)
    for path in paths:
        try:
            tags = read_tags(path)
        except InputError as error:
            card.errors.append(error)
            continue
        if tags.pose is None and tags.size[0] * tags.size[1] > WHOLE_PIXELS and images.is_tiff(path):
            log.warning("%s: is left out, as it seems to be a map and not a photo; `duskdet predict` reads maps", path)
        else:
            card.tags[path] = tags
    shots = _paired_by_name(_with_cameras(root, card.tags))
    shots.sort(key=lambda shot: _order(shot, card.tags))
    card.shots = _with_flights(_paired_by_time(shots, card.tags), card.tags)
    return card


def _is_photo(path: Path) -> bool:
    """DJI also stores the remote control's screen and single bands, whose marks stand for no camera."""
    name = names.marked(path.stem)
    return files.is_image(path) and bool(name.camera or not name.mark)


def _with_cameras(root: Path, tags: dict[Path, Tags]) -> list[Named]:
    """Each file's camera: by its name, else by a folder for each camera, else by its pixels."""
    named = [Named.of(path, root) for path in tags]
    in_folders = len({image.place.camera for image in named} - {None}) == 2
    unknown = defaultdict(list)
    for index, image in enumerate(named):
        if image.marked:
            continue
        if in_folders and image.place.camera:
            named[index] = replace(image, marked=image.place.camera)
        else:
            unknown[tags[image.path].camera_model, tags[image.path].size].append(index)
    for indexes in unknown.values():
        thermal = role_of([named[index].path for index in indexes]) == "infrared"
        for index in indexes:
            named[index] = replace(named[index], marked="infrared" if thermal else "visible")
    return named


def _paired_by_name(named: Sequence[Named]) -> list[Shot]:
    """A thermal photo takes the wide one of its shot, which shows all that it does, or failing that the zoomed one."""
    infrared = [image for image in named if image.marked == "infrared"]
    zoomed = [image for image in named if image.marked == "visible" and image.mark in _ZOOM_MARKS]
    wide = [image for image in named if image.marked == "visible" and image.mark not in _ZOOM_MARKS]
    wide_partners, zoomed_partners = _partners(wide, infrared), _partners(zoomed, infrared)
    partners = zoomed_partners | wide_partners
    shots = []
    for image in infrared:
        paths: dict[Camera, Path] = {"visible": partners[image.path]} if image.path in partners else {}
        shots.append(Shot(paths | {"infrared": image.path}))
    paired = {*wide_partners.values(), *zoomed_partners.values()}
    return shots + [Shot({"visible": image.path}) for image in wide + zoomed if image.path not in paired]


def _partners(visible: Sequence[Named], infrared: Sequence[Named]) -> dict[Path, Path]:
    """The visible file for each infrared one that has exactly one."""
    pairs = pairing.match(visible, infrared, may_be_unpaired=True).pairs
    return {pair.infrared: pair.visible for pair in pairs if pair.infrared and pair.visible}


def _main_file(shot: Shot) -> Path:
    return shot.paths.get("infrared") or shot.paths["visible"]


def _order(shot: Shot, tags: dict[Path, Tags]) -> tuple[list[str | int], datetime, list[str | int]]:
    path = _main_file(shot)
    return files.natural(str(path.parent)), tags[path].time or datetime.min, files.natural(path.name)


def _seconds_between(earlier: Tags, later: Tags) -> float | None:
    return (later.time - earlier.time).total_seconds() if earlier.time and later.time else None


def _paired_by_time(shots: list[Shot], tags: dict[Path, Tags]) -> list[Shot]:
    """Other makers than DJI name the two files of a shot as they please, and only their times agree."""
    candidates = []
    for index, (first, second) in enumerate(pairwise(shots)):
        gap = _seconds_between(tags[_main_file(first)], tags[_main_file(second)])
        if first.paths.keys().isdisjoint(second.paths) and gap is not None and 0 <= gap <= _SAME_SHOT_S:
            candidates.append((gap, index))
    joined: dict[int, Shot | None] = {}
    for _, index in sorted(candidates):
        if index not in joined and index + 1 not in joined:
            joined[index], joined[index + 1] = Shot(shots[index].paths | shots[index + 1].paths), None
    return list(filter(None, (joined.get(index, shot) for index, shot in enumerate(shots))))


def _with_flights(shots: list[Shot], tags: dict[Path, Tags]) -> list[Shot]:
    """A pause, or another drone, starts a new flight, with its own compass error and its own take-off point."""
    numbered = shots[:1]
    for previous, shot in pairwise(shots):
        before, now = _main_file(previous), _main_file(shot)
        gap = _seconds_between(tags[before], tags[now])
        continues = before.parent == now.parent if gap is None else 0 <= gap <= _NEW_FLIGHT_S
        numbered.append(replace(shot, flight=numbered[-1].flight + (not continues)))
    return numbered
