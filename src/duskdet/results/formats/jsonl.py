"""JSON Lines: a line for each pair or frame."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

from duskdet.results.rows import Result, open_text, rows, write_json_array
from duskdet.spec import ModelSpec


def write(path: Path, results: Iterable[Result], spec: ModelSpec) -> None:
    with open_text(path) as stream:
        for result in results:
            write_line(stream, result, spec.box_type == "points")


def write_line(stream: TextIO, result: Result, points: bool = False) -> None:
    head: dict[str, Any] = {"id": result.id, "width": result.size[0], "height": result.size[1]}
    if result.time_s is not None:
        head["time_s"] = round(result.time_s, 4)
    stream.write(json.dumps(head).removesuffix("}") + ', "detections": ')
    write_json_array(stream, (rows(part, points) for part in result.parts))
    stream.write("}\n")
