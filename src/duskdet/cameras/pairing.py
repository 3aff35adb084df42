"""Pairing image files by name, never by position."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from duskdet.cameras import dji, names
from duskdet.cameras.names import Place
from duskdet.errors import InputError, UsageError
from duskdet.io import files
from duskdet.io.images import displayed_size
from duskdet.ops.sampling import evenly_spaced
from duskdet.types import CAMERAS, Camera, PairFiles, Problem

_THERMAL_SIZES = frozenset({(160, 120), (640, 360), (640, 480), (640, 512), (336, 256)})
"""Of DJI's cameras that leave their files unmarked."""


@dataclass(frozen=True)
class Named:
    path: Path
    place: Place
    bare: str
    """The name without extension and camera marker."""
    marked: Camera | None
    mark: str

    @classmethod
    def of(cls, path: Path, root: Path, translate: Callable[[str], str] | None = None) -> "Named":
        """`translate` gives the ordinary name for a folder's or file's, in a data set with conventions of its own."""
        folders, stem = path.parts[len(root.parts) : -1], path.stem
        if translate:
            folders, stem = tuple(map(translate, folders)), translate(stem)
        return cls(path, names.place_of(folders), *names.marked(stem))


@dataclass
class Paired:
    pairs: list[PairFiles] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    places: dict[PairFiles, Place] = field(default_factory=dict)
    by_pixels: bool = False
    """Whether no name told the camera."""

    def add(self, id: str, **images: Named) -> None:
        pair = PairFiles(id, **{role: image.path for role, image in images.items()})  # type: ignore[arg-type]
        self.pairs.append(pair)
        self.places[pair] = next(iter(images.values())).place

    def finished(self) -> "Paired":
        """Sorted, and with the folder put before every id that occurs more than once."""
        order = sorted(self.pairs, key=lambda pair: files.natural("/".join((*self.places[pair].words, pair.id))))
        repeats = Counter(pair.id for pair in order)
        done = Paired(problems=self.problems, by_pixels=self.by_pixels)
        taken: set[str] = set()
        for pair in order:
            where = self.places[pair]
            id = "/".join((*(where.folders or where.words), pair.id)) if repeats[pair.id] > 1 else pair.id
            if id in taken:
                id = f"{id}{pair.path.suffix}" if f"{id}{pair.path.suffix}" not in taken else f"{id}-{len(taken)}"
            taken.add(id)
            done.pairs.append(replace(pair, id=id))
            done.places[done.pairs[-1]] = where
        return done


def pair_sources(visible: Path | None, infrared: Path | None, stacked: Path | None = None) -> Paired:
    """Pairs from what the user named for each camera: a file, a folder or a pattern."""
    if (stacked is None) == (visible is None and infrared is None):
        raise UsageError("give visible and/or infrared images, or else stacked ones")
    if visible and infrared and (_named_camera(visible), _named_camera(infrared)) == ("infrared", "visible"):
        raise InputError(visible, f"is named as infrared, and {infrared} as visible: the two cameras are swapped")
    paired = Paired()
    if visible and infrared and visible.is_file() and infrared.is_file():
        if visible.samefile(infrared):
            raise InputError(visible, "the same file is given for both cameras")
        first, second = Named.of(visible, visible.parent), Named.of(infrared, infrared.parent)
        shared = first.marked and second.marked and names.fold(visible.stem) != names.fold(infrared.stem)
        paired.add(
            first.bare if shared and first.bare[-4:] == second.bare[-4:] else visible.stem,
            visible=first,
            infrared=second,
        )
        return paired
    if visible and infrared:
        one_folder = visible.resolve() == infrared.resolve()
        listed = {camera: _listed(source) for camera, source in zip(CAMERAS, (visible, infrared), strict=True)}
        if one_folder:
            return pair_folder(listed["visible"], lambda _: _refuse_shared(visible))
        return match(_usable(listed["visible"])[0], _usable(listed["infrared"])[0])
    role, source = next(
        (role, path) for role, path in (("stacked", stacked), ("visible", visible), ("infrared", infrared)) if path
    )
    for image in _own(_listed(source), role):
        paired.add(image.path.stem, **{role: image})
    return paired.finished()


def _own(images: Sequence[Named], role: str) -> Sequence[Named]:
    """A folder that holds both cameras' files is read for the one that was asked for."""
    own = [image for image in images if (image.place.camera or image.marked) == role]
    has_others = any((image.place.camera or image.marked) not in (role, None) for image in images)
    return own if own and has_others else _usable(images)[0]


def _named_camera(source: Path) -> Camera | None:
    return names.marker(source.stem)[1] or names.place_of(source.parts[-3:]).camera


def _refuse_shared(folder: Path) -> str:
    raise InputError(folder, "the same folder is given for both cameras, and its file names do not tell them apart")


def _listed(source: Path) -> list[Named]:
    root, found = files.select(source)
    images = [Named.of(path, root) for path in found if files.is_image(path) or path == source]
    if not images:
        raise InputError(source, f"holds no images ({', '.join(sorted(files.IMAGE_SUFFIXES))})")
    return images


