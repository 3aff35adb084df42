"""Matching what the label files say to the image pairs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from duskdet.cameras import names
from duskdet.datasets.folder import DataFolder, ImageName, ImagePair
from duskdet.datasets.formats.base import Format, ImageLabels, Label, LabelFile, warning
from duskdet.datasets.inferences import Inference
from duskdet.datasets.problems import as_problem
from duskdet.errors import InputError
from duskdet.types import CAMERAS, Camera, Problem, Size


@dataclass(frozen=True, eq=False)
class Claim:
    """One file's labels for one pair. They are read when first needed, since a rival's often never are."""

    pair: ImagePair
    file: Path
    named_camera: Camera | None
    """The camera that the names of the file, its folder or the image point to."""
    read: Callable[[Size], ImageLabels]
    """Is given the size of that camera's image."""
    split: str | None = None
    is_own_file: bool = False
    """Whether the file is for this image alone."""

    @cached_property
    def content(self) -> ImageLabels:
        try:
            return self.read(self.pair.size_of(self.named_camera))
        except InputError as error:
            return ImageLabels([], problems=[as_problem(error)])

    @property
    def labels(self) -> Sequence[Label]:
        return self.content.labels


@dataclass
class Claims:
    """All that the files of one format say."""

    claims: list[Claim] = field(default_factory=list)
    classes: dict[Path, Sequence[str]] = field(default_factory=dict)
    """As each file declares them."""
    problems: list[Problem] = field(default_factory=list)
    inferences: list[Inference] = field(default_factory=list)
    finer_name: str | None = None

    def add_file(self, folder: DataFolder, path: Path, content: LabelFile) -> None:
        try:
            claims, absent = _match(folder, path, content)
        except InputError as error:
            self.problems.append(as_problem(error))
            return
        self.claims += claims
        self.classes[path] = content.classes
        self.problems += [*content.problems, *_absent_problems(path, absent, len(content.images))]
        self.inferences += content.inferences
        self.finer_name = self.finer_name or content.format


def gather(folder: DataFolder, format: Format, paths: Sequence[Path]) -> Claims:
    found = Claims()
    if format.read_together:
        for path, content in format.read_together(paths, folder).items():
            found.add_file(folder, path, content)
    else:
        for path in paths:
            try:
                _gather_file(found, folder, format, path)
            except InputError as error:
                found.problems.append(as_problem(error))
    # The description outweighs the names, unless they tell two cameras' labels apart.
    stated = folder.description.labels_from
    if stated:
        has_both = set(CAMERAS) <= {claim.named_camera for claim in found.claims}
        found.claims = [
            claim if has_both and claim.named_camera else replace(claim, named_camera=stated) for claim in found.claims
        ]
    return found


def _gather_file(found: Claims, folder: DataFolder, format: Format, path: Path) -> None:
    name = folder.name_of(path)
    pairs = folder.find(name) if format.read_one else []
    if len(pairs) > 1:
        raise InputError(path, f"could label {pairs[0].files.path} or {pairs[1].files.path}")
    if pairs and (read_one := format.read_one):
        camera = folder.camera_of(name, pairs[0])
        found.claims.append(Claim(pairs[0], path, camera, lambda size: read_one(path, size, folder), is_own_file=True))
    elif format.read_many:
        found.add_file(folder, path, format.read_many(path, folder))
    else:
        found.problems.append(warning(path, "is left out: no image has its name"))


def _absent_problems(path: Path, absent: Sequence[str], count: int) -> list[Problem]:
    if not absent:
        return []
    if list(absent) == [path.stem]:
        return [warning(path, "is left out: no image has its name")]
    examples = ", ".join(f"'{name}'" for name in absent[:3])
    return [warning(path, f"{len(absent)} of its {count} images are not in the folder, such as {examples}")]


def _match(folder: DataFolder, path: Path, content: LabelFile) -> tuple[list[Claim], list[str]]:
    """The claims of a file for many images, and the names of its images that are absent."""
    above = folder.place(path)
    own = names.place_of(tuple(folder.layout.translated([path.stem])))
    split, camera = own.split or above.split, own.camera or names.marker(path.stem)[1] or above.camera
    claims, absent = [], []
    named: list[tuple[ImageName, ImagePair, ImageLabels]] = []
    for image in content.images:
        if isinstance(image.image, ImagePair):
            claims.append(Claim(image.image, path, None, partial(_already_read, image), split))
            continue
        name = folder.parse(str(image.image))
        pairs = folder.find(name, [split] if split else [])
        if len(pairs) > 1:
            pairs = folder.find(name, above.words) or pairs
        if len(pairs) > 1:
            pairs = folder.find(name, [*above.words, *own.words]) or pairs
        if len(pairs) > 1:
            raise InputError(path, f"'{name.written}' could be {pairs[0].files.path} or {pairs[1].files.path}")
        if pairs:
            named.append((name, pairs[0], image))
        else:
            absent.append(name.written)
    # Where some names lead to their images' very folders, a name with other folders means another image.
    folders_count = any(_share_folders(name, pair) for name, pair, _ in named)
    taken: dict[tuple[ImagePair, Camera | None], ImageName] = {}
    for name, pair, image in named:
        if folders_count and name.place.words and pair.place.words and not _share_folders(name, pair):
            absent.append(name.written)
            continue
        own_camera = folder.camera_of(name, pair)
        first = taken.setdefault((pair, own_camera), name)
        if first.place.words != name.place.words and first.place.words and name.place.words:
            raise InputError(path, f"both '{first.written}' and '{name.written}' could be {pair.files.path}")
        claims.append(Claim(pair, path, own_camera or camera, partial(_already_read, image), split))
    return claims, absent


def _already_read(content: ImageLabels, size: Size) -> ImageLabels:
    return content


def _share_folders(name: ImageName, pair: ImagePair) -> bool:
    """Whether one's folders are among the other's. A path may have been written from above or below the root."""
    written, actual = set(name.place.words), set(pair.place.words)
    return bool(written and actual) and (written <= actual or actual <= written)


def by_pair(claims: Sequence[Claim]) -> dict[ImagePair, list[Claim]]:
    grouped = defaultdict(list)
    for claim in claims:
        grouped[claim.pair].append(claim)
    return dict(grouped)
