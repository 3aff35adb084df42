"""Putting a data set's problems in order: errors first, and one message for each cause."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from duskdet.errors import InputError
from duskdet.types import Problem

_PARTICULARS = re.compile(r"'[^']*'|\S*[/\\].*?\.\w{2,7}\b|\S+\.\w{3,7}\b|-?\d+(?:\.\d+)?|(?<=label)s")
"""Quoted text, paths, file names and numbers: what differs between messages with one cause."""
_FILES_NAMED = 5


def as_problem(error: InputError) -> Problem:
    return Problem("error", error.source, error.cause, error.line)


def errors_first(problems: Iterable[Problem]) -> list[Problem]:
    return sorted(dict.fromkeys(problems), key=lambda problem: problem.severity != "error")


def by_cause(problems: Iterable[Problem]) -> list[list[Problem]]:
    groups = defaultdict(list)
    for problem in errors_first(problems):
        groups[problem.severity, _PARTICULARS.sub("", problem.message)].append(problem)
    return list(groups.values())


def summarised(group: Sequence[Problem]) -> Problem:
    """The first problem of a cause, with a count of the others and the names of their first files."""
    first, *others = group
    if not others:
        return first
    other_files = list(dict.fromkeys(problem.file for problem in others if problem.file != first.file))
    shown = [Path(file).name for file in other_files[:_FILES_NAMED]]
    if len(other_files) > _FILES_NAMED:
        shown.append("...")
    also = f", also in {', '.join(shown)}" if shown else ""
    return replace(first, message=f"{first.message} ({len(group)} such cases{also})")
