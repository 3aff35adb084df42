"""Runs the teacher on every source, and keeps what it says of each picture. It goes on where it stopped."""

import argparse
import io
from itertools import islice
from pathlib import Path

import cv2
import numpy as np
from frames import frames
from sources import MSRS, SOURCES
from teacher import Lesson, Teacher

from duskdet.io import files
from duskdet.ops.thermal import scale_infrared
from duskdet.spec import ThermalRule

_BRIGHT = ThermalRule(level=90, gain=90)


def path_of(work, source, frame):
    return work / "lessons" / source.name / f"{frame.id}.npz"


def _lesson(teacher, frame, side):
    """Of a pair: the boxes of both cameras, and the features of the infrared one."""
    pictures = [] if frame.visible is None else [frame.visible]
    if frame.infrared is not None:
        pictures.append(cv2.cvtColor(scale_infrared(frame.infrared, _BRIGHT), cv2.COLOR_GRAY2RGB))
    lessons = [teacher(picture, side) for picture in pictures]
    boxes, scores = (np.concatenate([getattr(one, name) for one in lessons]) for name in ("boxes", "scores"))
    return Lesson(boxes, scores, lessons[-1].features)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--msrs", action="store_true", help="also the pairs that only `street` learns from")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    varied = (frame.visible for source in SOURCES[:2] for frame in islice(frames(source, args.checkouts), 0, 400, 8))
    teacher = Teacher(args.work, varied)
    for source in SOURCES:
        if not source.group.teacher_side or (source.group is MSRS and not args.msrs):
            continue
        for frame in frames(source, args.checkouts):
            if not (path := path_of(args.work, source, frame)).exists():
                stored = io.BytesIO()
                np.savez(stored, **vars(_lesson(teacher, frame, source.group.teacher_side)))
                files.write(files.output_folder(path.parent) / path.name, stored.getvalue())
        print(source.name, len(list(path.parent.iterdir())), flush=True)


if __name__ == "__main__":
    main()
