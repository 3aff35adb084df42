"""Accuracy for a training time, for duskdet and the pretrained peer, scored by one evaluator.

Without arguments it prints the whole table. A finished run of the peer is kept, and is not repeated.
"""

import argparse
import json
from dataclasses import dataclass, replace

from common import DUSKDET, WORK, data_argument, for_the_peer, fresh, peer, peer_weights, scores, timed

import duskdet


@dataclass(frozen=True)
class Contest:
    minutes: float
    peer_minutes: float
    peer_size: int
    split: str = "val"
    flags: tuple[str, ...] = ()
    from_above: bool = False


CONTESTS = {
    "msrs": Contest(3, 10, 320),
    # The base model has seen HIT-UAV.
    "hit-uav": Contest(2, 20, 640, "test", ("--scratch",)),
    "msrs-49": Contest(2, 2, 320),
    "flir-30": Contest(2, 2, 640),
    "vedai": Contest(2, 2, 512, from_above=True),
}


def of_the_peer(name, contest):
    run = WORK / f"peer-{name}-{contest.peer_size}-{contest.peer_minutes:g}"
    if not (run / "found.jsonl").exists():
        options = ["--size", contest.peer_size, "--minutes", contest.peer_minutes, "--split", contest.split]
        options += ["--from-above"] * contest.from_above
        peer("train", for_the_peer(name), "--weights", peer_weights(), *options, "--work", fresh(run.name))
    return duskdet.evaluate(data_argument(name), detections=run / "found.jsonl", split=contest.split)


def of_duskdet(name, contest, flags):
    run, data = fresh(f"{name}-run"), data_argument(name)
    seconds = timed(*DUSKDET, "train", data, "--minutes", contest.minutes, *contest.flags, *flags, "--out", run)[0]
    metrics = timed(*DUSKDET, "evaluate", data, "--model", run, "--split", contest.split, "--json")[2]
    return json.loads(metrics), seconds


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", nargs="*", default=list(CONTESTS), help=", ".join(CONTESTS))
parser.add_argument("--only", choices=["duskdet", "peer"])
parser.add_argument("--minutes", type=float, help="for duskdet; further flags go to `duskdet train`")
args, flags = parser.parse_known_args()
for name in args.data:
    contest, row = CONTESTS[name], [name]
    if args.only != "peer":
        own = replace(contest, minutes=args.minutes or contest.minutes)
        metrics, seconds = of_duskdet(name, own, flags)
        row.append(f"duskdet, {own.minutes:g} min ({seconds:.0f} s in all): {scores(metrics)}")
    if args.only != "duskdet":
        row.append(f"peer, {contest.peer_minutes:g} min: {scores(of_the_peer(name, contest))}")
    print(" | ".join(row), flush=True)
