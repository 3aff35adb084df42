"""MOTChallenge text: frame, track, left, top, width, height, score, and three unused columns; counted from 1."""

from duskdet.results.rows import rows
from duskdet.types import Detections


def lines(frame: int, found: Detections) -> str:
    """`frame` counts from 1."""
    text = ""
    for row in rows(found):
        left, top, right, bottom = row["box"]
        box = f"{left + 1:.2f},{top + 1:.2f},{right - left:.2f},{bottom - top:.2f}"
        text += f"{frame},{row['track']},{box},{row['score']},-1,-1,-1\n"
    return text
