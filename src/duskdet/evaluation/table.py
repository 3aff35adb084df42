"""Models side by side over seeds, as Markdown, CSV and LaTeX."""

import csv
import io
import re
from statistics import mean, stdev
from typing import Any

from duskdet.results.writers import as_text

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
SCORES = {"map50": "mAP50", "map50_95": "mAP50:95", "precision": "Precision", "recall": "Recall", "f1": "F1"}


def row(model: str, runs: list[dict[str, Any]]) -> dict[str, Any]:
    """Mean and sample standard deviation over a model's runs. The deviation of one run is None."""
    scores = {key: [run[key] for run in runs] for key in SCORES}
    return {
        "model": model,
        "runs": len(runs),
        **{key: mean(values) for key, values in scores.items()},
        **{f"{key}_std": stdev(values) if len(values) > 1 else None for key, values in scores.items()},
        "rule": runs[0]["rule"],
    }


def cells(rows: list[dict[str, Any]]) -> list[list[str]]:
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


def markdown(rows: list[dict[str, Any]]) -> str:
    head, *body = [[re.sub(r"([|<>\\*_`\[\]])", r"\\\1", cell) for cell in line] for line in cells(rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in (head, ["---", *["---:"] * (len(head) - 1)], *body))


def latex(rows: list[dict[str, Any]]) -> str:
    lines = [
        " & ".join(
            re.sub(r"[\\~^±&%$#_{}]", lambda found: _LATEX.get(found[0], f"\\{found[0]}"), cell) for cell in line
        )
        for line in cells(rows)
    ]
    body = "".join(f"{line} \\\\\n" for line in lines[1:])
    start = f"\\begin{{tabular}}{{l{'r' * (len(SCORES) + 5)}}}"
    return f"{start}\n\\hline\n{lines[0]} \\\\\n\\hline\n{body}\\hline\n\\end{{tabular}}\n"


def as_csv(rows: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[0]))
    table.writeheader()
    table.writerows(row | {"model": as_text(row["model"])} for row in rows)
    return text.getvalue()
