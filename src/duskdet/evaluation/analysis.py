"""The questions beyond one score: what each camera adds, which objects and scenes are hard, what misalignment costs."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from duskdet.datasets.dataset import cameras_of
from duskdet.evaluation.matching import MISS, match_boxes
from duskdet.evaluation.scores import Scored
from duskdet.evaluation.validation_set import ValidationSet
from duskdet.inference.detector import Detector
from duskdet.machine import ordered_map
from duskdet.models.families import family_of
from duskdet.ops.preprocess import Canvas
from duskdet.ops.sampling import evenly_spaced
from duskdet.progress import counted
from duskdet.types import CAMERAS, Array, Detections, Record

SIZES = {"under 16 px": (0, 16), "16 to 32 px": (16, 32), "32 to 96 px": (32, 96), "over 96 px": (96, np.inf)}
DARK_BELOW = 50
"""The mean grey level of a dark visible image."""
SHIFTS_PX = (2, 4, 6, 10, 16)
MAX_PAIRS = 400
"""That the cameras are compared on; the papers' slower models take a quarter, and shift a sixteenth."""


def _brief(scored: Scored, min_score: float) -> dict[str, Any]:
    return {
        "map50": scored.map50,
        "f1": float(scored.at(np.array([min_score]))["f1"][0]),
        "objects": int(scored.objects.sum()),
    }


def _sizes(found: Detections) -> Array:
    return np.sqrt(found.sides.prod(1))


def by_size(scored: Scored, min_score: float) -> dict[str, Any]:
    found, labels = _sizes(scored.found), _sizes(scored.labels)
    parts = {
        name: scored.within((found >= low) & (found < high), (labels >= low) & (labels < high))
        for name, (low, high) in SIZES.items()
    }
    return {name: _brief(part, min_score) for name, part in parts.items() if part.objects.any()}


def by_light(scored: Scored, validation: ValidationSet, min_score: float) -> dict[str, Any]:
    light = np.array(
        [
            np.frombuffer(record.thumbnail, np.uint8).mean()
            if record.thumbnail and (record.files.visible or record.files.stacked)
            else np.nan
            for record in validation.records
        ]
    )
    groups = {"dark": light < DARK_BELOW, "bright": light >= DARK_BELOW}
    parts = {name: scored.on_images(chosen) for name, chosen in groups.items()}
    return {
        name: _brief(part, min_score) | {"pairs": int(groups[name].sum())}
        for name, part in parts.items()
        if part.objects.any()
    }


def confused_with(scored: Scored, min_score: float) -> Array:
    """For each detection that is a false alarm, the missed label of another class that it covers, or `MISS`."""
    shown = scored.found.score >= np.float32(min_score)
    missed = scored.labels.required.copy()
    missed[scored.matched[shown & (scored.matched[:, 0] >= 0), 0]] = False
    alarms = np.flatnonzero(shown & (scored.matched[:, 0] == MISS))
    partner = np.full(len(shown), MISS)
    if len(scored.classes) > 1:
        alarms = alarms[np.argsort(scored.found_image[alarms], kind="stable")]
        for rows in np.split(alarms, np.flatnonzero(np.diff(scored.found_image[alarms])) + 1) if len(alarms) else []:
            own = np.arange(*np.searchsorted(scored.label_image, scored.found_image[rows[0]] + np.array([0, 1])))
            if len(own := own[missed[own]]):
                found, labels = (
                    replace(part, class_id=0 * part.class_id) for part in (scored.found[rows], scored.labels[own])
                )
                hit = match_boxes(found, labels)[:, 0]
                partner[rows[hit >= 0]] = own[hit[hit >= 0]]
    return partner


def confusion(scored: Scored, min_score: float) -> list[list[int]]:
    """Rows are labelled classes and columns found ones; the last of each is 'nothing'."""
    nothing = len(scored.classes)
    partner = np.where(scored.matched[:, 0] == MISS, confused_with(scored, min_score), scored.matched[:, 0])
    shown = (scored.found.score >= np.float32(min_score)) & (partner >= MISS)
    table = np.zeros((nothing + 1, nothing + 1), int)
    np.add.at(table, (np.append(scored.labels.class_id, nothing)[partner[shown]], scored.found.class_id[shown]), 1)
    table[:nothing, nothing] = scored.objects - table[:nothing].sum(1)
    return table.tolist()


def _shifted(canvas: Canvas, distance_px: float, turn: int) -> Canvas:
    """The infrared channel moved in one of eight directions."""
    angle = turn * np.pi / 4
    x, y = distance_px * np.array([np.cos(angle), np.sin(angle)]) * canvas.scale
    pixels = canvas.pixels.copy()
    pixels[..., 3] = cv2.warpAffine(pixels[..., 3], np.array([[1, 0, x], [0, 1, y]]), pixels.shape[1::-1])
    return replace(canvas, pixels=pixels)


def cameras(detector: Detector, validation: ValidationSet, found: list[Detections], max_pairs: int) -> dict[str, Any]:
    """Each camera alone, and the infrared image shifted. `found` is from both cameras, as they are."""
    spec = detector.spec
    if validation.only or len(spec.cameras) < 2 or len(cameras_of(validation.records)) < 2:
        return {}
    quick = family_of(spec).lightweight
    chosen = evenly_spaced(range(len(found)), max_pairs if quick else min(max_pairs, MAX_PAIRS // 4))
    shifted = set(chosen if quick else evenly_spaced(chosen, MAX_PAIRS // 16))

    def variants(index: int) -> dict[str | int, Detections]:
        record: Record = validation.records[index]
        canvas = validation.canvas(record, spec)
        changed: dict[str | int, Canvas] = {camera: canvas.only(camera) for camera in CAMERAS}
        changed |= {distance: _shifted(canvas, distance, index) for distance in SHIFTS_PX if index in shifted}
        results = {
            name: detector.infer(variant, spec.suppression.floor, concurrent=True) for name, variant in changed.items()
        }
        return {"both": found[index], **({0: found[index]} if index in shifted else {}), **results}

    rows = dict(zip(chosen, counted(ordered_map(variants, chosen), len(chosen), "Comparing the cameras"), strict=True))

    def scores_of(name: str | int) -> dict[str, Any]:
        own = [index for index in chosen if name in rows[index]]
        part = replace(validation, records=[validation.records[index] for index in own])
        scored = part.score([rows[index][name] for index in own], spec)
        per_class = {scored.classes[class_id]: value for class_id, value in scored.precisions().items()}
        return _brief(scored, spec.min_score) | {
            "pairs": len(own),
            "per_class": per_class,
            "by_light": by_light(scored, part, spec.min_score),
        }

    return {
        "cameras": {name: scores_of(name) for name in ("both", *CAMERAS)},
        "misalignment": [
            {
                "shift_px": distance,
                **{key: value for key, value in scores_of(distance).items() if key in ("map50", "f1", "pairs")},
            }
            for distance in (0, *SHIFTS_PX)
        ],
    }
