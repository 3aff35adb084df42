"""Scenes for the page to draw on: both cameras' pictures, with every label and detection and its verdict."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from duskdet.cameras.pairs import read_pair
from duskdet.evaluation.matching import IGNORED, MISS
from duskdet.evaluation.scores import Scored
from duskdet.io import images
from duskdet.machine import ordered_map
from duskdet.ops import boxes
from duskdet.results import drawing
from duskdet.types import Array, Detections, Record
from duskdet.web.charts import data_uri

SCENES = 24
_LONGEST_SIDE, _MAX_SHAPES, _MIN_SCORE = 640, 1500, 0.05


def pictures(records: Sequence[Record]) -> list[dict[str, Any]]:
    def one(record: Record) -> dict[str, Any]:
        pair = read_pair(record.files)
        views, _ = drawing.views(pair, _LONGEST_SIDE)
        cameras = [camera for camera in ("visible", "infrared") if getattr(pair, camera) is not None]
        return {
            "id": record.files.id,
            "size": record.size,
            "cameras": cameras,
            "pictures": [data_uri(images.encode(view, quality=75), "jpeg") for view in views],
        }

    return list(ordered_map(one, records))


def _shapes(found: Detections) -> list[list[int]]:
    return np.rint(boxes.corners_of(found)).astype(int).reshape(-1, 8).tolist()


def label_marks(labels: Detections, found_at: Array | None = None) -> list[dict[str, Any]]:
    """`found_at` is the highest threshold at which each label is still found."""
    found_at = np.zeros(len(labels)) if found_at is None else found_at
    rows = zip(labels.class_id.tolist(), _shapes(labels), found_at.tolist(), labels.required.tolist(), strict=True)
    return [
        {"class": class_id, "shape": shape, "foundAt": score} for class_id, shape, score, required in rows if required
    ][:_MAX_SHAPES]


def marks(scored: Scored, image: int, sure: float) -> dict[str, Any]:
    """One image's labels and detections. A false alarm that scores `sure` or more suggests a wrong or missing label."""
    rows = np.flatnonzero(
        (scored.found_image == image) & (scored.found.score >= _MIN_SCORE / 2) & (scored.matched[:, 0] != IGNORED)
    )
    own = np.flatnonzero(scored.label_image == image)
    found, labels, matched = scored.found[rows], scored.labels[own], scored.matched[rows, 0]
    found_at = np.zeros(len(own))
    found_at[np.searchsorted(own, matched[matched >= 0])] = found.score[matched >= 0]
    kinds = np.where(matched >= 0, "hit", "alarm").astype(object)
    detection, label = boxes.touching(found.xyxy, labels.xyxy)
    overlap, alike = (
        boxes.overlaps(found[detection], labels[label]),
        found.class_id[detection] == labels.class_id[label],
    )
    for kind, evidence in (
        ("misplaced", alike & (overlap >= 0.1)),
        ("class", ~alike & (overlap >= 0.5)),
        ("duplicate", alike & (overlap >= 0.5)),
    ):
        kinds[detection[evidence & (matched[detection] == MISS)]] = kind
    table = zip(found.class_id.tolist(), _shapes(found), found.score.tolist(), kinds, strict=True)
    detections = [
        {
            "class": class_id,
            "shape": shape,
            "score": score,
            "kind": kind,
            "suspect": kind in ("alarm", "class") and score >= sure,
        }
        for class_id, shape, score, kind in table
    ]
    return {"labels": label_marks(labels, found_at), "detections": detections[:_MAX_SHAPES]}


def sure_score(scored: Scored, min_score: float) -> float:
    """The median score of the hits that are shown: above it, the model is seldom wrong."""
    hits = scored.found.score[(scored.matched[:, 0] >= 0) & (scored.found.score >= min_score)]
    return float(np.median(hits)) if len(hits) else 1.0


def worst_scenes(scored: Scored, records: Sequence[Record], min_score: float) -> list[dict[str, Any]]:
    """Taking turns: the most misses, the most false alarms, the surest false alarm, and the worst of each class."""
    shown = scored.found.score >= np.float32(min_score)
    alarm = shown & (scored.matched[:, 0] == MISS)
    missed = scored.labels.required.copy()
    missed[scored.matched[shown & (scored.matched[:, 0] >= 0), 0]] = False
    surest = np.zeros(scored.images)
    np.maximum.at(surest, scored.found_image[alarm], scored.found.score[alarm])
    blame = [
        np.bincount(scored.label_image[missed], minlength=scored.images),
        np.bincount(scored.found_image[alarm], minlength=scored.images),
        surest,
    ]
    blame += [
        np.bincount(scored.label_image[missed & (scored.labels.class_id == index)], minlength=scored.images)
        for index in np.flatnonzero(scored.objects)[:12]
    ]
    turns = np.array([np.argsort(-values, kind="stable")[:SCENES] for values in blame]).T.ravel()
    chosen = list(dict.fromkeys(turns.tolist()))[:SCENES]
    sure = sure_score(scored, min_score)
    return [
        scene | marks(scored, image, sure)
        for image, scene in zip(chosen, pictures([records[image] for image in chosen]), strict=True)
    ]


def feature_pictures(features: Array) -> dict[str, str]:
    """(C, h, w) features as their strength, and as colours along their three main directions."""
    flat = features.reshape(len(features), -1).T.astype(np.float64)
    centred = flat - flat.mean(0)
    main = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-4:-1]

    def stretched(values: Array) -> Array:
        low, high = np.quantile(values, [0.01, 0.99], axis=0)
        levels = ((values - low) / np.maximum(high - low, 1e-9)).clip(0, 1) * 255
        return levels.astype(np.uint8).reshape(*features.shape[1:], -1)

    strength = cv2.applyColorMap(stretched(np.linalg.norm(centred, axis=1, keepdims=True)), cv2.COLORMAP_INFERNO)[
        ..., ::-1
    ]
    return {
        "How strongly they respond": data_uri(images.encode(strength, ".png"), "png"),
        "Their three main patterns, as colours": data_uri(images.encode(stretched(main), ".png"), "png"),
    }
