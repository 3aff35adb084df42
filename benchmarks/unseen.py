"""Models as they come, on cameras that they have not seen, beside the peer with its COCO weights."""

import argparse

from common import WORK, data_argument, for_the_peer, fresh, peer, peer_weights, scores, with_shifted_infrared

import duskdet

SPLITS = {"flir": "all", "llvip": "all", "m3fd": "all", "msrs": "val"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", nargs="*", default=["street"])
args = parser.parse_args()
for name, split in SPLITS.items():
    data, stock, row = data_argument(name), WORK / f"stock-{name}", [name]
    if not (stock / "found.jsonl").exists():
        images = for_the_peer(name, as_one_split=split == "all")
        peer("stock", images, "--weights", peer_weights(), "--work", fresh(stock.name))
    row.append(f"peer: {scores(duskdet.evaluate(data, detections=stock / 'found.jsonl', split=split))}")
    for model in args.models:
        metrics = duskdet.evaluate(data, model, split=split, in_depth=True)
        alone = ", ".join(
            f"{camera} {100 * metrics.cameras[camera]['map50']:.1f}" for camera in ("visible", "infrared")
        )
        by_shift = {shift["shift_px"]: shift["map50"] for shift in metrics.misalignment}
        steady = metrics.map50 - duskdet.evaluate(with_shifted_infrared(name, split, 5, 4), model, split="all").map50
        shifts = f"{100 * steady:.1f} in the files, {100 * (by_shift[0] - by_shift[6]):.1f} after registration"
        row.append(f"{model}: {scores(metrics)} ({alone}; 6 px costs {shifts})")
    print(" | ".join(row), flush=True)
