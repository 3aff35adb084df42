"""The outcomes of a batch so far, on disk, so that the same command carries on after a kill."""

import hashlib
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Self

from duskdet.errors import InputError
from duskdet.types import PairFiles

_COMMIT_EVERY_S = 0.5


def stamp(path: Path) -> tuple[str, int, int]:
    stat = path.stat()
    return str(path.absolute()), stat.st_size, stat.st_mtime_ns


class Journal:
    """Outcomes are filed under all that decides them, so a changed file, model or setting is never taken as done."""

    def __init__(self, out: Path, job: object) -> None:
        self.path, self._job = self.path_for(out), job
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._store = sqlite3.connect(self.path, timeout=0.2)
        try:
            self._store.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE; COMMIT"
            )
            if not self._store.execute("SELECT 1 FROM sqlite_master").fetchone():
                self._store.execute("CREATE TABLE outcomes_1 (unit BLOB PRIMARY KEY, outcome BLOB, failed INTEGER)")
            self.done = {unit for (unit,) in self._store.execute("SELECT unit FROM outcomes_1 WHERE NOT failed")}
        except sqlite3.Error as error:
            self._store.close()
            cause = (
                "is in use by another duskdet predict"
                if "locked" in str(error)
                else f"cannot hold the progress ({error})"
            )
            raise InputError(self.path, cause) from None
        self._committed = time.monotonic()

    @staticmethod
    def path_for(out: Path) -> Path:
        return out.with_name(f"{out.name}.partial")

    def key(self, unit: PairFiles) -> bytes:
        identity = (
            self._job,
            unit.id,
            [stamp(path) for path in unit.paths],
            unit.window,
            [rig.tobytes() for rig in unit.rigs],
        )
        return hashlib.sha256(ascii(identity).encode()).digest()[:16]

    def add(self, key: bytes, outcome: bytes, failed: bool) -> None:
        try:
            self._store.execute("REPLACE INTO outcomes_1 VALUES (?, ?, ?)", (key, outcome, failed))
            if not failed:
                self.done.add(key)
            if time.monotonic() - self._committed > _COMMIT_EVERY_S:
                self._store.commit()
                self._committed = time.monotonic()
        except sqlite3.Error as error:
            raise InputError(self.path, str(error)) from None

    def get(self, key: bytes) -> bytes:
        return self._store.execute("SELECT outcome FROM outcomes_1 WHERE unit = ?", (key,)).fetchone()[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """The journal outlives only a run that was cut short."""
        with closing(self._store), suppress(sqlite3.Error):
            if error:
                self._store.commit()
        if not error:
            self.path.unlink()
