"""How DJI's apps name the files of one shot, and which of them belong together where the names differ."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from duskdet.types import Camera

CAMERA_OF_MARK: dict[str, Camera | None] = {
    **dict.fromkeys(["w", "wide", "z", "zoom", "v", "d"], "visible"),
    **dict.fromkeys(["t", "thrm", "infra", "r", "ms_nir"], "infrared"),
    **dict.fromkeys(["s", "scrn", "ms_g", "ms_r", "ms_re", "f"], None),
}
"""None for what is of no use here: the remote control's screen, single colour bands, and a vegetation index."""
_MARKS = "|".join(sorted(CAMERA_OF_MARK, key=len, reverse=True))
MARKED_NAME = re.compile(rf"(.*?(?:dji_(?:\d{{14}}_)?|\d{{14}}_)\d{{4}})_({_MARKS})([_\-. ].*)?", re.IGNORECASE)
"""The shot, the mark, and what follows it, such as the name of a waypoint."""
_SHOT = re.compile(r"dji_(?:(\d{14})_)?(\d{4})(?!\d)", re.IGNORECASE)
_MAX_SECONDS_APART = 3
_EXIF_IFD, _TIME_TAKEN = 0x8769, 0x9003


@dataclass(frozen=True)
class Shot:
    path: Path
    folder: Hashable
    """What the two cameras' folders share."""
    number: int
    time: datetime | None
    """As the name gives it."""


def shot_of(path: Path, bare_name: str, folder: Hashable) -> Shot | None:
    found = _SHOT.search(bare_name)
    if found is None:
        return None
    try:
        time = datetime.strptime(found[1], "%Y%m%d%H%M%S") if found[1] else None
    except ValueError:
        return None
    return Shot(path, folder, int(found[2]), time)


def shared_keys(visible: Sequence[Shot], infrared: Sequence[Shot]) -> dict[Path, Hashable]:
    """A key for each file that has a partner, which the partner shares."""
    keys: dict[Path, Hashable] = {}
    by_number = defaultdict(list)
    for shot in infrared:
        by_number[shot.folder, shot.number].append(shot)
    # The cameras stamp one shot a second or two apart, and the numbers repeat from flight to flight.
    for shot in visible:
        for other in by_number.get((shot.folder, shot.number), ()):
            if shot.time and other.time and abs((shot.time - other.time).total_seconds()) <= _MAX_SECONDS_APART:
                keys[shot.path] = keys[other.path] = other.path
                break
    if not keys:
        for seen, sensed in _numbered_in_turn(visible, infrared):
            keys[seen.path] = keys[sensed.path] = sensed.path
    return keys


def _numbered_in_turn(visible: Sequence[Shot], infrared: Sequence[Shot]) -> Iterator[tuple[Shot, Shot]]:
    """The XT2 and the Mavic 2 Enterprise give the two files of a shot consecutive numbers."""
    by_folder: dict[Hashable, tuple[dict[int, Shot], dict[int, Shot]]] = defaultdict(lambda: ({}, {}))
    for side, shots in enumerate((visible, infrared)):
        for shot in shots:
            by_folder[shot.folder][side][shot.number] = shot
    for seen, sensed in by_folder.values():
        readings = [
            [(shot, sensed[number + step]) for number, shot in seen.items() if number + step in sensed]
            for step in (1, -1)
        ]
        if seen.keys() & sensed.keys() or not any(readings):
            continue
        # Either camera may come first. The clocks tell; failing that, the reading that leaves fewer files over.
        gaps = [_median_gap_s(reading) for reading in readings]
        if gaps[0] is not None and gaps[1] is not None and gaps[0] != gaps[1]:
            chosen, gap = (readings[0], gaps[0]) if gaps[0] < gaps[1] else (readings[1], gaps[1])
        elif len(readings[0]) != len(readings[1]):
            chosen, gap = max(zip(readings, gaps, strict=True), key=lambda option: len(option[0]))  # type: ignore[assignment]
        else:
            continue
        if gap is None or gap <= _MAX_SECONDS_APART:
            yield from chosen


def _median_gap_s(reading: Sequence[tuple[Shot, Shot]]) -> float | None:
    times = [(_time_taken(seen), _time_taken(sensed)) for seen, sensed in reading[:9]]
    gaps = sorted(abs((first - second).total_seconds()) for first, second in times if first and second)
    return gaps[len(gaps) // 2] if gaps else None


def _time_taken(shot: Shot) -> datetime | None:
    from PIL import Image

    if shot.time:
        return shot.time
    with (
        suppress(OSError, ValueError, KeyError, TypeError, Image.DecompressionBombError),
        Image.open(shot.path) as image,
    ):
        return datetime.strptime(image.getexif().get_ifd(_EXIF_IFD)[_TIME_TAKEN], "%Y:%m:%d %H:%M:%S")
    return None
