"""Few labelled pairs: starting from a bundled model against starting from scratch."""

import argparse
import json

from common import DATA, WORK, fresh

import duskdet
from duskdet.ops.sampling import evenly_spaced

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--minutes", type=float, default=0.5)
parser.add_argument("--seeds", type=int, default=2)
args = parser.parse_args()


def fifty(name):
    """The data set with 50 of its training pairs, in one class."""
    listed, described = WORK / f"{name}-50.txt", WORK / f"{name}-50.yaml"
    listed.write_text("\n".join(evenly_spaced((DATA / name / "train.txt").read_text().split(), 50)))
    settings = {"path": str(DATA / name), "classes": {"*": "object"}, "train": str(listed), "val": "val.txt"}
    described.write_text(json.dumps(settings))
    return described


for data, start in ((fifty("vedai"), "trees"), (fifty("trees"), "street"), (DATA / "native/m3fd", "street")):
    for options in ({"scratch": True}, {"model": start}):
        runs = (
            duskdet.train(data, minutes=args.minutes, seed=seed, out=fresh("few"), **options).metrics
            for seed in range(args.seeds)
        )
        print(data.stem, options, [round(100 * metrics[metrics.headline], 1) for metrics in runs], flush=True)
