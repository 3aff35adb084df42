"""The end of every report: the command, data, hardware and versions that produced it."""

import platform
import shlex
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from duskdet.machine import cores, cpu_info

_PACKAGES = ("duskdet", "numpy", "opencv-python-headless", "onnxruntime", "openvino", "torch")


def command(verb: str, data: str | Path, **options: Any) -> str:
    """The command line that equals a call with these options."""
    words = ["duskdet", verb, str(data)]
    for name, value in options.items():
        if value is None or value is False:
            continue
        words.append(f"--{name.replace('_', '-')}")
        if isinstance(value, list):
            words += map(str, value)
        elif value is not True:
            words.append(str(value))
    return shlex.join(words)


def origin(command: str, data_fingerprint: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    details = {
        "data fingerprint": data_fingerprint,
        "hardware": f"{_processor()}, {cores()} cores, {platform.system()}",
        "versions": ", ".join(_versions()),
        **{key.replace("_", " "): value for key, value in settings.items() if value is not None},
    }
    return {"command": command, "details": details}


def _versions() -> list[str]:
    versions = [f"Python {platform.python_version()}"]
    for name in _PACKAGES:
        installed = next(iter(metadata.distributions(name=name)), None)
        if installed:
            versions.append(f"{name} {installed.version}")
    return versions


def _processor() -> str:
    return cpu_info("model name") or platform.processor() or platform.machine()
