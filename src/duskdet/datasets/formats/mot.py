"""MOTChallenge's `gt.txt`, as CVAT and X-AnyLabeling export it.

Rows are `frame,track,left,top,width,height,counted,class,visibility`.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from duskdet.datasets.class_lists import class_name
from duskdet.datasets.folder import DataFolder, ImagePair
from duskdet.datasets.formats import outlines
from duskdet.datasets.formats.base import DEFAULT_CLASS, Format, ImageLabels, Label, LabelFile
from duskdet.datasets.formats.parsing import first_fields, read_lines
from duskdet.errors import InputError
from duskdet.io import files
from duskdet.io.tables import numbers


def recognises(path: Path, start: str) -> bool:
    return path.name.lower() == "gt.txt" and "".join(first_fields(start)).count(",") >= 6


def read(path: Path, folder: DataFolder) -> LabelFile:
    sequence = path.parent.parent if path.parent.name.lower() == "gt" else path.parent
    pairs = [pair for pair in folder.pairs if sequence in pair.files.path.parents] or folder.pairs
    is_from_cvat = path.with_name("labels.txt").is_file()
    frames = _frames(pairs, is_from_cvat)
    names = folder.class_lists.near(path)
    first_class = 0 if _is_from_anylabeling(path) else 1
    labels: dict[ImagePair, list[Label]] = {pair: [] for pair in pairs}
    for line, parts in read_lines(path, files.MAX_TABLE_BYTES):
        values = numbers("".join(parts).rstrip(",").split(","), path, line)
        if len(values) < 7:
            raise InputError(path, f"has {len(values)} fields, where a MOT label has 9", line)
        if values[0] not in frames:
            raise InputError(path, f"labels frame {values[0]:g}, which is none of the {len(pairs)} images", line)
        if len(values) == 7 or values[7] < 0:
            name = DEFAULT_CLASS
        else:
            name = class_name(values[7] - first_class if names else values[7], names, path, line)
        box, counted = outlines.from_corner_and_size(*values[2:6]), values[6]
        score = counted if 0 < counted < 1 else None
        labels[frames[values[0]]].append(Label(name, box, line, counted == 0, score=score))
    return LabelFile([ImageLabels(own, pair) for pair, own in labels.items()], list(names.values()))


def _frames(pairs: Sequence[ImagePair], is_from_cvat: bool) -> dict[float, ImagePair]:
    """A frame's number ends its name. CVAT counts from 1 instead, unless the whole name is a number."""
    frames: dict[float, ImagePair] = {}
    for position, pair in enumerate(pairs, 1):
        id = pair.files.id.rpartition("/")[2]
        digits = re.findall(r"\d{1,12}", id)
        is_counted = not digits or (is_from_cvat and not id.isdecimal())
        frames[position if is_counted else int(digits[-1])] = pair
    return frames if len(frames) == len(pairs) else dict(enumerate(pairs, 1))


def _is_from_anylabeling(path: Path) -> bool:
    """It counts its classes from 0, and gives every sequence the name MOT."""
    info = path.with_name("seqinfo.ini")
    return info.is_file() and re.search(r"^name\s*=\s*MOT\s*$", files.read_text(info), re.MULTILINE) is not None


FORMAT = Format((".txt",), recognises, read_many=read)
