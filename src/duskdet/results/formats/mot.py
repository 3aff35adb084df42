"""MOTChallenge text: frame, track, left, top, width, height, score, and three unused columns; counted from 1."""

from collections.abc import Iterable
from pathlib import Path

from duskdet.results.rows import Result, open_text, rows
from duskdet.spec import ModelSpec
from duskdet.types import Detections


def write(path: Path, results: Iterable[Result], spec: ModelSpec) -> None:
    with open_text(path) as stream:
        for frame, result in enumerate(results, 1):
            stream.writelines(lines(frame, part) for part in result.parts)


def lines(frame: int, found: Detections) -> str:
    """`frame` counts from 1."""
    text = ""
    for row in rows(found):
        left, top, right, bottom = row["box"]
        box = f"{left + 1:.2f},{top + 1:.2f},{right - left:.2f},{bottom - top:.2f}"
        text += f"{frame},{row['track']},{box},{row['score']},-1,-1,-1\n"
    return text
