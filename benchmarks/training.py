"""Accuracy for a training time, for duskdet and the peer, scored by one evaluator."""

import argparse
import json

from common import DUSKDET, WORK, data_argument, dataset, for_the_peer, fresh, peer, read_detections, timed

from duskdet.evaluation.scores import Scored

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", choices=["msrs", "vedai", "trees"])
parser.add_argument("--minutes", type=float, help="for duskdet; further flags go to `duskdet train`")
parser.add_argument("--peer-minutes", type=float, help="an earlier run with the same settings is reused")
parser.add_argument("--peer-epochs", type=int, help="in place of --peer-minutes")
parser.add_argument("--peer-model", default="yolo11n")
parser.add_argument("--peer-size", type=int, default=320)
args, flags = parser.parse_known_args()
# The peer has no pretrained weights here, so neither has duskdet.
flags.append("--scratch")

if args.minutes:
    run = fresh(f"{args.data}-run")
    seconds, peak, output = timed(
        *DUSKDET, "train", data_argument(args.data), "--minutes", args.minutes, *flags, "--out", run, "--json"
    )
    metrics = json.loads(output)
    print(
        f"duskdet {args.data} {args.minutes:g} min {' '.join(flags)}: mAP50 {100 * metrics['map50']:.1f}, mAP50:95 "
        f"{100 * metrics['map50_95']:.1f}"
    )
    print(
        f"  whole command {seconds:.0f} s, {peak:.0f} MB; {metrics['training']['crops'] / 60 / args.minutes:.1f} "
        "crops/s"
    )
    if args.data == "trees":
        test = json.loads(
            timed(*DUSKDET, "evaluate", data_argument("trees"), "--model", run, "--split", "test", "--json")[2]
        )
        print("  test:", ", ".join(f"{key} {100 * test[key]:.1f}" for key in ("precision", "recall", "f1")))

if args.peer_minutes or args.peer_epochs:
    unit, budget = ("epochs", args.peer_epochs) if args.peer_epochs else ("minutes", args.peer_minutes)
    run = WORK / f"peer-{args.data}-{args.peer_model}-{args.peer_size}-{budget:g}-{unit}"
    if not (run / "val.jsonl").exists():
        options = ["--model", args.peer_model, "--size", args.peer_size, f"--{unit}", budget]
        options += ["--from-above"] * (args.data != "msrs")
        print(peer("train", for_the_peer(args.data), *options, "--work", fresh(run.name)))
    source = dataset(args.data)
    found, records = read_detections(run / "val.jsonl", source.classes), source.split("val")
    metrics = Scored.of(
        [found[record.files.id] for record in records], [record.labels for record in records], source.classes
    ).summary(0.25)
    print(f"{run.name}: mAP50 {100 * metrics['map50']:.1f}, mAP50:95 {100 * metrics['map50_95']:.1f}")
