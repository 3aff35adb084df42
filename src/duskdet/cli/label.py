"""The `label` command."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import duskdet
from duskdet.cli.app import app, show
from duskdet.settings import Device, Precision


@app.command
def label(
    folder: Path,
    *,
    out: Path,
    model: str = "street",
    classes: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    frames: int = 1000,
    min_score: float | None = None,
    rig: str | None = None,
    precision: Precision = "auto",
    device: Device = "auto",
    json: bool = False,
) -> int:
    """Let a model label your footage, as a data set for train. After a kill, the same command carries on.

    Args:
        folder: Images in any layout that check reads, and videos. Labels that it has are kept.
        out: A new folder for the data set, which refers to the images where they are.
        model: Any model, such as hub:facebook/detr-resnet-50.
        classes: The classes to label. They are the prompt of an open-vocabulary model.
        frames: The most pairs to label. Those that differ most are chosen.
        min_score: Boxes below it are uncertain, and are not learnt. By default the model's threshold.
        rig: A rig file, or 'aligned' to skip registration.
        precision: bfloat16 is faster for a hub model, on processors that have it.
        device: By default CUDA if there is a GPU.
        json: Print the counts as JSON.
    """
    done = duskdet.label(
        folder,
        out=out,
        model=model,
        classes=classes,
        frames=frames,
        min_score=min_score,
        rig=rig,
        precision=precision,
        device=device,
    )
    show(done, json)
    return int(bool(done.errors))
