"""Pairs that a COCO file spells out, as duskdet's own tools write it, so that nothing about them is inferred."""

from pathlib import Path
from typing import Any

import numpy as np

from duskdet.cameras import names
from duskdet.cameras.pairing import Paired
from duskdet.datasets.formats.parsing import expecting, read_json
from duskdet.results.formats import coco
from duskdet.types import PairFiles, Record


def entry(image_id: int, record: Record) -> dict[str, Any]:
    """A COCO image that states the pair's files, scale and alignment, so that it is read back exactly as it is."""
    pair = record.files
    paths = {"visible": pair.visible, "infrared": pair.infrared, "stacked": pair.stacked}
    image = coco.image(image_id, str(pair.path.absolute()), record.size)
    image["pair_id"] = pair.id
    image["files"] = {role: str(path.absolute()) for role, path in paths.items() if path}
    optional = {"split": record.split, "ground_m": record.ground_m, "rigs": [rig.tolist() for rig in pair.rigs]}
    return image | {key: value for key, value in optional.items() if value}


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