def pair_folder(
    images: Sequence[Named], role_of: Callable[[Sequence[Path]], str], may_be_unpaired: bool = False
) -> Paired:
    """Pairs from one tree, by the names of its folders and files. `role_of` looks at files that name no camera."""
    images, left_out = _usable(images)
    by_camera: dict[Camera | None, list[Named]] = {None: [], "visible": [], "infrared": []}
    both_in_folders = len({image.place.camera for image in images} - {None}) == 2
    for image in images:
        camera = (image.place.camera or image.marked) if both_in_folders else (image.marked or image.place.camera)
        by_camera[camera].append(image)
    visible, infrared, plain = by_camera["visible"], by_camera["infrared"], by_camera[None]
    if plain and bool(visible) != bool(infrared):
        # Only one camera is marked, as in `images` beside `images_ir`.
        marked = {(image.place.words, names.fold(image.bare)) for image in visible + infrared}
        if 2 * sum((image.place.words, names.fold(image.bare)) in marked for image in plain) >= len(marked):
            visible, infrared, plain = visible or plain, infrared or plain, []
    if plain and not visible and (told := _unmarked_dji(plain, infrared)):
        (visible, infrared), plain = told, []
    if len(plain) > len(visible) + len(infrared) or not (visible and infrared):
        role = role_of([image.path for image in images])
        if not plain and role != "stacked":
            role = "visible" if visible else "infrared"
        paired = Paired(problems=left_out, by_pixels=bool(plain))
        for image in images:
            is_renamed = names.undecorated(image.path.stem) != image.path.stem
            paired.add(image.path.stem if plain or is_renamed else image.bare, **{role: image})
        return paired.finished()
    paired = match(visible, infrared, may_be_unpaired)
    paired.problems += left_out
    paired.problems += [Problem("warning", str(image.path), "is left out: its name tells no camera") for image in plain]
    return paired


def _usable(images: Sequence[Named]) -> tuple[list[Named], list[Problem]]:
    """Without the other files that DJI's apps store with a shot."""
    usable = [image for image in images if image.marked or not image.mark] or list(images)
    cause = "is left out: its mark '{}' stands for a screen, a single band or an index, and not for a camera"
    others = set(images) - set(usable) if len(usable) < len(images) else ()
    return usable, [
        Problem("warning", str(one.path), cause.format(one.mark.upper())) for one in images if one in others
    ]


def _shots(images: Sequence[Named]) -> list[dji.Shot]:
    return [shot for image in images if (shot := dji.shot_of(image.path, image.bare, image.place.words))]


def _unmarked_dji(plain: list[Named], infrared: list[Named]) -> tuple[list[Named], list[Named]] | None:
    """The visible and the infrared files, where DJI numbers them in turn and marks one camera or neither."""
    if len(_shots(plain)) < len(plain):
        return None
    if not infrared:
        first_two = [image for start in evenly_spaced(range(len(plain)), 3) for image in plain[start : start + 2]]
        if len({_has_thermal_size(image) for image in (*plain[:2], *first_two)}) == 1:
            return None
        is_thermal = {image: _has_thermal_size(image) for image in plain}
        plain, infrared = [one for one in plain if not is_thermal[one]], [one for one in plain if is_thermal[one]]
    return (plain, infrared) if dji.shared_keys(_shots(plain), _shots(infrared)) else None


def _has_thermal_size(image: Named) -> bool:
    with suppress(InputError):
        return displayed_size(image.path) in _THERMAL_SIZES
    return False


def match(visible: Sequence[Named], infrared: Sequence[Named], may_be_unpaired: bool = False) -> Paired:
    """Equal names first; then names without their markers; then DJI sequence numbers; then across Roboflow's splits."""
    paired = Paired()
    for by in ("name", "bare name", "shot", "split"):
        key = _key(by, visible, infrared)
        groups: dict[Hashable, tuple[list[Named], list[Named]]] = defaultdict(lambda: ([], []))
        for side, images in enumerate((visible, infrared)):
            for image in images:
                groups[key(image)][side].append(image)
        visible, infrared = [], []
        for seen, sensed in groups.values():
            if not (seen and sensed):
                visible += seen
                infrared += sensed
            elif len(seen) == len(sensed) == 1:
                paired.add(seen[0].path.stem if by == "name" else seen[0].bare, visible=seen[0], infrared=sensed[0])
            else:
                one, rivals = (sensed, seen) if len(seen) > 1 else (seen, sensed)
                first, second = rivals[0].path, rivals[1].path
                pattern = f"*_{rivals[0].mark.upper()}*" if rivals[0].mark != rivals[1].mark else f"*{first.name[-6:]}"
                cause = f"could pair with {first} or with {second}; choose with a pattern such as '{pattern}'"
                paired.problems.append(Problem("error", str(one[0].path), cause))
    if not paired.pairs and not paired.problems and not may_be_unpaired:
        raise InputError(
            visible[0].path, f"no visible image shares its name with an infrared one, such as {infrared[0].path}"
        )
    for camera, other, orphans in (("visible", "infrared", visible), ("infrared", "visible", infrared)):
        for image in orphans:
            paired.add(image.bare, **{camera: image})
            if not may_be_unpaired:
                paired.problems.append(
                    Problem("warning", str(image.path), f"has no {other} partner, and is used alone")
                )
    return paired.finished()


def _key(by: str, visible: Sequence[Named], infrared: Sequence[Named]) -> Callable[[Named], Hashable]:
    """What partners share, in one round of matching."""
    if by == "name":
        return lambda image: (image.place.words, names.fold(image.path.stem))
    if by == "bare name":
        return lambda image: (image.place.words, names.fold(image.bare))
    if by == "split":
        # Roboflow deals the images out to its splits one by one, and so parts the two files of a shot.
        return lambda image: names.fold(image.bare) if names.is_from_roboflow(image.path.stem) else image.path
    shared = dji.shared_keys(_shots(visible), _shots(infrared))
    return lambda image: shared.get(image.path, image.path)
