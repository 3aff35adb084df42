"""The `review` command."""

from pathlib import Path

import duskdet
from duskdet.cli.app import app, show


@app.command
def review(
    data: Path,
    *,
    out: Path | None = None,
    model: str | None = None,
    rig: str | None = None,
    port: int = 0,
    json: bool = False,
) -> None:
    """Accept, reject and correct a survey's finds or a data set's labels, in a page on this computer.

    Args:
        data: A survey's folder, a data set, or the folder of an earlier review.
        out: The folder for a data set's corrections. By default DATA-reviewed, beside the data.
        model: Also offer what this model finds and the labels lack.
        rig: A rig file, or 'aligned' to skip registration.
        port: The page's port. By default any that is free.
        json: Print the counts as JSON at the end.
    """
    show(duskdet.review(data, out=out, model=model, rig=rig, port=port), json)
