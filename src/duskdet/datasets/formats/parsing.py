"""Lines, JSON and XML, within the stated limits. Shared by the readers."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from duskdet.errors import InputError
from duskdet.io import files
from duskdet.io.tables import COMMENT

MAX_XML_DEPTH = 32
_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]*encoding\s*=\s*[\"']([\w.-]+)")
_FIRST_TAG = re.compile(r"<(?:\w+:)?(\w+)")


def split_lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """The number and the fields of each line that is neither blank nor a comment."""
    for number, line in enumerate(text.splitlines(), 1):
        if fields := (COMMENT.sub("", line) if "#" in line else line).split():
            yield number, fields


def read_lines(path: Path, limit: int = files.MAX_TEXT_BYTES) -> Iterator[tuple[int, list[str]]]:
    return split_lines(files.read_text(path, limit))


def first_fields(text: str) -> list[str]:
    return next((fields for _, fields in split_lines(text)), [])


def is_number(field: str) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def is_true(value: object) -> bool:
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def text_of(value: object) -> str:
    """JSON's null is no text."""
    return "" if value is None else str(value)


def parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(path, f"is not valid JSON: {error.msg}", first_line + error.lineno - 1) from None
    except (RecursionError, ValueError):
        raise InputError(path, "is JSON that nests too deeply or holds too long a number") from None


def read_json(path: Path) -> Any:
    return parse_json(files.read_text(path, files.MAX_TABLE_BYTES), path)


@contextmanager
def expecting(kind: str, path: Path) -> Iterator[None]:
    """Turns the failures of walking a document that lacks the expected structure into an error that names the file."""
    try:
        yield
    except KeyError as error:
        raise InputError(path, f"is not a whole {kind} file: an entry lacks {error}") from None
    except (TypeError, AttributeError, IndexError, ValueError, OverflowError):
        raise InputError(path, f"is not a valid {kind} file: an entry is of the wrong type or length") from None


def root_tag(text: str) -> str:
    found = _FIRST_TAG.search(re.sub(r"<!--.*?(?:-->|$)", "", text, flags=re.DOTALL))
    return found[1].lower() if found else ""


def read_xml(path: Path, limit: int = files.MAX_TEXT_BYTES) -> Element:
    """In the encoding that the file declares. Tags are in lower case, without their namespace."""
    data = files.read_bytes(path, limit).lstrip()
    declared = _DECLARED_ENCODING.match(data)
    try:
        # The parser itself knows no encoding with several bytes per character, other than Unicode's.
        root: Element = ElementTree.fromstring(data.decode(declared[1].decode()) if declared else data)
    except DefusedXmlException:
        raise InputError(path, "declares XML entities, which are refused") from None
    except (ParseError, LookupError, ValueError) as error:
        raise InputError(path, f"is not well-formed XML ({error})") from None
    level = [root]
    for _ in range(MAX_XML_DEPTH):
        for element in level:
            element.tag = element.tag.rpartition("}")[2].lower()
        level = [child for element in level for child in element]
        if not level:
            return root
    raise InputError(path, f"nests elements past the limit of {MAX_XML_DEPTH} levels")
