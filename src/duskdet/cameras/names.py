"""What folder and file names say: the camera, the split, and which files belong together."""

import re
from dataclasses import dataclass
from functools import lru_cache
from unicodedata import normalize

from duskdet.types import Camera

_CAMERA_WORDS: dict[str, Camera] = {
    **dict.fromkeys(["visible", "vis", "vi", "rgb", "color", "colour", "co", "optical", "eo", "vl"], "visible"),
    **dict.fromkeys(["infrared", "ir", "inf", "thermal", "therm", "lwir", "mwir", "swir", "tir", "nir"], "infrared"),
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
_SUFFIX = re.compile(r"(.+?)(?:[_\-. ]|(?<=\d)(?=[a-z]{2}))([a-z]+)", re.IGNORECASE)
_PREFIX = re.compile(r"([a-z]+)(?:[_\-. ]|(?=\d))(.+)", re.IGNORECASE)
_INFIX = re.compile(r"(.+?)[_\-]([a-z]+)([_\-]\d.*)", re.IGNORECASE)


def fold(text: str) -> str:
    """The form in which names are compared: macOS stores accents apart, and letter case varies."""
    return normalize("NFC", text).casefold()


def class_key(name: str) -> str:
    """What all spellings of a class share."""
    return re.sub(r"[\s_]+", " ", fold(normalize("NFKC", name))).strip()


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


def marker(stem: str) -> tuple[str, Camera | None]:
    """The name without its camera marker, and the camera: `0001_ir` gives `0001` and infrared."""
    if (found := _SUFFIX.fullmatch(stem)) and (camera := (_CAMERA_WORDS | _CAMERA_LETTERS).get(found[2].lower())):
        return found[1], camera
    if (found := _PREFIX.fullmatch(stem)) and (camera := _CAMERA_WORDS.get(found[1].lower())):
        return found[2], camera
    if (found := _INFIX.fullmatch(stem)) and (camera := _CAMERA_WORDS.get(found[2].lower())):
        return found[1] + found[3], camera
    return stem, None


def key(name: str) -> str:
    """What an image's name shares with its label file, and with its entry in a list."""
    bare = fold(marker(name)[0])
    return (bare.lstrip("0") or "0") if bare.isdecimal() else bare
