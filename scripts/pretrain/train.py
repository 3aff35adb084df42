"""Trains a bundled model on the teacher's lessons. Run again, it goes on from its checkpoint."""

import argparse
import json
import zlib
from pathlib import Path

import sources
import torch
from labels import NAMES
from lightning_fabric import Fabric
from mixture import Mixture, Shelf
from teacher import COMPONENTS
from torch import nn

from duskdet.datasets import leaks
from duskdet.datasets.scan import scan
from duskdet.model_files import CHECKPOINT, SETTINGS, WEIGHTS
from duskdet.models.devices import has_bfloat16
from duskdet.models.families import preset_spec
from duskdet.models.weights import build, load_network, save_network, start_from
from duskdet.training.loop import Budget, fit
from duskdet.training.objective import Objective
from duskdet.training.optimisers import FastOptimiser
from duskdet.training.planning import stored_spec
from duskdet.training.state import State
from duskdet.types import Detections, Record

DISTILLATION_GAIN, LATER_GAIN = 3, 1.5
"""From random weights, and from trained ones."""
SHARES = {
    "base": {
        sources.PHOTOS: 30,
        sources.SCENES: 36,
        sources.THERMAL: 16,
        sources.THERMAL_FROM_ABOVE: 14,
        sources.PHOTOS_FROM_ABOVE: 4,
    },
    "street": {sources.PHOTOS: (24, 12), sources.SCENES: (32, 16), sources.THERMAL: (12, 6), sources.MSRS: (32, 66)},
    "aerial-start": {
        sources.THERMAL_FROM_ABOVE: 68,
        sources.HELD_OUT_FLIGHTS: 16,
        sources.PHOTOS_FROM_ABOVE: 5,
        sources.SCENES: 11,
    },
    "aerial": {sources.THERMAL_FROM_ABOVE: 74, sources.HELD_OUT_FLIGHTS: 18, sources.PHOTOS: 8},
}
"""How often each model sees each group; with two numbers, at the start of its training and at the end."""


class AtHalfRate(FastOptimiser):
    REFINING_SHARE = 0.5


class Distilling(Objective):
    """Beside finding the objects, the network must predict the teacher's features from its own at stride 16."""

    def __init__(self, network, bfloat16, gain):
        super().__init__(network, bfloat16=bfloat16)
        self.gain = gain
        lateral = network.laterals[-1]
        # A mirrored crop has a projection of its own, as the teacher saw the picture the right way round.
        self.projection = nn.Conv2d(lateral.conv.in_channels, 4 * COMPONENTS, 1)
        # Random weights here would push trained features about until the projection has been learnt.
        nn.init.zeros_(self.projection.weight)

    def forward(self, batch):
        seen = []
        with self.network.laterals[-1].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            loss = super().forward(batch)
        both = self.projection(seen[0].float()).permute(0, 2, 3, 1).chunk(2, 3)
        mirrored, wanted, taught = map(torch.from_numpy, (batch.mirrored, batch.features, batch.taught))
        error = (torch.where(mirrored[:, None, None, None], *both) - wanted.float()).square().mean(3)
        return loss + self.gain * (error * taught).mean()


def as_records(all_files):
    """With only what their hashes are made from."""
    return [
        Record(None, (0, 0), Detections.empty(), digest=info.digest, thumbnail=bytes.fromhex(info.thumbnail))
        for info in scan(all_files)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--model", choices=SHARES, default="base")
    parser.add_argument("--start", type=Path, help="the folder of a finished run of this script, or of a bundled model")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--minutes", type=float, required=True)
    args = parser.parse_args()
    args.out.mkdir(exist_ok=True)

    spec = preset_spec("dusk-n", NAMES).replace(pixel_scale=0.5, longest=200, min_score=0.4)
    shares = SHARES[args.model]
    shelves = [Shelf(group, spec, args.checkouts, args.work) for group in shares]
    torch.manual_seed(0)
    bfloat16 = has_bfloat16("cpu")
    network, seen = build(spec), spec
    if args.start:
        start_from(network, load_network(args.start / WEIGHTS))
        seen = stored_spec(str(args.start.resolve()))
    objective = Distilling(network, bfloat16, LATER_GAIN if args.start else DISTILLATION_GAIN)
    objective.to(memory_format=torch.channels_last)
    state = State(objective, AtHalfRate(objective, bfloat16, refines=bool(args.start)))
    if (args.out / CHECKPOINT).exists():
        state.load(args.out / CHECKPOINT)

    def observe(network, row):
        save_network(args.out / WEIGHTS, network)
        print(row, flush=True)
        return row

    mixture = Mixture(shelves, list(shares.values()), seed=zlib.crc32(args.out.name.encode()))
    budget = Budget(60 * args.minutes, None, observations=20)
    fit(Fabric(accelerator="cpu", devices=1), state, mixture, budget, 0, args.out / CHECKPOINT, observe)

    # By the hashes duskdet knows the images again, and does not score the model on them without saying so.
    for shelf in shelves:
        seen = leaks.having_seen(spec, seen, as_records(shelf.files))
    (args.out / SETTINGS).write_text(json.dumps({"spec": seen.model_dump(mode="json")}))


if __name__ == "__main__":
    main()
