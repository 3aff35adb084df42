"""Reading CSV as spreadsheets save it: any usual delimiter, decimal commas, and title rows above the header."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duskdet.errors import InputError
from duskdet.io import files
from duskdet.types import Array

COMMENT = re.compile(r"(?:^|\s)#(?!N/A|[A-Z/0]+[!?]).*")
"""A spreadsheet's #REF! or #N/A is no comment, but a lost number."""
_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 20
_MAX_NUMBER = 1e12
_UNIT_OR_PUNCTUATION = re.compile(r"\(.*\)|\[.*\]|[\W_]+px$|[\W_]")
_COMMA_BEFORE_THREE_DIGITS = re.compile(r"[1-9]\d{0,2},\d{3}")


def column_key(heading: str) -> str:
    """What all spellings of a heading share: `Class_Name` gives `classname`, and `x (px)` gives `x`."""
    return _UNIT_OR_PUNCTUATION.sub("", heading.lower())


def numbers(fields: Sequence[object], path: Path, line: int | None = None) -> list[float]:
    try:
        values: list[float] = list(map(float, fields))  # type: ignore[arg-type]
        # One infinity or NaN makes the comparison false.
        if sum(map(abs, values)) < _MAX_NUMBER:
            return values
    except (TypeError, ValueError, OverflowError):
        pass
    shown = " ".join(map(str, fields))[:80]
    raise InputError(path, f"expected finite numbers, with a point for decimals, but found '{shown}'", line)


@dataclass(frozen=True)
class Header:
    line: int
    """The rows of values follow this line. It is 0 if they begin the file."""
    delimiter: str
    columns: tuple[str, ...]
    """The `column_key` of each heading."""


def find_header(text: str, accepts: Callable[[Sequence[str]], bool]) -> Header | None:
    """The first of the leading rows whose column keys `accepts` takes."""
    for line, row in zip(range(1, _MAX_TITLE_ROWS + 1), io.StringIO(text, newline=None), strict=False):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([row[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])
            columns = tuple(map(column_key, cells))
            if accepts(columns):
                return Header(line, delimiter, columns)
    return None


@dataclass(frozen=True)
class Table:
    path: Path
    text: str
    header: Header

    def rows(self, wanted: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
        """The line number and the `wanted` cells of each row that is neither blank nor a comment."""
        columns = self.header.columns
        for column in wanted:
            if columns.count(column) > 1:
                raise InputError(self.path, f"has two columns named {column}", self.header.line)
        positions = {column: columns.index(column) for column in wanted}
        stream = io.StringIO(self.text, newline=None)
        reader = csv.reader(stream, delimiter=self.header.delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                line = reader.line_num
                if line <= self.header.line or not "".join(cells).strip() or COMMENT.match(cells[0]):
                    continue
                if "".join(cells[len(columns) :]).strip():
                    raise InputError(self.path, "has more cells than the header; are decimal commas unquoted?", line)
                cells += [""] * (len(columns) - len(cells))
                yield line, {column: cells[position].strip() for column, position in positions.items()}
        except csv.Error as error:
            raise InputError(self.path, f"is not valid CSV ({error})") from None

    def numbers(self, cells: Sequence[str], line: int) -> list[float]:
        """With a point or a comma for decimals."""
        if self.header.delimiter == "," and any(map(_COMMA_BEFORE_THREE_DIGITS.fullmatch, cells)):
            cause = "a comma before three digits may mark decimals or thousands; use a point or none"
            raise InputError(self.path, cause, line)
        return numbers([cell.replace(",", ".") for cell in cells], self.path, line)


def read_numbers(path: Path, headings: Sequence[str]) -> Array:
    """(rows, len(headings)) from the columns with these headings, in this order. Other columns are passed over."""
    text = files.read_text(path)
    wanted = [column_key(heading) for heading in headings]
    header = find_header(text, lambda columns: set(wanted) <= set(columns))
    if header is None:
        raise InputError(path, f"must be CSV with a header row that names the columns {', '.join(headings)}")
    table = Table(path, text, header)
    values = [table.numbers(list(cells.values()), line) for line, cells in table.rows(wanted)]
    return np.array(values, np.float64).reshape(-1, len(wanted))
