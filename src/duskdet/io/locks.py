"""Lock files that the operating system releases when their process ends, even by a kill."""

import errno
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_held: set[Path] = set()
"""A POSIX lock keeps out other processes only, so those of this process are listed here."""
_guard = threading.Lock()


@contextmanager
def exclusive(path: Path) -> Iterator[bool]:
    """Whether the lock could be had, without waiting. The file, and any folder made for it alone, is removed after."""
    new_folders = [folder for folder in path.parents if not folder.exists()]
    with _guard:
        descriptor = None if path in _held else _acquire(path)
        if descriptor is not None:
            _held.add(path)
    if descriptor is None:
        yield False
        return
    try:
        yield True
    finally:
        with _guard:
            _held.remove(path)
            _release(path, descriptor)
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()


def _acquire(path: Path) -> int | None:
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        if not _try_lock(descriptor):
            os.close(descriptor)
            return None
        # The last holder may have removed the file between our opening and our locking it.
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            # Unlike `flock`, this is not inherited by forked workers, which may outlive a killed parent.
            os.lockf(descriptor, os.F_TLOCK, 0)
    except OSError as error:
        # Any other error means a file system without locks, which must still take outputs.
        return error.errno not in (errno.EACCES, errno.EAGAIN)
    return True


def _release(path: Path, descriptor: int) -> None:
    if sys.platform == "win32":
        # Windows removes no open file. So if this fails, the next holder has it and will remove it.
        os.close(descriptor)
        with suppress(OSError):
            path.unlink()
    else:
        with suppress(OSError):
            path.unlink()
        os.close(descriptor)
