"""A survey's index.html: the map and the list of finds, in one file that needs no network."""

from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files as package_files
from pathlib import Path

from duskdet.io import files
from duskdet.surveying.coverage import Coverage
from duskdet.surveying.crops import Crops
from duskdet.surveying.field_files import Row, coverage_features
from duskdet.surveying.state import Survey
from duskdet.web.rendering import data_uri, render

_EMBEDDED_FINDS = 1500
"""The pictures of further finds are read from the survey's folder, so that a phone can still open the page."""


def write_page(folder: Path, survey: Survey, rows: Sequence[Row], crops: Crops, coverage: Coverage) -> None:
    def source(name: str, embedded: bool = True) -> str:
        path = folder / name
        if not (embedded and path.is_file()):
            return name
        return data_uri(path.read_bytes(), "webp" if path.suffix == ".webp" else "jpeg")

    finds = [
        row | {"crops": {camera: source(name, rank < _EMBEDDED_FINDS) for camera, name in crops[row["id"]].items()}}
        for rank, row in enumerate(rows)
    ]
    problems = defaultdict(list)
    for photo in survey.photos:
        if photo.problem:
            problems["No position" if photo.searched else "Not searched", photo.problem].append(photo.name)
    for name, cause in survey.unreadable.items():
        problems["Not searched", cause].append(name)
    placements = [photo.placement for photo in survey.photos if photo.placement and photo.searched]
    leaflet = package_files("duskdet.web") / "templates" / "leaflet"
    page = render(
        "survey.html",
        title=Path(survey.card).name or survey.card,
        survey=survey,
        searched=sum(photo.searched for photo in survey.photos),
        placed=len(placements),
        corrected=sum(placement.corrected for placement in placements),
        coverage=coverage,
        problems=problems,
        leaflet={name: (leaflet / name).read_text("utf-8") for name in ("leaflet.js", "leaflet.css", "LICENSE")},
        data={
            "finds": finds,
            "coverage": coverage_features(coverage),
            "backdrops": [each.model_dump() | {"file": source(each.file)} for each in survey.backdrops],
        },
    )
    files.write(folder / "index.html", page)
