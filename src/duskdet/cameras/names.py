"""What folder and file names say: the camera, the split, and which files belong together."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from duskdet.cameras import dji
from duskdet.types import Camera

_CAMERA_WORDS: dict[str, Camera] = {
    **dict.fromkeys(["visible", "vis", "vi", "rgb", "color", "colour", "co", "optical", "eo", "vl"], "visible"),
    **dict.fromkeys(
        ["infrared", "ir", "inf", "thermal", "therm", "lwir", "mwir", "swir", "tir", "nir", "thrm"], "infrared"
    ),
}
_CAMERA_LETTERS: dict[str, Camera] = {"w": "visible", "z": "visible", "v": "visible", "t": "infrared"}
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_EMPTY_WORDS = frozenset(
    {"image", "images", "img", "imgs", "jpegimages", "label", "labels", "labeltxt", "annotation", "annotations", "ann"}
)
_SUFFIX = re.compile(r"(.+)[_\-. ]([a-z]+)", re.IGNORECASE)
_JOINED_SUFFIX = re.compile(r"((?:.*[_\-. ])?[a-z]{0,8}\d+)([a-z]{2,})", re.IGNORECASE)
"""After a number, but not at the end of a random string."""
_PREFIX = re.compile(r"([a-z]+)(?:[_\-. ]|(?=\d))(.+)", re.IGNORECASE)
_INFIX = re.compile(r"(.+?)[_\-]([a-z]+)([_\-]\d.*)", re.IGNORECASE)
_AUTEL = re.compile(r"(max|irx)_(\d{4})", re.IGNORECASE)
_ROBOFLOW_ENDING = re.compile(r"(?:_(?:jpe?g|png|tiff?|bmp|webp))?\.rf\.[0-9a-z]{20,}$", re.IGNORECASE)
_LABEL_STUDIO_START = re.compile(r"^(?!(?:19|20)\d{6}|0\d{7})[0-9a-f]{8}(?:-|__)(?![0-9a-f]{4}-[0-9a-f]{4}-|$)")
"""Eight random hexadecimal digits, which are neither a date, a padded number nor the start of a UUID."""


def fold(text: str) -> str:
    """The form in which names are compared: macOS stores accents apart, and letter case varies."""
    return normalize("NFC", text).casefold()


@dataclass(frozen=True)
class Place:
    """What a folder's path says about the files in it."""

    camera: Camera | None
    split: str | None
    words: tuple[str, ...]
    """The rest, which the folders of the two cameras share."""
    folders: tuple[str, ...]
    """The folders that name no camera, split or kind of file, as written."""


@lru_cache(maxsize=4096)
def place_of(parts: tuple[str, ...]) -> Place:
    """`parts` are the names of the folders from the data's root down."""
    camera: Camera | None = None
    split = None
    words: list[str] = []
    folders = []
    for part in parts:
        tokens = re.findall(r"[^\W_]+", fold(part))
        named = {_CAMERA_WORDS[token] for token in tokens if token in _CAMERA_WORDS}
        if len(named) == 1:
            camera = named.pop()
        for token in tokens:
            split = SPLIT_WORDS.get(re.sub(r"20\d\d$", "", token), split)
        own = [
            SPLIT_WORDS.get(token, token)
            for token in tokens
            if token not in _CAMERA_WORDS and token not in _EMPTY_WORDS
        ]
        words += own
        if len(own) == len(tokens):
            folders.append(part)
    return Place(
        camera, split, tuple(word for word in dict.fromkeys(words) if word) if split else tuple(words), tuple(folders)
    )


class Marked(NamedTuple):
    bare: str
    """The name without the camera's mark, and without what a labelling tool added."""
    camera: Camera | None
    mark: str
    """In lower case. A file with a mark but no camera, such as a picture of the screen, is of no use."""


def undecorated(stem: str) -> str:
    """The name that an image had before Roboflow or Label Studio renamed it."""
    if is_from_roboflow(stem):
        stem = _ROBOFLOW_ENDING.sub("", stem)
    return _LABEL_STUDIO_START.sub("", stem)


def is_from_roboflow(stem: str) -> bool:
    """Such a name is unique, whatever the folder."""
    return ".rf." in stem and _ROBOFLOW_ENDING.search(stem) is not None


@lru_cache(maxsize=1 << 17)
def marked(stem: str) -> Marked:
    stem = undecorated(stem)
    if found := dji.MARKED_NAME.fullmatch(stem):
        mark = found[2].lower()
        return Marked(found[1] + (found[3] or ""), dji.CAMERA_OF_MARK[mark], mark)
    if found := _SUFFIX.fullmatch(stem) or _JOINED_SUFFIX.fullmatch(stem):
        mark = found[2].lower()
        if camera := _CAMERA_WORDS.get(mark) or _CAMERA_LETTERS.get(mark):
            return Marked(found[1], camera, mark)
    if (found := _PREFIX.fullmatch(stem)) and (camera := _CAMERA_WORDS.get(found[1].lower())):
        return Marked(found[2], camera, found[1].lower())
    if (found := _INFIX.fullmatch(stem)) and (camera := _CAMERA_WORDS.get(found[2].lower())):
        return Marked(found[1] + found[3], camera, found[2].lower())
    if found := _AUTEL.fullmatch(stem):
        mark = found[1].lower()
        return Marked(found[2], "infrared" if mark == "irx" else "visible", mark)
    return Marked(stem, None, "")


def marker(stem: str) -> tuple[str, Camera | None]:
    """The name without its camera marker, and the camera: `0001_ir` gives `0001` and infrared."""
    return marked(stem)[:2]


def key(name: str) -> str:
    """What an image's name shares with its label file, and with its entry in a list."""
    bare = fold(marked(name).bare)
    if bare.isdecimal():
        return bare.lstrip("0") or "0"
    # Labelling tools replace spaces and dots in the names of the files that they take in.
    return re.sub(r"[ .\-]", "_", bare)


def are_siblings(first: str, second: str) -> bool:
    """Whether two different names with one key are of different images: of two lenses, or two copies by a tool."""
    one, other = marked(first), marked(second)
    if one.mark and other.mark and one.mark != other.mark:
        return one.camera is None or (one.camera == other.camera and one.mark in dji.CAMERA_OF_MARK)
    return one.mark == other.mark and undecorated(first) != first and undecorated(second) != second
