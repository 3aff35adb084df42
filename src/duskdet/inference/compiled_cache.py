"""Compiled OpenVINO models, kept in the user's cache. Compiling is a quarter of a prediction from a cold start."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from duskdet.errors import InputError
from duskdet.io import files

_KEPT = 12
_DIGEST_BYTES = 32


def _path(key: object) -> Path:
    return user_cache_path("duskdet") / "compiled" / hashlib.sha256(ascii(key).encode()).hexdigest()[:32]


def load(core: Any, key: object, options: dict[str, Any]) -> Any | None:
    """`key` is any value whose `repr` holds all that decides the compiled model."""
    with suppress(OSError, RuntimeError):
        stored = _path(key).read_bytes()
        digest, model = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        # OpenVINO would run damaged weights without a word.
        if hashlib.sha256(model).digest() == digest:
            return core.import_model(model, "CPU", options)
    return None


def store(compiled: Any, key: object) -> None:
    """The cache only saves time, so one that is full or read-only is no reason to stop."""
    with suppress(OSError, RuntimeError, InputError):
        exported = compiled.export_model()
        model = exported if isinstance(exported, bytes) else exported.getvalue()
        files.write(_path(key), hashlib.sha256(model).digest() + model, durable=False)
        for old in sorted(_path(key).parent.iterdir(), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            old.unlink()
