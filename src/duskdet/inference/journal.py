"""The outcomes of a batch so far, on disk, so that the same command carries on after a kill."""

import hashlib
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

import numpy as np

from duskdet.errors import InputError
from duskdet.types import PairFiles

_COMMIT_EVERY_S = 0.5


def stamp(path: Path) -> tuple[str, int, int]:
    """Changes when the file does. A file that has gone has a stamp too, and is named when it is read."""
    try:
        stat = path.stat()
    except OSError:
        return str(path.absolute()), -1, -1
    return str(path.absolute()), stat.st_size, stat.st_mtime_ns


def _identity(value: object) -> object:
    """A form of `value` whose `repr` changes whenever the value, or a file that it names, does."""
    if isinstance(value, Path):
        return stamp(value)
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, tuple | list):
        return [_identity(part) for part in value]
    return value


class Journal:
    """Outcomes are filed under all that decides them, so a changed file, model or setting is never taken as done.

    The journal is the file `OUT.partial`. `job` is any value whose `repr` holds the model and the settings. Leaving
    the `with` block removes the journal, unless an exception leaves it.
    """

    def __init__(self, out: Path, job: object) -> None:
        self.path, self._job = self.path_for(out), ascii(job)
        self.path.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._store = sqlite3.connect(self.path, timeout=0.2)
        except sqlite3.Error as error:
            raise self._failure(error) from None
        try:
            self._store.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE; COMMIT"
            )
            if not self._store.execute("SELECT 1 FROM sqlite_master").fetchone():
                self._store.execute("CREATE TABLE outcomes_1 (unit BLOB PRIMARY KEY, outcome BLOB, failed INTEGER)")
            self.done = {unit for (unit,) in self._store.execute("SELECT unit FROM outcomes_1 WHERE NOT failed")}
        except sqlite3.Error as error:
            self._store.close()
            raise self._failure(error) from None
        self._committed = time.monotonic()

    @staticmethod
    def path_for(out: Path) -> Path:
        named = out if out.name not in ("", "..") else out.resolve()
        return named.with_name(f"{named.name}.partial")

    def key(self, unit: PairFiles, *more: object) -> bytes:
        """`more` is whatever else decides this unit's outcome."""
        identity = self._job, _identity([*vars(unit).values(), *more])
        return hashlib.sha256(ascii(identity).encode()).digest()[:16]

    def add(self, key: bytes, outcome: bytes, failed: bool = False) -> None:
        """A failed unit can be read back with `get`, but is not `done`: the next run tries it again."""
        try:
            self._store.execute("REPLACE INTO outcomes_1 VALUES (?, ?, ?)", (key, outcome, failed))
        except sqlite3.Error as error:
            raise self._failure(error) from None
        if not failed:
            self.done.add(key)
        if time.monotonic() - self._committed > _COMMIT_EVERY_S:
            self.commit()

    def commit(self) -> None:
        """Put all that was added on the disk. Call it before writing the output, which may fill the disk."""
        try:
            self._store.commit()
        except sqlite3.Error as error:
            raise self._failure(error) from None
        self._committed = time.monotonic()

    def get(self, key: bytes) -> bytes:
        try:
            return self._store.execute("SELECT outcome FROM outcomes_1 WHERE unit = ?", (key,)).fetchone()[0]
        except sqlite3.Error as error:
            raise self._failure(error) from None

    def _failure(self, error: sqlite3.Error) -> InputError:
        kind = getattr(error, "sqlite_errorname", "")
        if kind.startswith("SQLITE_BUSY"):
            return InputError(self.path, "is in use by another duskdet command")
        if kind.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return InputError(
                self.path, f"cannot be written ({error}); once there is room, the same command carries on"
            )
        return InputError(self.path, f"cannot hold the progress ({error})")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        with closing(self._store), suppress(sqlite3.Error):
            if error:
                self._store.commit()
        if not error:
            self.path.unlink()
