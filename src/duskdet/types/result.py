"""What the verbs return: typed, checked when made, and equal to the `--json` output."""

from functools import cache
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar, NotRequired, dataclass_transform, get_origin, get_type_hints

from pydantic import ConfigDict, TypeAdapter, with_config
from pydantic_core import CoreSchema, core_schema
from typing_extensions import TypedDict

ABSENT: Any = object()
"""The default of a field that some results do not have at all."""


@dataclass_transform(kw_only_default=True)
class TypedResult(dict[str, Any]):
    """A dictionary whose keys are declared as annotations, like the fields of a dataclass.

    An unknown key, a missing one or a value of the wrong type is an error. Keys can be read as attributes too.
    """

    _optional: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls) -> None:
        optional = {name for name, value in vars(cls).items() if value is ABSENT}
        for name in optional:
            delattr(cls, name)
        cls._optional |= optional

    def __init__(self, **values: Any) -> None:
        super().__init__(_validator(type(self)).validate_python(values))

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        """Lets one result be a field of another."""
        return core_schema.is_instance_schema(cls)

    if not TYPE_CHECKING:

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
        lines = []
        for name, *cells in rows:
            aligned = [cell.rjust(width) for cell, width in zip(cells, widths[1:], strict=True)]
            lines.append("  ".join([name.ljust(widths[0]), *aligned]))
        return "\n".join([*lines, *self.sentences()])

    def _repr_html_(self) -> str:
        rows = []
        for index, row in enumerate(self.table()):
            tag = "td" if index else "th"
            rows.append("<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>")
        paragraphs = "".join(f"<p>{escape(line)}</p>" for line in self.sentences())
        return f"<table>{''.join(rows)}</table>{paragraphs}"


@cache
def _validator(kind: type[TypedResult]) -> TypeAdapter[dict[str, Any]]:
    fields = {
        name: NotRequired[hint] if name in kind._optional else hint
        for name, hint in get_type_hints(kind, include_extras=True).items()
        if get_origin(hint) is not ClassVar
    }
    schema = TypedDict(kind.__name__, fields)  # type: ignore[misc]
    strict: Any = with_config(ConfigDict(extra="forbid"))(schema)
    return TypeAdapter(strict)
