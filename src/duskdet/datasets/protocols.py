"""How the papers use their public data sets: classes, split, image size and AP rule."""

from typing import Literal, get_args

from duskdet.datasets.description import Description
from duskdet.errors import UsageError
from duskdet.settings import ProtocolName, Rule
from duskdet.spec import Frozen


class Benchmark(Frozen):
    """How a paper uses a public data set."""

    description: Description = Description()
    image_size: int | None
    rule: Rule
    split: str
    train_resolution: Literal[1024] | None = None
    models: tuple[str, ...]
    """The rows of the paper's table that duskdet implements."""


_VEDAI_EIGHT: dict[str, str | None] = {"plane": None, "motorcycle": None, "bus": None}
_ISDG_ROWS = ("isdg-baseline", "isdg-net")
_ISDG_ABLATION = ("isdg-ibc", "isdg-sasd", "isdg-dysparse", "isdg-sasd-dysparse", "isdg-ibc-dysparse", "isdg-ibc-sasd")
_ESM_ROWS = ("esm-yolo", "esm-yolo-plus")


def benchmark(name: ProtocolName) -> Benchmark:
    if name not in get_args(ProtocolName):
        raise UsageError(f"there is no protocol '{name}'; choose from {', '.join(get_args(ProtocolName))}")
    if name == "vedai-isdg":
        description = Description(classes=_VEDAI_EIGHT, resolution=512, held_out=311 / 1246)
        models = (_ISDG_ROWS[0], *_ISDG_ABLATION, _ISDG_ROWS[1])
        return Benchmark(description=description, image_size=512, rule="ramp", split="val", models=models)
    if name == "vedai-esm":
        return Benchmark(
            description=Description(classes=_VEDAI_EIGHT, resolution=512),
            image_size=512,
            rule="v5",
            split="val",
            train_resolution=1024,
            models=("esm-baseline", "esm-stack", "esm-visible", "esm-infrared", *_ESM_ROWS),
        )
    if name == "dronevehicle-esm":
        description = Description(labels_from="infrared", rig="aligned")
        return Benchmark(description=description, image_size=None, rule="v5", split="test", models=_ESM_ROWS)
    if name == "m3fd-isdg":
        description = Description(held_out=0.2, rig="aligned")
        return Benchmark(description=description, image_size=512, rule="ramp", split="val", models=_ISDG_ROWS)
    return Benchmark(
        description=Description(rig="aligned"), image_size=512, rule="ramp", split="test", models=_ISDG_ROWS
    )
