"""Surveys: their accuracy on generated and on real flights, and their time and memory.

python benchmarks/survey.py generated           known truth; about a minute
python benchmarks/survey.py agreement FOLDER    a real flight, on matches that the correction did not use
python benchmarks/survey.py time FOLDER [MODEL]
python benchmarks/survey.py scale PHOTOS        a generated flight of that many small photos
"""

import os
import sys
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from common import DUSKDET, HERE, WORK, fresh, timed
from scipy.spatial import KDTree

import duskdet
from duskdet.inference.journal import Journal
from duskdet.surveying.card import read_card
from duskdet.surveying.evidence import small_picture
from duskdet.surveying.pose import Lens
from duskdet.surveying.shots import prepare_shots
from duskdet.surveying.site import place_site, split_into_sites
from duskdet.surveying.views import Views
from duskdet.types import INFERRED

sys.path.insert(0, str(HERE.parent / "tests"))
from flights import Flight

PLACES = [(8.55, 47.37), (-70.6, -33.4), (151.2, -33.9), (-147.7, 64.8)]
KINDS = {
    "straight down": {},
    "oblique, 45° down": {"pitch_deg": -45},
    "lens not in the tags": {"lens_in_tags": False, "equivalent_mm": 58, "height_m": 55},
    "ground without texture": {"texture": 0},
    "hills, no elevation model": {"hills_m": 12},
}


def generated():
    """Each kind is flown in both hemispheres, with compass biases of -12, -5, 5 and 12 degrees."""
    detector = duskdet.load("hot-spots")
    for kind, settings in KINDS.items():
        scores = []
        for seed, (origin, bias) in enumerate(zip(PLACES, (-12, -5, 5, 12), strict=True), 100):
            flight = Flight(
                origin, 4, 10, objects=48, compass_bias_deg=bias, course_deg=seed * 70, seed=seed, **settings
            )
            out = fresh("survey-out")
            duskdet.survey(flight.write(fresh("survey-card")), out=out, model=detector)
            scores.append(flight.score(out))
        _report(kind, scores)
    # Only many flights can show whether error_m allows for an error that all photos of one share.
    random, scores = np.random.default_rng(0), []
    for seed in range(30):
        bias = tuple(random.normal(0, 0.7, 2))
        flight = Flight(strips=2, per_strip=4, objects=8, position_bias_m=bias, seed=seed)
        out = fresh("survey-out")
        duskdet.survey(flight.write(fresh("survey-card")), out=out, model=detector)
        scores.append(flight.score(out))
    _report("30 flights of 8 photos with a shared bias of 0.7 m", scores)


def _report(kind, scores):
    print(f"{kind}:", ", ".join(f"{name} {np.mean([each[name] for each in scores]):.3f}" for name in scores[0]))


def agreement(folder):
    """The matches are ORB's at full size, checked by epipolar geometry, so tall things are among them too."""
    shots = prepare_shots(read_card(Path(folder)), ("infrared",), None, INFERRED, None)
    ((frame, photos),) = split_into_sites(shots)
    with Journal(fresh("survey-out"), "agreement") as journal:
        site, _ = place_site(shots, frame, photos, None, journal)
    shots = [shots[index] for index in site.photos]
    views = site.adjusted.views
    tagged = Views.of([shot.tags.pose for shot in shots], [shot.tags.lens or _lens(views) for shot in shots], frame)

    def detail(index):
        picture = small_picture(shots[index].files, shots[index].tags.size).astype(np.float32)
        return cv2.GaussianBlur(picture, (0, 0), 1.5) - cv2.blur(picture, (31, 31))

    pattern = np.median([detail(index) for index in range(0, len(shots), 1 + len(shots) // 50)], axis=0)

    @cache
    def features(index):
        picture = detail(index) - pattern
        picture = np.clip(128 + 30 * picture / cv2.blur(np.abs(picture), (61, 61)), 0, 255).astype(np.uint8)
        keypoints, descriptors = cv2.ORB.create(1500, nlevels=3).detectAndCompute(picture, None)
        return np.array([point.pt for point in keypoints]) + 0.5, descriptors

    rows = {"within a strip": [], "across strips": []}
    _, nearest = KDTree(views.position[:, :2]).query(views.position[:, :2], 12)
    for first in range(0, len(shots) - 2, 1 + len(shots) // 100):
        across = [other for other in nearest[first] if abs(other - first) > 6][:1]
        for second in [first + 1, first + 2, *across]:
            matched = _matches(features(first), features(second))
            if matched is None:
                continue
            sides = [
                (np.full(len(pixels), photo), pixels) for photo, pixels in zip((first, second), matched, strict=True)
            ]
            by_tags = [tagged.lines(*side).at(0) for side in sides]
            lines = [views.lines(*side) for side in sides]
            corrected = [line.at(site.ground.meet(line)[0]) for line in lines]
            distances = np.linalg.norm([by_tags[0] - by_tags[1], corrected[0] - corrected[1]], axis=2)
            rows["across strips" if second in across else "within a strip"].append(distances)
    rows["all"] = rows["within a strip"] + rows["across strips"]
    print(f"held out by the survey itself: median {np.median(site.disagreements()):.2f} m")
    for kind, parts in rows.items():
        if parts:
            (tags_50, own_50), (tags_90, own_90) = np.quantile(np.hstack(parts), [0.5, 0.9], axis=1)
            count = f"{np.hstack(parts).shape[1]} matches in {len(parts)} pairs"
            print(f"{kind} ({count}): tags {tags_50:.2f} / {tags_90:.2f} m, corrected {own_50:.2f} / {own_90:.2f} m")


def _lens(views):
    return Lens(size=tuple((2 * views.centre[0]).astype(int).tolist()), focal_px=views.focal_px[0])


def _matches(first, second):
    candidates = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(first[1], second[1], 2)
    distinct = [(best.queryIdx, best.trainIdx) for best, rival in candidates if best.distance < 0.8 * rival.distance]
    if len(distinct) < 30:
        return None
    here, there = first[0][[pair[0] for pair in distinct]], second[0][[pair[1] for pair in distinct]]
    moved = np.linalg.norm(here - there, axis=1) > 5
    if moved.sum() < 30:
        return None
    _, agrees = cv2.findFundamentalMat(here[moved], there[moved], cv2.USAC_ACCURATE, 2)
    if agrees is None or agrees.sum() < 25:
        return None
    return here[moved][agrees[:, 0] > 0], there[moved][agrees[:, 0] > 0]


def time(folder, model="aerial"):
    before = os.times()
    seconds, peak_mb, output = timed(*DUSKDET, "survey", folder, "--model", model, "--out", fresh("survey-out"))
    cpu_s = sum(os.times()[2:4]) - sum(before[2:4])
    print(f"{output}\n{seconds:.1f} s, {cpu_s:.1f} s of CPU, {peak_mb:.0f} MB")


def scale(photos):
    strips = round((int(photos) / 2) ** 0.5)
    flight = Flight(strips=strips, per_strip=round(int(photos) / strips), objects=int(photos) // 2, course_deg=0)
    card = WORK / f"survey-card-{photos}"
    time(card if card.exists() else flight.write(card), "hot-spots")
    print(flight.score(WORK / "survey-out"))


if __name__ == "__main__":
    {"generated": generated, "agreement": agreement, "time": time, "scale": scale}[sys.argv[1]](*sys.argv[2:])
