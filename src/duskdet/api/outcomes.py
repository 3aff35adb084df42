"""What the verbs return: dictionaries equal to the `--json` output, which also print and display well."""

from html import escape
from typing import Any


class Figures(dict[str, Any]):
    """Top-level keys can be read as attributes too."""

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(name)

    def sentences(self) -> list[str]:
        return []

    def table(self) -> list[list[str]]:
        """The first row is the header."""
        return []

    def __str__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if index else cell.ljust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            for row in rows
        ]
        return "\n".join([*lines, *self.sentences()])

    def _repr_html_(self) -> str:
        rows = (
            "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row)
            for index, row in enumerate(self.table())
            for tag in ["td" if index else "th"]
        )
        return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>" + "".join(
            f"<p>{escape(line)}</p>" for line in self.sentences()
        )
