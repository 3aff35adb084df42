"""A data folder as the label readers see it: its files, and its image pairs by name. Nothing here ever changes."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from duskdet.cameras import names
from duskdet.cameras.names import Place
from duskdet.datasets.class_lists import ClassLists
from duskdet.datasets.description import Description
from duskdet.datasets.published.layout import Layout
from duskdet.io import files
from duskdet.types import Camera, PairFiles, Size

_MANY_NAMESAKES = 8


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
        return names.place_of(tuple(self.layout.translated(self._folders(path))))

    def _folders(self, path: Path) -> tuple[str, ...]:
        for root in self._roots:
            if path.parts[: len(root)] == root:
                return path.parts[len(root) : -1]
        return path.parts[-3:-1]

    @cached_property
    def _roots(self) -> list[tuple[str, ...]]:
        """Label files outside the data's root are placed from the folder that the description names."""
        return [self.root.parts, (self.root / (self.description.labels or "")).parts]

    def name_of(self, label_file: Path) -> ImageName:
        """The name of the image that a label file is named after."""
        return self._name(label_file.name, self._folders(label_file), label_file.stem)

    def parse(self, written: str) -> ImageName:
        """An image's id, file name or path, from any system."""
        *folders, name = [part for part in re.split(r"[/\\]", written.strip()) if part not in ("", ".", "..")] or [""]
        return self._name(written, folders, name)

    def _name(self, written: str, folders: Sequence[str], name: str) -> ImageName:
        *ordinary_folders, stem = self.layout.translated([*folders, _without_image_suffix(name)])
        return ImageName(written, stem, names.place_of(tuple(ordinary_folders)))

    def _stem(self, image: Path) -> str:
        return self.layout.translated([image.stem])[-1]

    def camera_of(self, name: ImageName, pair: ImagePair) -> Camera | None:
        """The camera that a name means: by which of the pair's files it equals, by its folder, or by its mark."""
        visible, infrared = pair.files.visible, pair.files.infrared
        if visible and infrared and visible.stem != infrared.stem:
            is_visible, is_infrared = (
                names.fold(self._stem(one)) == names.fold(name.stem) for one in (visible, infrared)
            )
            if is_visible != is_infrared:
                return "visible" if is_visible else "infrared"
        return name.place.camera or names.marker(name.stem)[1]

    def size_of(self, written: str) -> Size:
        """Of the image with this name, for a file that gives coordinates as shares of it."""
        name = self.parse(written)
        pairs = self.find(name)
        return pairs[0].size_of(self.description.labels_from or self.camera_of(name, pairs[0])) if pairs else (1, 1)

    def is_named_after_image(self, label_file: Path) -> bool:
        return names.fold(label_file.stem) in self._by_stem or bool(self.namesakes(self.name_of(label_file)))

    def namesakes(self, name: ImageName) -> Sequence[ImagePair]:
        """The pairs with this name, in whatever folder."""
        if exact := self._by_stem.get(names.fold(name.stem)):
            return exact
        found = self._by_key.get(names.key(name.stem), [])
        return [
            pair for pair in found if not any(names.are_siblings(name.stem, path.stem) for path in pair.files.paths)
        ]

    def find(self, name: ImageName, hints: Sequence[str] = ()) -> Sequence[ImagePair]:
        """The pairs that a name can mean. Its folders, and the folder words in `hints`, tell namesakes apart."""
        if exact := self._by_written_path(name.written):
            return [exact]
        found = self._in_its_folder(name) or self.namesakes(name)
        if len(found) == 1 and names.is_from_roboflow(name.stem):
            return found
        words = name.place.words
        if len(found) == 1 and found[0].place.words == words and not hints:
            return found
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

    def _in_its_folder(self, name: ImageName) -> Sequence[ImagePair]:
        """Spares a search through all namesakes, where each of many folders holds files of the same names."""
        stem, words = names.fold(name.stem), name.place.words
        if len(self._by_stem.get(stem, ())) < _MANY_NAMESAKES:
            return ()
        endings = (self._by_stem_and_words.get((stem, words[start:])) for start in range(len(words)))
        return next(filter(None, endings), ())

    @cached_property
    def _by_stem_and_words(self) -> dict[tuple[str, tuple[str, ...]], list[ImagePair]]:
        index = defaultdict(list)
        for stem, pairs in self._by_stem.items():
            for pair in pairs:
                index[stem, pair.place.words].append(pair)
        return dict(index)

    def _by_written_path(self, written: str) -> ImagePair | None:
        return self._by_path.get(os.path.normpath(written)) if os.path.isabs(written) else None  # noqa: PTH117

    @cached_property
    def _by_path(self) -> dict[str, ImagePair]:
        return {os.path.abspath(path): pair for pair in self.pairs for path in pair.files.paths}  # noqa: PTH100

    @cached_property
    def _by_stem(self) -> dict[str, list[ImagePair]]:
        index = defaultdict(list)
        for pair in self.pairs:
            for stem in {names.fold(self._stem(path)) for path in pair.files.paths}:
                index[stem].append(pair)
        return dict(index)

    @cached_property
    def _by_key(self) -> dict[str, list[ImagePair]]:
        index = defaultdict(list)
        for pair in self.pairs:
            for key in {names.key(self._stem(path)) for path in pair.files.paths}:
                index[key].append(pair)
        return dict(index)

    @cached_property
    def _folder_words(self) -> set[str]:
        return {word for pair in self.pairs for word in pair.place.words}


def _ends_with(words: Sequence[str], ending: Sequence[str]) -> bool:
    return words[-len(ending) :] == ending


def _without_image_suffix(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return stem if stem and f".{suffix.lower()}" in files.IMAGE_SUFFIXES else name
