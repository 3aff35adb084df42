"""Which of a folder's files are label files, and in which format."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from duskdet.datasets import class_lists
from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats.base import Format
from duskdet.errors import InputError
from duskdet.ops.sampling import evenly_spaced

_START_BYTES = 1 << 16
_SAMPLED_FILES = 9
_SIDECAR_ENDINGS = (".aux.xml", ".tif.xml", ".shp.xml", ".jpg.xml")


@dataclass(frozen=True)
class Discovery:
    by_format: dict[str, list[Path]]
    unread: list[Path]
    """In no format that is known."""


def discover(folder: DataFolder, paths: Sequence[Path], formats: Mapping[str, Format]) -> Discovery:
    """Files that are named after images are judged by a sample of their folder, and other files one by one."""
    stated = folder.description.format
    if stated and stated not in formats:
        raise InputError(folder.root, f"format: there is no format '{stated}' among {', '.join(sorted(formats))}")
    by_format: dict[str, list[Path]] = defaultdict(list)
    undecided: list[Path] = []
    unread: list[Path] = []
    for group in _grouped(paths):
        suffix = group[0].suffix.lower()
        candidates = {name: format for name, format in formats.items() if suffix in format.suffixes}
        if not candidates:
            unread += group
            continue
        named: list[Path] = []
        others: list[Path] = []
        for path in group:
            (named if folder.is_named_after_image(path) else others).append(path)
        if named and (name := _format_of_most(named, candidates, stated)):
            by_format[name] += named
        else:
            undecided += named
        for path in others:
            if name := _format_of(path, candidates, stated):
                by_format[name].append(path)
            else:
                unread.append(path)
    for path in undecided:
        if name := _fallback(path, by_format, formats, stated):
            by_format[name].append(path)
        else:
            unread.append(path)
    return Discovery(dict(by_format), unread)


def start_of(path: Path) -> str:
    """Enough of a file to tell its format. Its reader says what is wrong with a file that is not UTF-8."""
    try:
        with path.open("rb") as file:
            return file.read(_START_BYTES).replace(b"\0", b"").decode("utf-8-sig", "ignore")
    except OSError:
        return ""


def _grouped(paths: Sequence[Path]) -> list[list[Path]]:
    """By folder and extension."""
    groups = defaultdict(list)
    for path in paths:
        name = path.name.lower()
        if name not in class_lists.FILE_NAMES and not name.endswith(_SIDECAR_ENDINGS):
            groups[path.parts[:-1], name.rpartition(".")[2]].append(path)
    return list(groups.values())


def _format_of(path: Path, candidates: Mapping[str, Format], stated: str | None) -> str | None:
    start = start_of(path)
    stated_first = sorted(candidates, key=lambda name: name != stated)
    return next((name for name in stated_first if candidates[name].recognises(path, start)), None)


def _format_of_most(paths: Sequence[Path], candidates: Mapping[str, Format], stated: str | None) -> str | None:
    votes = Counter(_format_of(path, candidates, stated) for path in evenly_spaced(paths, _SAMPLED_FILES))
    del votes[None]
    if votes:
        return votes.most_common(1)[0][0]
    # The sample may have met only images without objects.
    return next(filter(None, (_format_of(path, candidates, stated) for path in paths)), None)


def _fallback(
    path: Path, found: Mapping[str, Sequence[Path]], formats: Mapping[str, Format], stated: str | None
) -> str | None:
    """The format of a file that is named after an image, where nothing in its folder is recognised."""
    suffix = path.suffix.lower()
    if stated and suffix in formats[stated].suffixes:
        return stated
    if start_of(path).strip():
        return None
    usable = [name for name in (*found, "yolo", "voc", "points") if formats[name].read_one]
    return next((name for name in usable if suffix in formats[name].suffixes), None)
