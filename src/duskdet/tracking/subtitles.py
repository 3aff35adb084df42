"""The camera's pose in each frame, from the subtitle (.SRT) file that DJI's drones write beside a video."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from pydantic import ValidationError

from duskdet.errors import InputError
from duskdet.io import files
from duskdet.surveying.pose import Pose

MAX_SUBTITLE_BYTES = 128 << 20
"""An hour at 60 frames a second takes about 70 MB."""
_MAX_AGE_S = 1.5
"""Some drones write one subtitle a second."""
_START = re.compile(r"^[ \t]*(\d{1,3}):(\d\d):(\d\d)[,.](\d{3})[ \t]*-->", re.MULTILINE)
_NUMBER = r"\s{0,3}:\s{0,3}([-+]?\d{1,9}(?:\.\d+)?)(?=[\s\]]|,\D|$)"
_VALUE = re.compile(rf"\b([a-z_]{{3,16}}){_NUMBER}")
_POSE_KEYS = {
    "latitude": "latitude",
    "longitude": "longitude",
    "height_m": "rel_alt",
    "yaw_deg": "gb_yaw",
    "pitch_deg": "gb_pitch",
}


@dataclass(frozen=True)
class Subtitle:
    pose: Pose
    focal_mm: float | None
    """The 35 mm equivalent, before the digital zoom."""
    zoom: float


class Subtitles:
    """Each is parsed when its frame comes, so that a long flight starts at once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = files.read_text(path, MAX_SUBTITLE_BYTES).replace("\r", "\n")
        starts = list(_START.finditer(text))
        if not starts:
            raise InputError(path, "holds no subtitles")
        bounds = pairwise([*(start.end() for start in starts), len(text)])
        timed = sorted((_seconds(start), text[a:b]) for start, (a, b) in zip(starts, bounds, strict=True))
        self._times_s, self._texts = zip(*timed, strict=True)
        wanted = set(_POSE_KEYS.values())
        lacking = wanted
        for subtitle in self._texts[:: max(1, len(starts) // 200)]:
            lacking = min(lacking, wanted - _values(subtitle).keys(), key=len)
        if lacking:
            raise InputError(path, f"does not give the camera's pose: it has no {', '.join(sorted(lacking))}")

    def at(self, time_s: float) -> Subtitle | None:
        """None if there is none for that moment, or the drone had no position then."""
        # Subtitles are timed in whole milliseconds, and drift from the frames' times by a few.
        index = bisect_right(self._times_s, time_s + 0.005) - 1
        if index < 0 or time_s - self._times_s[index] > _MAX_AGE_S:
            return None
        values = _values(self._texts[index])
        try:
            stated = {field: values[key] for field, key in _POSE_KEYS.items()}
            pose = Pose.model_validate(stated | {"roll_deg": values.get("gb_roll", 0)})
        except (KeyError, ValidationError):
            return None
        if pose.latitude == pose.longitude == 0:
            return None
        # Older drones write these as whole numbers: of tenths of a millimetre, and of ten-thousandths.
        focal, zoom = values.get("focal_len", "0"), float(values.get("dzoom_ratio") or values.get("dzoom", 1))
        focal_mm = float(focal) / 10 if "." not in focal and float(focal) >= 100 else float(focal)
        return Subtitle(pose, focal_mm if focal_mm > 0 else None, max(zoom / 10_000 if zoom >= 1000 else zoom, 1))


def _seconds(start: re.Match[str]) -> float:
    hours, minutes, seconds, milliseconds = map(int, start.groups())
    return 3600 * hours + 60 * minutes + seconds + milliseconds / 1000


def _values(text: str) -> dict[str, str]:
    """Some drones misspell the longitude."""
    return dict(_VALUE.findall(text.lower().replace("longtitude", "longitude")))
