"""`demo`."""

import logging
from pathlib import Path

from duskdet.api.predict import predict
from duskdet.api.train import Run, train
from duskdet.datasets.scenes import write_scenes
from duskdet.errors import require
from duskdet.io import files

log = logging.getLogger(__name__)


def demo(out: str | Path | None = None, minutes: float = 0.6) -> Run:
    """Draw labelled day and night scenes, train on them, evaluate, and draw the detections. Downloads nothing."""
    require("torch", "train", "The demo")
    folder = Path(out) if out else files.numbered(Path("duskdet-demo"))
    files.ensure_new(folder)
    data = files.output_folder(folder) / "data"
    log.info("Drawing scenes in %s", data)
    write_scenes(data, train=240, val=60)
    run = train(data, minutes=minutes, out=folder / "run")
    assert run is not None
    predict(
        data / "visible/val",
        data / "infrared/val",
        model=run.path,
        out=folder / "detections.jsonl",
        draw=folder / "detections",
    )
    log.info("Drew the detections in %s", folder / "detections")
    return run
