"""Finding, reading and writing files, within stated limits and without ever replacing one of the user's."""

import errno
import os
import re
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from duskdet.errors import InputError
from duskdet.io import locks

MAX_TEXT_BYTES = 32 << 20
"""A label file of one image, a list or a YAML file."""
MAX_TABLE_BYTES = 512 << 20
"""A file that holds the labels of a whole data set."""
IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".pgm", ".ppm"})
OUTPUT_MARKER = ".duskdet"
"""Marks a folder that duskdet wrote, so that it is never mistaken for data."""
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_OWN_HIDDEN_FILE = re.compile(r"\.duskdet-[0-9a-f]{8}[.-]")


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
    if os.path.lexists(path) and not _is_empty_folder(path):
        raise InputError(path, "already exists, and nothing is overwritten; choose another name")


def _is_empty_folder(path: Path) -> bool:
    if not path.is_dir():
        return False
    return all(entry.name == OUTPUT_MARKER or _OWN_HIDDEN_FILE.match(entry.name) for entry in path.iterdir())


def _hidden_prefix(path: Path) -> str:
    """How the lock and the temporary files of an output begin. Its own name may be too long to add to."""
    return f".duskdet-{zlib.crc32(os.fsencode(path.resolve().name.casefold())):08x}"


@contextmanager
def claim(path: Path, new: bool = True) -> Iterator[Path]:
    """Reserve an output file or folder, without creating it. Whoever else asks for it meanwhile is refused.

    The claim ends with the block or with the process, however that ends. With `new`, the output must not exist yet.
    """
    real, prefix = path.resolve(), _hidden_prefix(path)
    # A mounted volume is often the only folder that can be written to.
    holder = real if real.is_dir() and not os.access(real.parent, os.W_OK) else real.parent
    lock = holder / f"{prefix}.lock"
    with ExitStack() as stack:
        with naming(path, stand_in=lock):
            if not stack.enter_context(locks.exclusive(lock)):
                raise InputError(path, "is being written by another duskdet command; choose another name")
        if new:
            ensure_new(path)
        for left_by_a_kill in [*real.parent.glob(f"{prefix}-*"), *real.glob(f"{prefix}-*")]:
            _remove(left_by_a_kill)
        yield path


@contextmanager
def claim_numbered(path: Path) -> Iterator[Path]:
    """Claim the first of `path`, `path-2`, `path-3`, ... that neither exists nor is claimed."""
    with ExitStack() as stack:
        for candidate in _numbered_names(path):
            if os.path.lexists(candidate):
                continue
            try:
                stack.enter_context(claim(candidate))
            except InputError:
                continue
            yield candidate
            return


def numbered(path: Path) -> Path:
    """Create and return the first of the folders `path`, `path-2`, `path-3`, ... that is free."""
    with claim_numbered(path) as free:
        free.mkdir()
    return free


def _numbered_names(path: Path) -> Iterator[Path]:
    yield path
    for number in count(2):
        yield path.with_name(f"{path.name}-{number}")


def output_folder(path: Path) -> Path:
    path.mkdir(parents=True, exist_ok=True)
    (path / OUTPUT_MARKER).touch()
    return path


@contextmanager
def naming(path: Path, stand_in: Path | None = None) -> Iterator[None]:
    """Make a failed write name `path`. The system names no file when the disk is full, or else the `stand_in`."""
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno in _NO_ROOM:
            raise OSError(error.errno, error.strerror, str(path)) from None
        if stand_in and isinstance(error.filename, str | Path) and Path(error.filename).is_relative_to(stand_in):
            raise OSError(error.errno, error.strerror, str(path / Path(error.filename).relative_to(stand_in))) from None
        raise


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """A temporary name for a file or folder, which takes the name `path` only when it is whole.

    A folder that exists is filled, not replaced: Windows cannot replace one, and no system can replace a mounted one.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    holder = path if path.is_dir() else path.parent
    temporary = holder / f"{_hidden_prefix(path)}-{uuid.uuid4().hex[:12]}{path.suffix}"
    with naming(path, stand_in=temporary):
        try:
            yield temporary
            if temporary.is_dir() and path.is_dir():
                move_contents(temporary, path)
                return
            if durable and temporary.is_file():
                sync(temporary)
            temporary.replace(path)
        finally:
            _remove(temporary)


def move_contents(source: Path, target: Path) -> None:
    for entry in list(source.iterdir()):
        if entry.is_dir() and (target / entry.name).is_dir():
            move_contents(entry, target / entry.name)
        else:
            entry.replace(target / entry.name)


def sync(path: Path) -> None:
    """Wait until a file is on the disk. Some file systems report only now that they are full."""
    with path.open("rb+") as written:
        os.fsync(written.fileno())


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def write(path: Path, content: str | bytes, durable: bool = True) -> None:
    with atomic(path, durable) as temporary:
        temporary.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
