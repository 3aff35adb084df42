"""Checking against the pixels that images which were taken as one camera's are not those of two."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from duskdet.cameras import names
from duskdet.datasets.folder import ImagePair
from duskdet.datasets.scan import THUMBNAIL, PairInfo, role_of
from duskdet.ops.sampling import evenly_spaced
from duskdet.types import Array, Encoding, PairFiles, Problem

_MIN_SHARE_OF_RARER_KIND = 0.2
"""Collections of colour photos hold a few grey ones."""
_MIN_SHARE_OF_TWINS = 0.7
_SAME_SCENE = 0.5
"""Correlation of two thumbnails' edges."""
_ADVICE = "name each camera's files as `visible` and `infrared` in duskdet.yaml, or one camera's as '.'"
Twins = list[tuple[ImagePair, ImagePair]]


def camera_of_all(encoding: Encoding, paths: Sequence[Path]) -> str:
    """'visible', 'infrared' or 'stacked', for images whose names do not say."""
    role = role_of(paths, encoding)
    if role != "infrared":
        return role
    # A visible camera may give grey images, but no infrared one gives photos. Two cameras' files often alternate.
    sample = [path for start in evenly_spaced(range(len(paths)), 4) for path in paths[start : start + 2]]
    photos = sum(role_of([path], encoding) == "visible" for path in sample)
    return "visible" if 3 * photos > len(sample) else role


def check_one_camera(
    pairs: Sequence[ImagePair], infos: Mapping[PairFiles, PairInfo], labelled: Collection[ImagePair]
) -> list[Problem]:
    readable = [pair for pair in pairs if pair.sizes]
    colour = [pair for pair in readable if infos[pair.files].is_colour]
    grey = [pair for pair in readable if not infos[pair.files].is_colour]
    is_mixed = min(len(colour), len(grey)) >= max(1, _MIN_SHARE_OF_RARER_KIND * len(readable))
    if is_mixed and _are_two_cameras(colour, grey, labelled):
        cause = (
            f"{len(colour)} images are in colour, like this one, and {len(grey)} are grey or thermal, like "
            f"{grey[0].files.path}. They look like two cameras, but their names do not say which belong together"
        )
        return [Problem("error", str(colour[0].files.path), f"{cause}; {_ADVICE}")]
    with_labels = [pair for pair in readable if pair in labelled]
    without = [pair for pair in readable if pair not in labelled]
    if len(without) >= max(1, _MIN_SHARE_OF_RARER_KIND * len(readable)) and (twins := _twins(with_labels, without)):
        first, second = twins[0]
        if _show_same_scenes(twins, infos):
            cause = (
                f"shows the same scene as {second.files.path}, which has no labels, as do {len(twins)} such pairs of "
                "images. They look like two cameras, but their names do not say which is which"
            )
            return [Problem("error", str(first.files.path), f"{cause}; {_ADVICE}")]
    return []


def _are_two_cameras(colour: Sequence[ImagePair], grey: Sequence[ImagePair], labelled: Collection[ImagePair]) -> bool:
    """One camera may turn grey by night. Its grey images then have the same size and are labelled like the rest."""
    shares_labelled = [np.mean([pair in labelled for pair in kind]) for kind in (colour, grey)]
    sizes = [{pair.size_of(None) for pair in kind} for kind in (colour, grey)]
    return bool(
        len(colour) == len(grey)
        or abs(shares_labelled[0] - shares_labelled[1]) > 0.5
        or sizes[0].isdisjoint(sizes[1])
        or _twins(colour, grey)
    )


def _twins(first: Sequence[ImagePair], second: Sequence[ImagePair]) -> Twins:
    """If most paths of one group equal one of the other's but for one mark, those that do."""
    by_rest = defaultdict(list)
    for pair in second:
        for rest, mark in _with_one_word_cut(pair):
            by_rest[rest].append((mark, pair))
    sample = evenly_spaced(first, 50)
    by_marks: dict[tuple[str, str], Twins] = defaultdict(list)
    for pair in sample:
        for rest, mark in _with_one_word_cut(pair):
            for other_mark, other in by_rest.get(rest, ())[:4]:
                by_marks[mark, other_mark].append((pair, other))
    most = max(by_marks.values(), key=len, default=[])
    return most if len(most) >= max(2, _MIN_SHARE_OF_TWINS * min(len(sample), len(second))) else []


def _with_one_word_cut(pair: ImagePair) -> list[tuple[tuple[str, ...], str]]:
    """The words of the path without each in turn, and the word that was cut; also all of them, with none cut."""
    path = pair.files.path
    words = (*pair.place.words, *re.findall(r"\d+|[^\W\d_]+", names.fold(names.undecorated(path.stem))))
    cut = [
        (words[:index] + words[index + 1 :], word) for index, word in enumerate(words) if word not in names.SPLIT_WORDS
    ]
    return [(words, path.suffix), *cut]


def _show_same_scenes(twins: Twins, infos: Mapping[PairFiles, PairInfo]) -> bool:
    """More so than other images of the two groups, which would be as alike if a fixed camera took them all."""
    first, second = (np.array([_edges(infos[pair.files]) for pair in side]) for side in zip(*twins, strict=True))
    likeness = first @ second.T
    own, others = np.median(likeness.diagonal()), np.median(likeness[~np.eye(len(twins), dtype=bool)])
    return bool(own > _SAME_SCENE and own - others > _SAME_SCENE / 2)


def _edges(info: PairInfo) -> Array:
    """Their strength, which two cameras share where their brightness may be opposite. Of length 1."""
    if not info.thumbnail:
        return np.zeros(THUMBNAIL[0] * THUMBNAIL[1], np.float32)
    grey = np.frombuffer(bytes.fromhex(info.thumbnail), np.uint8).reshape(THUMBNAIL[::-1]).astype(np.float32)
    strength = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)).ravel()
    strength -= strength.mean()
    return strength / max(float(np.linalg.norm(strength)), 1e-6)
