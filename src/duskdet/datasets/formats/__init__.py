"""One reader per label format, chosen from what the folder holds."""

from collections import Counter
from pathlib import Path

from duskdet.datasets.description import LabelFormat
from duskdet.datasets.formats import coco, dota, geojson, points, vedai, voc, yolo
from duskdet.datasets.formats.source import Source, lines
from duskdet.errors import InputError
from duskdet.ops.sampling import evenly_spaced

_READERS = {"yolo": yolo, "dota": dota, "vedai": vedai, "voc": voc, "coco": coco, "points": points, "geojson": geojson}
_SNIFFED_BYTES = 1 << 16


def read(source: Source) -> LabelFormat | None:
    """Give every subject its labels. Returns the format, or None if there are no label files."""
    format = source.description.format or _recognise(source)
    if format:
        _READERS[format].read(source)
    return format


def _recognise(source: Source) -> LabelFormat | None:
    named = [path for path in source.with_suffix(".txt", ".xml", *points.SUFFIXES) if source.find(path.stem)]
    texts = [path for path in named if path.suffix.lower() == ".txt"]
    # How many pairs each format would label. A file for the whole set is taken to cover them all.
    coverage: Counter[LabelFormat] = Counter(
        "voc" if path.suffix.lower() == ".xml" else "points" for path in named if path.suffix.lower() != ".txt"
    )
    if texts:
        votes = Counter(filter(None, map(_text_format, evenly_spaced(texts, 50))))
        coverage[votes.most_common(1)[0][0] if votes else "yolo"] = len(texts)
    whole: list[LabelFormat] = ["vedai" for path in source.with_suffix(".txt") if vedai.COMBINED.fullmatch(path.name)]
    whole += filter(None, map(_json_format, source.with_suffix(".json", ".geojson")[:50]))
    if not coverage and not whole and source.with_suffix(*points.SUFFIXES):
        return "points"
    # Hand-kept files per image come before an export of them, and pixels before map coordinates.
    found = [format for format, count in coverage.most_common() if 10 * count > len(source.subjects) or not whole]
    found = list(dict.fromkeys(found + whole))
    if len(found) > 1:
        source.warn(source.root, f"has labels as {' and as '.join(found)}; the {found[0]} ones are used (see format)")
    return found[0] if found else None


def _text_format(path: Path) -> LabelFormat | None:
    try:
        _, fields = next(lines(path), (0, []))
    except InputError:
        return None
    if not fields:
        return None
    if fields[0].lower().startswith(dota.HEADERS) or (
        len(fields) > 8 and fields[8][0].isalpha() and fields[8] not in ("nan", "inf")
    ):
        return "dota"
    return "vedai" if len(fields) == 14 else "yolo"


def _json_format(path: Path) -> LabelFormat | None:
    with path.open("rb") as file:
        head = file.read(_SNIFFED_BYTES).replace(b"\0", b"")
    if path.suffix.lower() == ".geojson" or b'"Feature' in head:
        return "geojson"
    return "coco" if any(key in head for key in (b'"annotations"', b'"images"', b'"categories"')) else None
