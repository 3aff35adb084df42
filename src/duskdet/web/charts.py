"""Charts as SVG, drawn without pyplot so that a user's own figures and backend are left alone."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, ScalarFormatter

from duskdet.types import Array
from duskdet.web.rendering import data_uri

MAX_SERIES = 10
# Text stays text: the browser draws any script, and a name with a dollar sign is no formula.
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}


@dataclass
class Chart:
    title: str
    caption: str
    image: str = ""


@contextmanager
def _drawing(chart: Chart, x_label: str, y_label: str) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((4.6, 3.2))
        axes = figure.add_axes((0.14, 0.16, 0.82, 0.8), xlabel=x_label, ylabel=y_label)
        yield axes
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", transparent=True, metadata={"Date": None, "Creator": None})
    chart.image = data_uri(svg.getvalue(), "svg+xml")


def _short(name: str) -> str:
    name = "".join(letter for letter in name if letter.isprintable())
    return name if len(name) <= 24 else f"{name[:23]}…"


def lines(
    chart: Chart,
    x_label: str,
    y_label: str,
    series: Mapping[str, tuple[Sequence[float] | Array, Sequence[float] | Array]],
    mark_x: float | None = None,
    percent: bool = True,
) -> Chart:
    shown = dict(list(series.items())[:MAX_SERIES])
    factor = 100 if percent else 1
    with _drawing(chart, x_label, y_label) as axes:
        handles = []
        for x, y in shown.values():
            marker = "o" if len(x) < 20 else None
            handles += axes.plot(x, factor * np.array(y, float), marker=marker, markersize=4)
        axes.set_ylim(0, 102 if percent else None)
        if mark_x is not None:
            axes.axvline(mark_x, color="0.4", linestyle=":")
        if len(shown) > 1:
            axes.legend(handles, map(_short, shown), fontsize=9, ncols=2 if len(shown) > 3 else 1)
    return chart


def sizes(chart: Chart, by_class: Mapping[str, Array]) -> Chart:
    shown = dict(list(by_class.items())[:MAX_SERIES])
    everything = np.concatenate(list(shown.values()))
    edges = np.geomspace(max(everything.min(), 0.5) / 1.2, max(everything.max(), 1) * 1.2, 25)
    with _drawing(chart, "object size (px)", "objects") as axes:
        handles = [axes.stairs(np.histogram(values, edges)[0], edges, linewidth=1.6) for values in shown.values()]
        axes.set_xscale("log", base=2)
        if edges[-1] < 16 * edges[0]:
            axes.xaxis.set_major_locator(LogLocator(2, (1, 1.5)))
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.legend(handles, map(_short, shown), fontsize=9)
    return chart
