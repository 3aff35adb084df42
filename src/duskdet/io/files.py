"""Finding, reading and writing files, within stated limits and without ever replacing one of the user's."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from duskdet.errors import InputError

MAX_TEXT_BYTES = 32 << 20
"""A label file of one image, a list or a YAML file."""
MAX_TABLE_BYTES = 512 << 20
"""A file that holds the labels of a whole data set."""
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm"})
OUTPUT_MARKER = ".duskdet"
"""Marks a folder that duskdet wrote, so that it is never mistaken for data."""


def natural(name: str) -> list[str | int]:
    """A sort key under which frame 9 comes before frame 10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name.casefold()))]


def walk(root: Path) -> list[Path]:
    """Every file below a folder, but for hidden ones, system litter and duskdet's own output."""
    found: list[Path] = []
    above: dict[str, frozenset[str]] = {}
    for folder, folders, names in os.walk(root, followlinks=True):
        real = os.path.realpath(folder)
        ancestors = above.get(str(Path(folder).parent), frozenset())
        if real in ancestors or (OUTPUT_MARKER in names and ancestors):
            folders.clear()
            continue
        above[str(Path(folder))] = ancestors | {real}
        folders[:] = sorted((name for name in folders if not name.startswith((".", "__MACOSX"))), key=natural)
        parent = Path(folder)
        found += [parent / name for name in sorted(names, key=natural) if not name.startswith(".")]
    return found


def select(source: Path) -> tuple[Path, list[Path]]:
    """The files that a file name, a folder or a pattern stands for, and the folder that they are relative to."""
    if source.is_dir():
        return source, walk(source)
    if source.is_file():
        return source.parent, [source]
    fixed = next((index for index, part in enumerate(source.parts) if re.search(r"[*?]", part)), None)
    if fixed is None:
        raise InputError(source, "no such file or folder")
    root, pattern = Path(*source.parts[:fixed]), str(Path(*source.parts[fixed:])).casefold()
    return root, [path for path in walk(root) if Path(str(path.relative_to(root)).casefold()).match(pattern)]


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(path, f"is {size >> 20} MB, past the limit of {limit >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise InputError(path, (error.strerror or "cannot be read").lower()) from None


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    try:
        text = read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(path, "is not UTF-8 text; save it as UTF-8")
    return text


def ensure_new(path: Path) -> None:
    """An empty folder counts as new."""
    if os.path.lexists(path) and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(path, "already exists, and nothing is overwritten; choose another name")


def numbered(path: Path) -> Path:
    """`path`, or the first of `path-2`, `path-3`, ... that does not exist."""
    number, free = 1, path
    while free.exists():
        number += 1
        free = path.with_name(f"{path.name}-{number}")
    return free


def output_folder(path: Path) -> Path:
    path.mkdir(parents=True, exist_ok=True)
    (path / OUTPUT_MARKER).touch()
    return path


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """A temporary name for a file or folder, which takes the name `path` only when it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}.tmp{path.suffix}")
    try:
        yield temporary
        if durable and temporary.is_file():
            with temporary.open("rb+") as written:
                os.fsync(written.fileno())
        temporary.replace(path)
    finally:
        if temporary.is_dir():
            shutil.rmtree(temporary)
        temporary.unlink(missing_ok=True)


def write(path: Path, content: str | bytes, durable: bool = True) -> None:
    with atomic(path, durable) as temporary:
        temporary.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
