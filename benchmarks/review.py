"""What a short review teaches a model about a flight that it has not seen.

HIT-UAV's labels stand in for the reviewer. The starting model is trained on the other days' flights, as the bundled
`aerial` has seen them all. Both models are scored on the flight's photos on which no decision was taken.
"""

import argparse
import json
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from common import WORK, fresh

import duskdet
from duskdet.api.review import opened
from duskdet.datasets.formats.base import IGNORE
from duskdet.ops import boxes
from duskdet.results.formats import coco
from duskdet.reviewing.queues import ordered

CLASSES = ("person", "car", "bicycle", "other vehicle", IGNORE)
"""By HIT-UAV's category numbers; the last is its DontCare."""


@dataclass
class Frame:
    path: Path
    day: str
    annotations: list = field(default_factory=list)

    @property
    def at_night(self):
        return self.path.name.startswith("1_")


def read_frames(root):
    frames = []
    for split in ("train", "val", "test"):
        document = json.loads((root / f"normal_json/annotations/{split}.json").read_text())
        by_id = {
            image["id"]: Frame(root / "normal_json" / split / image["filename"], image["date_captured"])
            for image in document["images"]
        }
        for annotation in document["annotation"]:
            by_id[annotation["image_id"]].annotations.append(annotation)
        frames += by_id.values()
    return sorted(frames, key=lambda frame: frame.path.name)


def write_data(name, frames, split_of=None):
    """A folder of links to the frames. It has their labels only if `split_of` gives each frame's split."""
    folder = fresh(name)
    (folder / "infrared").mkdir(parents=True)
    images, annotations = [], []
    for number, frame in enumerate(frames):
        (folder / "infrared" / frame.path.name).symlink_to(frame.path.resolve())
        if split_of:
            images.append(coco.image(number, frame.path.name, (640, 512)) | {"split": split_of(number)})
            for row in frame.annotations:
                annotations.append({"image_id": number, "category_id": row["category_id"] + 1, "bbox": row["bbox"]})
    if split_of:
        document = {"images": images, "annotations": annotations, "categories": coco.categories(CLASSES)}
        (folder / "labels.json").write_text(json.dumps(document))
    return folder


def replay(session, frames, count):
    """Answer the queue from the labels, one decision for each find. Returns the photos that were decided on."""
    review, by_name = session.review, {frame.path.name: frame for frame in frames}
    accepted = set()
    for index in ordered(review.items, "useful"):
        if len(review.steps) == count:
            break
        item = review.items[index]
        rows = by_name[review.source.photos[item.photo].record.files.path.name].annotations
        truth = np.array([row["bbox"] for row in rows], float).reshape(-1, 4)
        truth[:, 2:] += truth[:, :2]
        overlap = boxes.iou(np.array(item.sightings[item.photo]), truth)
        best = int(overlap.argmax()) if overlap.max(initial=0) >= 0.2 else None
        if best is None or (item.photo, best) in accepted:
            step = review.reject(index, item.photo)
        elif (name := CLASSES[rows[best]["category_id"]]) == IGNORE:
            continue
        else:
            accepted.add((item.photo, best))
            adjusted = tuple(truth[best].tolist()) if overlap[best] < 0.5 else None
            step = review.accept(index, item.photo, name, adjusted)
        session.follow(step)
    print(f"{review.count('accepted')} accepted and {review.count('rejected')} rejected of {len(review.items)} finds")
    return {review.source.photos[step.photo].record.files.path.name for step in review.steps}


def report(title, scores):
    each = ", ".join(f"{name} {100 * row['map50']:.1f}" for name, row in scores["per_class"].items())
    print(f"{title}: mAP50 {100 * scores['map50']:.1f} ({each}); F1 {100 * scores['f1']:.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("hit_uav", type=Path, help="the folder of HIT-UAV, as distributed")
    parser.add_argument("--day", default="20210120", help="the day that the starting model does not see")
    parser.add_argument(
        "--daylight", action="store_true", help="review that day's daylight flight, not its night flight"
    )
    parser.add_argument("--start", type=Path, help="a model that was trained without that day")
    parser.add_argument("--decisions", type=int, default=100)
    parser.add_argument("--epochs", type=int, help="in place of 2 minutes of training")
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()

    frames = read_frames(args.hit_uav)
    start = args.start or WORK / f"without-{args.day}"
    if not start.exists():
        other_days = [frame for frame in frames if frame.day != args.day]
        data = write_data("other-days", other_days, lambda number: "train" if number % 40 else "val")
        duskdet.train(data, scratch=True, epochs=2, out=start)

    flight = [frame for frame in frames if frame.day == args.day and frame.at_night != args.daylight]
    with opened(write_data("flight", flight), fresh("flight-reviewed"), start) as session:
        seen = replay(session, flight, args.decisions)
    rest = write_data("rest", [frame for frame in flight if frame.path.name not in seen], lambda _: "val")
    before = duskdet.evaluate(rest, start)
    print(f"Scored on the other {before['pairs']} photos, with {before['objects']} objects")
    report("before", before)
    budget = {"epochs": args.epochs} if args.epochs else {"minutes": 2}
    for seed in range(args.seeds):
        run = duskdet.train(session.folder, model=start, seed=seed, out=fresh("retrained"), **budget)
        report(f"after {run.metrics['training']['steps']} steps", duskdet.evaluate(rest, run))


if __name__ == "__main__":
    main()
