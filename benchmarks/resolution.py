"""Accuracy on one data set as sensors with more or fewer pixels would see it, at the model's own scale and the chosen.

Each variant is written as JPEG files and goes through `duskdet.stream`.
"""

import argparse
import logging
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import duskdet
from duskdet.api.data import described, open_checked
from duskdet.cameras.pairs import read_pair
from duskdet.evaluation.splits import scored_records
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.ops.preprocess import resize, scaled_size
from duskdet.ops.sampling import evenly_spaced
from duskdet.types import CAMERAS, Detections

VARIANTS = {
    "1x": (1, 1, 1),
    "half": (0.5, 0.5, 1),
    "2x": (2, 2, 1),
    "3x": (3, 3, 1),
    "visible-3x": (3, 1, 1),
    "visible-6x": (6, 1, 1),
    "mosaic-2x2": (1, 1, 2),
    "mosaic-3x3": (1, 1, 3),
}
"""The factor for the visible camera, that for the infrared one, and the frames along each side of a mosaic."""


def write_variant(records, variant, folder):
    """Returns each camera's folder, and the variant's records."""
    *factors, across = VARIANTS[variant]
    folders, made = {}, []
    for start in range(0, len(records) - across**2 + 1, across**2):
        group = records[start : start + across**2]
        pairs = [read_pair(record.files) for record in group]
        size, sizes = group[0].size, []
        for camera, factor in zip(CAMERAS, factors, strict=True):
            if getattr(pairs[0], camera) is None:
                continue
            sizes.append(scaled_size(size, factor))
            parts = [resize(getattr(pair, camera), sizes[-1]) for pair in pairs]
            whole = np.vstack([np.hstack(parts[row : row + across]) for row in range(0, len(parts), across)])
            folders[camera] = folder / camera
            folders[camera].mkdir(exist_ok=True)
            cv2.imwrite(str(folders[camera] / f"{start:06}.jpg"), whole[..., ::-1] if whole.ndim == 3 else whole)
        width, height = sizes[0]
        labels = [
            record.labels.moved(np.divide(sizes[0], record.size), (index % across * width, index // across * height))
            for index, record in enumerate(group)
        ]
        made.append(
            replace(
                group[0],
                size=(width * across, height * across),
                labels=Detections.concatenate(labels),
                ignored_regions=np.zeros((0, 4)),
            )
        )
    return folders, made


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--model", default="street")
    parser.add_argument("--split")
    parser.add_argument("--pairs", type=int, default=10**6)
    parser.add_argument("--variants", nargs="+", default=list(VARIANTS), choices=VARIANTS)
    parser.add_argument("--blind", action="store_true", help="also as a model that does not record its frames' size")
    parser.add_argument("--chosen-only", action="store_true", help="leave out the own scale, which can be slow")
    arguments = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="    %(message)s")

    dataset = open_checked(described(arguments.data, None, None, None))
    records = evenly_spaced(scored_records(dataset, arguments.split, None)[0], arguments.pairs)
    for variant in arguments.variants:
        detector = duskdet.load(arguments.model)
        specs = {"own scale": detector.spec.at_scale(detector.spec.pixel_scale), "chosen": detector.spec}
        if arguments.chosen_only:
            del specs["own scale"]
        if arguments.blind:
            specs["blind"] = detector.spec.replace(frame_sides=None)
        with tempfile.TemporaryDirectory() as folder:
            folders, made = write_variant(records, variant, Path(folder))
            scores = []
            for name, spec in specs.items():
                detector.spec = spec
                stream = duskdet.stream(**folders, model=detector, rig="aligned", min_score=spec.suppression.floor)
                scored = ValidationSet(dataset, made).score([found for _, found in stream], spec)
                scores.append(f"{name} {100 * scored.map50:.1f}")
        print(f"{variant}: mAP50 at", ", ".join(scores), flush=True)


if __name__ == "__main__":
    main()
