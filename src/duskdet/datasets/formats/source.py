"""What every label reader is given, and what it returns."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath

from duskdet.cameras import names
from duskdet.cameras.names import Place
from duskdet.datasets.description import Description
from duskdet.errors import InputError
from duskdet.io import files
from duskdet.types import Camera, PairFiles, Problem, Size

COMMENT = re.compile(r"(?:^|\s)#(?!N/A|[A-Z/0]+[!?]).*")
"""A spreadsheet's #REF! or #N/A is no comment, but a lost number."""


@dataclass(slots=True)
class Label:
    name: str
    coordinates: Sequence[float]
    """In pixels: 2 numbers for a point, 4 for left, top, right, bottom, 8 for four corners."""
    file: Path
    line: int | None = None
    ignored: bool = False


@dataclass(eq=False)
class Subject:
    """A pair that is waiting for its labels."""

    files: PairFiles
    place: Place
    sizes: dict[Camera, Size]
    split: str | None
    labels: list[Label] = field(default_factory=list)
    labelled: bool = False
    """Whether a label file speaks of it, be it only to say that it is empty."""
    camera: Camera | None = None
    """The camera on whose image the labels were drawn, where the files say so."""

    @property
    def size(self) -> Size:
        """Of the image that the labels were drawn on."""
        return self.sizes.get(self.camera or "visible") or next(iter(self.sizes.values()))


@dataclass
class Source:
    root: Path
    description: Description
    texts: list[Path]
    """Every file that is not an image."""
    label_files: list[Path]
    subjects: list[Subject]
    problems: list[Problem]
    classes: list[str] = field(default_factory=list)
    """Names in the order that the data set declares, if it does."""

    def error(self, error: InputError) -> None:
        self.problems.append(Problem("error", error.source, error.cause, error.line))

    def warn(self, file: Path, message: str, line: int | None = None) -> None:
        self.problems.append(Problem("warning", str(file), message, line))

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.label_files if path.suffix.lower() in suffixes]

    def place(self, path: Path) -> Place:
        inside = path.parts[: len(self.root.parts)] == self.root.parts
        return names.place(Path(*path.parts[len(self.root.parts) if inside else -3 : -1]))

    @cached_property
    def _by_name(self) -> dict[str, list[Subject]]:
        index = defaultdict(list)
        for subject in self.subjects:
            stems = [path.stem for path in subject.files.paths]
            for name in {f"={names.fold(stem)}" for stem in stems} | {names.key(stem) for stem in stems}:
                index[name].append(subject)
        return dict(index)

    @cached_property
    def _words(self) -> set[str]:
        return {word for subject in self.subjects for word in subject.place.words}

    def find(self, name: str, *hints: str) -> list[Subject]:
        """The pairs that a file name or id can mean. `hints` are folder words that tell namesakes apart."""
        path = PureWindowsPath(name.strip())
        stem = path.stem if path.suffix.lower() in files.IMAGE_SUFFIXES else path.name
        found = self._by_name.get(f"={names.fold(stem)}") or self._by_name.get(names.key(stem), [])
        folder = names.place(Path(*path.parts[-3:-1])).words if len(path.parts) > 1 else ()
        wanted = self._words.intersection((*hints, *folder))
        return [subject for subject in found if wanted <= set(subject.place.words)]

    def preferred(self, paths: Sequence[Path]) -> list[Path]:
        """Where each camera has its own label files, those of the chosen camera."""
        cameras = [self.camera_of(path) for path in paths]
        if len(set(cameras) - {None}) < 2:
            return list(paths)
        # The infrared labels are the more complete in the sets that have both, since they include the dark.
        chosen = self.description.labels_from or "infrared"
        if self.description.labels_from is None:
            self.warn(self.root, "each camera has its own labels; the infrared ones are used (see labels_from)")
        return [path for path, camera in zip(paths, cameras, strict=True) if camera in (chosen, None)]

    def camera_of(self, path: Path) -> Camera | None:
        return self.place(path).camera or names.marker(path.stem)[1]

    def per_image(self, paths: Sequence[Path]) -> Iterator[tuple[Subject, Path]]:
        """Label files with the pair that each is named after."""
        taken: dict[Subject, Path] = {}
        strays = []
        for path in self.preferred(paths):
            found = self.find(path.stem, *self.place(path).words)
            if not found:
                strays.append(path)
            elif len(found) > 1:
                self.error(InputError(path, f"could label {found[0].files.path} or {found[1].files.path}"))
            elif found[0] in taken:
                self.error(InputError(path, f"labels the same pair as {taken[found[0]]}; name one folder as `labels`"))
            else:
                taken[found[0]] = path
                found[0].labelled, found[0].camera = True, self.description.labels_from or self.camera_of(path)
                yield found[0], path
        for path in strays:
            if self.place(path).words or path.parent != self.root or path.parent in {p.parent for p in taken.values()}:
                self.warn(path, "is left out: no image has its name")

    def read_each(self, paths: Sequence[Path], parse: Callable[[Path, Subject], list[Label]]) -> None:
        for subject, path in self.per_image(paths):
            try:
                subject.labels = parse(path, subject)
            except InputError as error:
                self.error(error)

    def claim(self, name: str, file: Path, line: int | None = None) -> Subject | None:
        """The pair that a row of a whole-set label file speaks of."""
        split = names.place(Path(file.stem)).split or self.place(file).split
        found = self.find(name, *filter(None, [split]))
        if len(found) > 1:
            found = self.find(name, *self.place(file).words, *filter(None, [split])) or found
        if len(found) > 1:
            raise InputError(file, f"'{name}' could be {found[0].files.path} or {found[1].files.path}", line)
        for subject in found:
            subject.labelled, subject.split = True, subject.split or split
            named = names.place(Path(*PureWindowsPath(name).parts[-3:-1])).camera or names.marker(Path(name).stem)[1]
            subject.camera = self.description.labels_from or named or self.camera_of(file)
        return found[0] if found else None


def lines(path: Path, limit: int = files.MAX_TEXT_BYTES) -> Iterator[tuple[int, list[str]]]:
    """Line number and fields of each line that is neither blank nor a comment."""
    for number, line in enumerate(files.read_text(path, limit).splitlines(), 1):
        if fields := COMMENT.sub("", line).split():
            yield number, fields


def numbers(fields: Sequence[object], path: Path, line: int | None = None) -> list[float]:
    try:
        values = [float(field) for field in fields]  # type: ignore[arg-type]
        if all(math.isfinite(value) and abs(value) < 1e12 for value in values):
            return values
    except (TypeError, ValueError, OverflowError):
        pass
    shown = " ".join(map(str, fields))[:80]
    raise InputError(path, f"expected finite numbers, with a point for decimals, but found '{shown}'", line)
