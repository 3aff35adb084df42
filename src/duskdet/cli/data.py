"""Commands that read a data set."""

from pathlib import Path

import duskdet
from duskdet.cli.app import app, show
from duskdet.errors import InputError
from duskdet.settings import ProtocolName


@app.command
def check(
    data: Path,
    *,
    json: bool = False,
    report: Path | None = None,
    protocol: ProtocolName | None = None,
    rig: str | None = None,
) -> int:
    """Say what a data set holds and what is wrong with it.

    Args:
        data: A folder, or a YAML file that describes one.
        json: Print everything as JSON.
        report: Also write an HTML report.
        protocol: Use a paper's classes and split.
        rig: A rig file, or a word such as 'aligned' or 'mirrored' to skip registration.
    """
    try:
        result = duskdet.check(data, report=report, protocol=protocol, rig=rig)
    except InputError as error:
        if json:
            problem: dict[str, object] = {
                "severity": "error",
                "file": error.source,
                "message": error.cause,
                "line": error.line,
            }
            problem |= {"count": 1, "others": []}
            show({"pairs": 0, "objects": {}, "problems": [problem]}, json)
        raise
    show(result, json)
    return int(result.errors > 0)
