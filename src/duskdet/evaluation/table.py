"""Models side by side over seeds, as Markdown, CSV and LaTeX."""

import csv
import io
import re
from collections.abc import Sequence
from statistics import mean, stdev
from typing import Any

from duskdet.evaluation.result import Evaluation
from duskdet.results.formats.csv import as_text
from duskdet.types.result import TypedResult

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
SCORES = {"map50": "mAP50", "map50_95": "mAP50:95", "precision": "Precision", "recall": "Recall", "f1": "F1"}


class Row(TypedResult):
    """One model. Each score is the mean over its runs, with their standard deviation if there are several."""

    model: str
    runs: int
    map50: float
    map50_95: float
    precision: float
    recall: float
    f1: float
    map50_std: float | None
    map50_95_std: float | None
    precision_std: float | None
    recall_std: float | None
    f1_std: float | None
    rule: str
    parameters: int
    gflops: float
    input_size: int
    latency_ms: float
    runtime: str


def row(model: str, runs: Sequence[Evaluation], **costs: Any) -> Row:
    figures: dict[str, Any] = {}
    for key in SCORES:
        values = [run[key] for run in runs]
        figures |= {key: mean(values), f"{key}_std": stdev(values) if len(values) > 1 else None}
    return Row(model=model, runs=len(runs), rule=runs[0]["rule"], **figures, **costs)


def cells(rows: Sequence[dict[str, Any]]) -> list[list[str]]:
    def score(row: dict[str, Any], key: str) -> str:
        return f"{100 * row[key]:.1f}" + ("" if row[f"{key}_std"] is None else f" ± {100 * row[f'{key}_std']:.1f}")

    head = ["Model", "Runs", *SCORES.values(), "AP rule", "Parameters", "GFLOPs at 512", "Latency (ms)"]
    body = [
        [
            row["model"],
            str(row["runs"]),
            *(score(row, key) for key in SCORES),
            row["rule"],
            f"{row['parameters']:,}",
            f"{row['gflops']:.2f}",
            f"{row['latency_ms']:.1f}",
        ]
        for row in rows
    ]
    return [head, *body]


def markdown(rows: Sequence[dict[str, Any]]) -> str:
    head, *body = [[re.sub(r"([|<>\\*_`\[\]])", r"\\\1", cell) for cell in line] for line in cells(rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in (head, ["---", *["---:"] * (len(head) - 1)], *body))


def latex(rows: Sequence[dict[str, Any]]) -> str:
    lines = [
        " & ".join(
            re.sub(r"[\\~^±&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), cell) for cell in line
        )
        for line in cells(rows)
    ]
    body = "".join(f"{line} \\\\\n" for line in lines[1:])
    start = f"\\begin{{tabular}}{{l{'r' * (len(SCORES) + 5)}}}"
    return f"{start}\n\\hline\n{lines[0]} \\\\\n\\hline\n{body}\\hline\n\\end{{tabular}}\n"


def as_csv(rows: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[0]))
    table.writeheader()
    table.writerows(row | {"model": as_text(row["model"])} for row in rows)
    return text.getvalue()
