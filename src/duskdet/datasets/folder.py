"""A data folder as the label readers see it: its files, and its image pairs by name. Nothing here ever changes."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath

from duskdet.cameras import names
from duskdet.cameras.names import Place
from duskdet.datasets.class_lists import ClassLists
from duskdet.datasets.description import Description
from duskdet.datasets.published.layout import Layout
from duskdet.io import files
from duskdet.types import Camera, PairFiles, Size


@dataclass(frozen=True, eq=False)
class ImagePair:
    """A pair of the data set, before it has labels."""

    files: PairFiles
    place: Place
    sizes: dict[Camera, Size]
    """Empty if the images cannot be read."""

    def size_of(self, camera: Camera | None) -> Size:
        """Of that camera's image; failing that, of the image in whose pixels results are given."""
        return self.sizes.get(camera or "visible") or next(iter(self.sizes.values()), (1, 1))


@dataclass(frozen=True)
class ImageName:
    """An image as a label file or a list names it."""

    written: str
    stem: str
    place: Place

    @property
    def camera(self) -> Camera | None:
        return self.place.camera or names.marker(self.stem)[1]


@dataclass(frozen=True, eq=False)
class DataFolder:
    description: Description
    layout: Layout
    pairs: Sequence[ImagePair]
    other_files: Sequence[Path]
    """Every file that is not an image."""

    @property
    def root(self) -> Path:
        return self.description.path

    @cached_property
    def class_lists(self) -> ClassLists:
        return ClassLists(self.description, self.other_files)

    def place(self, path: Path) -> Place:
        """What the folders above a file say about it."""
        depth = len(self.root.parts)
        is_inside = path.parts[:depth] == self.root.parts
        return names.place_of(tuple(self.layout.translated(path.parts[depth:-1] if is_inside else path.parts[-3:-1])))

    def name_of(self, label_file: Path) -> ImageName:
        """The name of the image that a label file is named after."""
        return ImageName(label_file.name, self._stem(label_file.stem), self.place(label_file))

    def parse(self, written: str) -> ImageName:
        """An image's id, file name or path, from any system."""
        *folders, name = PureWindowsPath(written.strip()).parts or ("",)
        return ImageName(written, self._stem(name), names.place_of(tuple(self.layout.translated(folders))))

    def _stem(self, name: str) -> str:
        stem, suffix = os.path.splitext(name)  # noqa: PTH122
        return self.layout.translated([stem if suffix.lower() in files.IMAGE_SUFFIXES else name])[0]

    def namesakes(self, name: ImageName) -> Sequence[ImagePair]:
        """The pairs with this name, in whatever folder."""
        return self._by_stem.get(names.fold(name.stem)) or self._by_key.get(names.key(name.stem), [])

    def find(self, name: ImageName, hints: Sequence[str] = ()) -> Sequence[ImagePair]:
        """The pairs that a name can mean. Its folders, and the folder words in `hints`, tell namesakes apart."""
        if exact := self._by_written_path(name.written):
            return [exact]
        found = self.namesakes(name)
        words = name.place.words
        in_same_folders = [pair for pair in found if pair.place.words and _ends_with(words, pair.place.words)]
        if in_same_folders:
            deepest = max(len(pair.place.words) for pair in in_same_folders)
            found = [pair for pair in in_same_folders if len(pair.place.words) == deepest]
            words = ()
        required = self._folder_words.intersection((*words, *hints))
        found = [pair for pair in found if required.issubset(pair.place.words)]
        if len(found) > 1:
            return [pair for pair in found if required.issuperset(pair.place.words)] or found
        return found

    def _by_written_path(self, written: str) -> ImagePair | None:
        return self._by_path.get(os.path.normpath(written)) if os.path.isabs(written) else None  # noqa: PTH117

    @cached_property
    def _by_path(self) -> dict[str, ImagePair]:
        return {os.path.abspath(path): pair for pair in self.pairs for path in pair.files.paths}  # noqa: PTH100

    @cached_property
    def _by_stem(self) -> dict[str, list[ImagePair]]:
        index = defaultdict(list)
        for pair in self.pairs:
            for stem in {names.fold(self._stem(path.name)) for path in pair.files.paths}:
                index[stem].append(pair)
        return dict(index)

    @cached_property
    def _by_key(self) -> dict[str, list[ImagePair]]:
        index = defaultdict(list)
        for pair in self.pairs:
            for key in {names.key(self._stem(path.name)) for path in pair.files.paths}:
                index[key].append(pair)
        return dict(index)

    @cached_property
    def _folder_words(self) -> set[str]:
        return {word for pair in self.pairs for word in pair.place.words}


def _ends_with(words: Sequence[str], ending: Sequence[str]) -> bool:
    return words[-len(ending) :] == ending
