"""Getting a card's shots ready: the cameras registered, the files that the model is to see, and their tags."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from duskdet.cameras import pairs
from duskdet.cameras.resolver import resolve_files
from duskdet.cameras.rigs import RigLike
from duskdet.errors import InputError
from duskdet.machine import ordered_map
from duskdet.surveying.card import Card, Shot
from duskdet.surveying.pose import Lens, LocalFrame
from duskdet.surveying.state import Photo
from duskdet.surveying.tags import Tags
from duskdet.types import Array, Camera, Encoding, PairFiles

log = logging.getLogger(__name__)
_MAX_SPEED_M_S = 100
_MAX_JUMP_M = 1000


@dataclass(frozen=True, eq=False)
class Prepared:
    photo: Photo
    """All but its placement."""
    files: PairFiles
    """What the model is to see."""
    tags: Tags
    """Of the reference camera, with what the other camera's tags add."""


def prepare_shots(
    card: Card, cameras: Sequence[Camera], rig: RigLike, encoding: Encoding, field_of_view: float | None
) -> list[Prepared]:
    """`cameras` are those that the model takes."""
    registered = _registered(card, rig, encoding)
    prepared = [
        _prepared(card, shot, pair, cameras, field_of_view) for shot, pair in zip(card.shots, registered, strict=True)
    ]
    return _without_jumps(prepared)


def _registered(card: Card, rig: RigLike, encoding: Encoding) -> list[PairFiles]:
    """Each shot's files with their polarity and one rig; with no rig if they cannot be registered, as at night."""
    sized = {}
    for shot in card.shots:
        name = min(shot.paths.values()).relative_to(card.root).as_posix()
        pair = PairFiles(name, shot.paths.get("visible"), shot.paths.get("infrared"), encoding=encoding)
        sized[pair] = {camera: card.tags[path].size for camera, path in shot.paths.items()}
    resolved = resolve_files(sized, rig)
    failures = {pair: result for pair, result in resolved.items() if isinstance(result, InputError)}
    if failures and rig is not None:
        raise next(iter(failures.values()))
    if failures:
        log.warning("%d shots are used without their second camera. %s", len(failures), next(iter(failures.values())))
    thermal = {pair: replace(pair, visible=None) for pair in failures}
    resolved |= resolve_files({alone: {} for alone in thermal.values()}, None)

    def with_one_rig(pair: PairFiles) -> PairFiles:
        result = resolved[thermal.get(pair, pair)]
        if isinstance(result, InputError):
            return pair
        if len(result.paths) == 1 or len(result.rigs) == 1:
            return replace(result, visible=pair.visible)
        try:
            best = pairs.read_pair(result).infrared_to_visible if result.rigs else None
        except InputError:
            return replace(result, rigs=())
        return replace(result, rigs=(np.eye(3) if best is None else best,))

    return list(ordered_map(with_one_rig, sized))


def _prepared(
    card: Card, shot: Shot, pair: PairFiles, cameras: Sequence[Camera], field_of_view: float | None
) -> Prepared:
    rig = pair.rigs[0] if pair.rigs else None
    usable = [camera for camera in cameras if camera in shot.paths]
    if len(usable) == 2 and rig is None:
        usable = ["infrared"]
    reference: Camera = "visible" if "visible" in (usable or shot.paths) else "infrared"
    other: Camera = "infrared" if reference == "visible" else "visible"
    path = shot.paths[reference]
    tags = card.tags[path]
    if other in shot.paths:
        to_reference = rig if rig is None or reference == "visible" else np.linalg.inv(rig)
        tags = _completed(tags, card.tags[shot.paths[other]], to_reference)
    if tags.lens is None and field_of_view:
        tags = replace(tags, lens=Lens.from_field_of_view(field_of_view, tags.size))
    name = path.relative_to(card.root).as_posix()
    photo = Photo(
        id=name,
        name=name,
        visible=_absolute(pair.visible),
        infrared=_absolute(pair.infrared),
        infrared_to_visible=None if rig is None else rig.tolist(),
        palette=pair.encoding.palette,
        polarity=pair.encoding.polarity,
        reference=reference,
        size=tags.size,
        flight=shot.flight,
        time=tags.time,
        searched=bool(usable),
        problem=tags.problem if usable else f"the model takes only {cameras[0]} photos; choose another with --model",
    )
    if len(usable) < 2:
        pair = replace(pair, rigs=(), **{other: None})  # type: ignore[arg-type]
    return Prepared(photo, pair, tags)


def _absolute(path: Path | None) -> str | None:
    return str(path.absolute()) if path else None


def _completed(tags: Tags, other: Tags, to_reference: Array | None) -> Tags:
    """Both cameras sit on one gimbal, so either's pose will do. The rig gives one's focal length from the other's."""
    if tags.pose is None and other.pose:
        tags = replace(tags, pose=other.pose, problem=None, altitude_m=other.altitude_m, rtk=other.rtk)
    if tags.lens is None and other.lens and to_reference is not None:
        depth = to_reference[2] @ (other.size[0] / 2, other.size[1] / 2, 1)
        zoom = abs(np.linalg.det(to_reference) / depth**3) ** 0.5
        tags = replace(tags, lens=Lens(size=tags.size, focal_px=other.lens.focal_px * zoom))
    return tags


def _without_jumps(shots: list[Prepared]) -> list[Prepared]:
    """A position that no drone could reach from the photos before and after it is a fault of the receiver."""
    posed = [index for index, shot in enumerate(shots) if shot.tags.pose]
    per_flight = Counter(shots[index].photo.flight for index in posed)
    checked = list(shots)
    for rank, index in enumerate(posed):
        shot = shots[index]
        around = [shots[other] for other in posed[max(rank - 4, 0) : rank + 5] if other != index]
        jumps = [_is_out_of_reach(shot, other) for other in around if other.photo.flight == shot.photo.flight]
        if per_flight[shot.photo.flight] > 2 and sum(jumps) > 0.7 * len(jumps) and shot.photo.searched:
            problem = "its tags give a position that is too far from those of the photos before and after it"
            checked[index] = Prepared(shot.photo.replace(problem=problem), shot.files, replace(shot.tags, pose=None))
    return checked


def _is_out_of_reach(shot: Prepared, other: Prepared) -> bool:
    here, there = shot.tags.pose, other.tags.pose
    if not (here and there and shot.tags.time and other.tags.time):
        return False
    way = LocalFrame(here.longitude, here.latitude).to_metres(np.array([there.longitude, there.latitude]))
    seconds = abs((shot.tags.time - other.tags.time).total_seconds())
    return bool(np.linalg.norm(way) > _MAX_JUMP_M + _MAX_SPEED_M_S * seconds)
