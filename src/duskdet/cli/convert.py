"""The command that writes a data set's labels in another format."""

from pathlib import Path
from typing import Literal

import duskdet
from duskdet.cli.app import app, show


@app.command
def convert(data: Path, *, out: Path, format: Literal["coco", "yolo"] | None = None, json: bool = False) -> int:
    """Write a data set's labels as they were read, as COCO or YOLO.

    Args:
        data: A folder or a YAML file.
        out: A .json (COCO) file; with --format yolo, a folder.
        format: By default from the name of the output.
        json: Print the result as JSON.
    """
    done = duskdet.convert(data, out, format)
    show(done, json)
    return int(bool(done.errors))
