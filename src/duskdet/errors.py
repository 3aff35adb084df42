"""The errors that users see. Each message is one line that names the file and the cause."""

from collections.abc import Sequence
from importlib.util import find_spec
from os import PathLike

from pydantic import ValidationError


class DuskdetError(Exception):
    """Anything that the user can put right."""


class InputError(DuskdetError):
    """A file, folder or array cannot be used."""

    def __init__(self, source: str | PathLike[str], cause: str, line: int | None = None) -> None:
        super().__init__(source, cause, line)
        self.source, self.cause, self.line = str(source), cause, line

    def __str__(self) -> str:
        return f"{self.source}{f':{self.line}' if self.line else ''}: {self.cause}"


class UsageError(DuskdetError):
    """The arguments are wrong or contradict each other."""


class UnsureError(DuskdetError):
    """Registration found no alignment that it can vouch for."""


def first_of(errors: Sequence[str]) -> DuskdetError:
    """For a job in which every file failed."""
    return DuskdetError(errors[0] + (f" (and {len(errors) - 1} more files fail)" if len(errors) > 1 else ""))


def first_line(error: Exception) -> str:
    """What another library's error says, cut to fit into one of ours."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def require(module: str, extra: str, purpose: str) -> None:
    """Stop with the install command if an optional dependency is missing."""
    if find_spec(module) is None:
        raise DuskdetError(f"{purpose} needs the '{extra}' extra: in duskdet's source folder, pip install '.[{extra}]'")


def explain(error: ValidationError) -> str:
    """Pydantic's findings as one line."""
    findings = []
    for item in error.errors():
        key = ".".join(map(str, item["loc"]))
        cause = "unknown key" if item["type"] == "extra_forbidden" else item["msg"].removeprefix("Value error, ")
        findings.append(f"{key}: {cause}" if key else cause)
    return "; ".join(findings)
