"""The command that turns a drone's photos into finds on a map."""

from pathlib import Path
from typing import Literal

import duskdet
from duskdet.cli.app import app, show
from duskdet.settings import Precision, Runtime


@app.command
def survey(
    folder: Path,
    *,
    out: Path,
    model: str = "aerial",
    elevation: Path | None = None,
    min_score: float | None = None,
    field_of_view: float | None = None,
    rig: str | None = None,
    palette: str | None = None,
    polarity: Literal["white-hot", "black-hot"] | None = None,
    runtime: Runtime = "auto",
    precision: Precision = "auto",
    json: bool = False,
) -> int:
    """Find the objects in a drone's photos, and put each on the map once. After a kill, the same command carries on.

    Args:
        folder: A memory card, or any folder of photos from one or more flights.
        out: A new folder for index.html and the finds as GeoJSON, KMZ, GPX and CSV.
        model: 'aerial' for people and vehicles, 'hot-spots' for anything warm, or any other model.
        elevation: A GeoTIFF of the ground's heights.
        min_score: By default the threshold stored with the model.
        field_of_view: In degrees along the diagonal, for photos whose tags do not give their lens.
        rig: A rig file, or 'aligned' to skip registration.
        palette: Of false-colour thermal photos without raw counts, if it is not recognised.
        polarity: Of thermal photos without raw counts; by default inferred.
        runtime: By default the fastest that is installed.
        precision: By default the fastest that was checked.
        json: Print the summary as JSON.
    """
    result = duskdet.survey(
        folder,
        out=out,
        model=duskdet.load(model, runtime, precision),
        elevation=elevation,
        min_score=min_score,
        field_of_view=field_of_view,
        rig=rig,
        palette=palette,
        polarity=polarity,
    )
    show(result, json)
    return int(bool(result.errors))
