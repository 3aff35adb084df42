"""The report on one data set."""

from collections.abc import Mapping, Sequence
from typing import Any

from duskdet.datasets.dataset import Dataset
from duskdet.web import gallery
from duskdet.web.pages.origin import origin
from duskdet.web.pages.shared_charts import size_charts
from duskdet.web.rendering import render

_MAX_FILES_NAMED = 5000


def check_page(
    dataset: Dataset, result: Mapping[str, Any], sentences: list[str], rows: list[list[str]], command: str
) -> str:
    return render(
        "check.html",
        title=f"The data in {dataset.root.resolve().name}",
        sentences=sentences,
        metrics=dict(result, problems=_shortened(result["problems"])),
        problem_count=len(result["problems"]),
        rows=rows,
        charts=size_charts(dataset.records, dataset),
        viewer=gallery.of_labels(dataset),
        origin=origin(command, result["fingerprint"], {"labels from": result["labels_from"]}),
    )


def _shortened(problems: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Every cause names its first file. The further files share what room is left."""
    shown = problems[:_MAX_FILES_NAMED]
    room = _MAX_FILES_NAMED - len(shown)
    shortened = []
    for problem in shown:
        others = problem["others"][:room]
        room -= len(others)
        shortened.append({**problem, "others": others})
    return shortened
