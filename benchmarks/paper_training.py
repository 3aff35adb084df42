"""Images a second in training at 320 px, in batches of 8: `isdg-net` by its paper's recipe, and YOLO12n."""

import json

from common import DUSKDET, data_argument, for_the_peer, fresh, peer, timed

DATA, SIZE, MINUTES = "msrs-49", 320, 0.5

run = fresh("isdg-run")
recipe = "--recipe", "paper", "--image-size", SIZE, "--batch-size", 8, "--precision", "bfloat16"
timed(*DUSKDET, "train", data_argument(DATA), "--model", "isdg-net", *recipe, "--minutes", MINUTES, "--out", run)
training = json.loads((run / "metrics.json").read_text())["training"]
own = training["crops"] / (60 * training["minutes"])
options = "--model", "yolo12n", "--size", SIZE, "--minutes", MINUTES, "--work", fresh("yolo12n-run")
other = peer("train", for_the_peer(DATA), *options)["images_per_second"]
print(f"isdg-net {own:.1f}, YOLO12n {other:.1f}: {own / other:.2f}x")
