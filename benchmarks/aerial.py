"""`aerial` on HIT-UAV's test split and on DroneVehicle, and how much HIT-UAV's official split flatters a model.

For the last, the base model is fine-tuned without the flights of two days, which it has not seen either. It is scored
on all frames of those days, and on the validation and test frames of the others.
"""

import argparse
import json
import sys

from common import DATA, HERE, WORK, data_argument, dataset, fresh, scores

import duskdet

sys.path.append(str(HERE.parent / "scripts/pretrain"))
from frames import held_out_flights

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="aerial")
parser.add_argument("--minutes", type=float, default=3, help="for the split by flight; 0 leaves it out")
args = parser.parse_args()


def by_class(metrics):
    classes = ", ".join(f"{name} {100 * row['map50']:.1f}" for name, row in metrics.per_class.items() if row["objects"])
    return f"{scores(metrics)} on {metrics.pairs} pairs ({classes})"


def described(name, settings):
    (WORK / f"{name}.yaml").write_text(json.dumps(settings))
    return WORK / f"{name}.yaml"


print("HIT-UAV, test:", by_class(duskdet.evaluate(data_argument("hit-uav"), args.model, split="test")), flush=True)
vehicles = described("dronevehicle", {"path": str(DATA / "native/dronevehicle"), "classes": {"*": "car"}})
for only in ("infrared", "visible", None) if len(duskdet.load(args.model).spec.cameras) == 2 else ("infrared",):
    print(f"DroneVehicle, {only or 'both'}:", by_class(duskdet.evaluate(vehicles, args.model, split="all", only=only)))

if args.minutes:
    held_out, records = held_out_flights(DATA / "hit-uav"), dataset("hit-uav").records
    settings = json.loads(data_argument("hit-uav").read_text())
    splits = {record.files.id: "val" if record.files.id in held_out else record.split for record in records}
    splits |= {id: "test" for id, split in splits.items() if split == "val" and id not in held_out}
    for split in ("train", "val", "test"):
        settings[split] = str(WORK / f"flights-{split}.txt")
        (WORK / f"flights-{split}.txt").write_text("\n".join(id for id, own in splits.items() if own == split))
    flights = described("flights", settings)
    run = duskdet.train(flights, model="base", minutes=args.minutes, out=fresh("flights-run"))
    print("Flights that it has not seen:", by_class(run.metrics))
    print("Other frames of the flights that it has seen:", by_class(duskdet.evaluate(flights, run, split="test")))
