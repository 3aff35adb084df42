"""The fusion module of the manual's guide beside MEAF, on msrs at an equal budget."""

import argparse
import re

import torch
from common import DATA, HERE, fresh

import duskdet

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--minutes", type=float, default=3)
minutes = parser.parse_args().minutes

guide = {}
exec(re.search(r"```python\n(.*?)```", (HERE.parent / "docs/guides/fusion.md").read_text(), re.DOTALL)[1], guide)
torch.manual_seed(0)
network = duskdet.create_model("esm-yolo-plus", fusion=guide["GatedFusion"]())
print(duskdet.compare(DATA / "msrs", ["esm-yolo-plus", network], minutes=minutes, out=fresh("fusion")))
