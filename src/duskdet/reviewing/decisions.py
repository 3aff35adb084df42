"""Decisions, and the file that keeps them: one line each, on disk before the page hears that it was taken."""

import json
import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints, TypeAdapter, ValidationError

from duskdet.errors import InputError, explain
from duskdet.io import files
from duskdet.reviewing.items import Box, Origin
from duskdet.spec import Frozen, Versioned

LOG_FILE = Path("review", "decisions.jsonl")
ClassName = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Header(Versioned):
    """The first line."""

    data: str | None = None
    """The data set under review, as an absolute path. None in a survey's folder."""
    rig: str | None = None
    """The alignment that the data is read with, if one was stated."""


class Before(Frozen):
    """The item as the reviewer saw it. That identifies it, even if other items come and go between sessions."""

    origin: Origin
    class_name: str
    box: Box


class Verdict(Frozen):
    action: Literal["accept", "reject"]
    photo: str
    class_name: ClassName
    box: Box
    before: Before | None = None
    """None for a box that was drawn."""


class Complete(Frozen):
    """The reviewer searched the whole photo, and it holds no further object."""

    action: Literal["complete"] = "complete"
    photo: str


class Undo(Frozen):
    """Takes back the last decision that still stands."""

    action: Literal["undo"] = "undo"


Decision = Verdict | Complete
Entry = Annotated[Verdict | Complete | Undo, Field(discriminator="action")]


def read_header(folder: Path) -> Header | None:
    """None if nobody has begun a review in this folder."""
    path = folder / LOG_FILE
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return Header.parse(file.readline(files.MAX_TEXT_BYTES), path)


class DecisionLog:
    """Lines are only ever added, so no failure can damage an earlier decision."""

    def __init__(self, folder: Path, header: Header) -> None:
        self.path = folder / LOG_FILE
        stored = read_header(folder)
        if stored != header:
            # If the data has moved, its decisions come along.
            entries = files.read_text(self.path, files.MAX_TABLE_BYTES).partition("\n")[2] if stored else ""
            files.write(self.path, f"{json.dumps(header.model_dump())}\n{entries}")

    @property
    def is_empty(self) -> bool:
        with self.path.open("rb") as file:
            file.readline()
            return not file.read(1)

    def read(self) -> list[Decision]:
        """The decisions that were not undone."""
        entries: TypeAdapter[Entry] = TypeAdapter(Entry)
        text = files.read_text(self.path, files.MAX_TABLE_BYTES)
        _, *lines = text.split("\n")
        if lines and lines[-1] and not _is_json(lines[-1]):
            # A power cut tore the last line. The page never showed that decision as taken.
            files.write(self.path, text.removesuffix(lines.pop()))
        decisions: list[Decision] = []
        for number, line in enumerate(lines, 2):
            if not line.strip():
                continue
            try:
                entry = entries.validate_python(json.loads(line))
            except ValidationError as error:
                raise InputError(self.path, explain(error), number) from None
            except (ValueError, RecursionError):
                raise InputError(self.path, "is not a decision; remove or repair this line", number) from None
            if not isinstance(entry, Undo):
                decisions.append(entry)
            elif decisions:
                decisions.pop()
        return decisions

    def append(self, entry: Decision | Undo) -> None:
        line = json.dumps(entry.model_dump()).encode() + b"\n"
        with files.naming(self.path), self.path.open("rb+", buffering=0) as file:
            end = file.seek(-1, os.SEEK_END) + 1
            if file.read(1) != b"\n":
                line = b"\n" + line
            try:
                written = 0
                while written < len(line):
                    written += file.write(line[written:])
                os.fsync(file.fileno())
            except OSError:
                file.truncate(end)
                raise


def _is_json(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
