"""Pairs that a COCO file spells out, as duskdet's own tools write it, so that nothing about them is inferred."""

from pathlib import Path

import numpy as np

from duskdet.cameras import names
from duskdet.cameras.pairing import Paired
from duskdet.datasets.formats.parsing import expecting, read_json
from duskdet.types import PairFiles


def read(path: Path, root: Path) -> Paired:
    """Each image has `files`, by role. It may have `pair_id`, `rigs` (homographies) and `ground_m`."""
    paired = Paired()
    document = read_json(path)
    with expecting("COCO", path):
        for image in document["images"]:
            visible, infrared, stacked = (
                root / name if (name := image["files"].get(role)) else None
                for role in ("visible", "infrared", "stacked")
            )
            first = next(path for path in (stacked, visible, infrared, root / image["file_name"]) if path)
            rigs = tuple(np.array(rig, np.float64).reshape(3, 3) for rig in image.get("rigs") or ())
            id = str(image.get("pair_id") or names.marker(first.stem)[0])
            pair = PairFiles(id, visible, infrared, stacked, rigs, ground_m=float(image.get("ground_m") or 0) or None)
            paired.pairs.append(pair)
            paired.places[pair] = names.place_of(first.parent.relative_to(root).parts if root in first.parents else ())
    return paired.finished()
