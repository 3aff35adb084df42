"""Training settings from a YAML file and from options, which win."""

import os
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from duskdet.datasets.description import load_yaml
from duskdet.errors import InputError, UsageError, explain
from duskdet.model_files import locate
from duskdet.models.families import preset_names
from duskdet.settings import TrainSettings


def read_settings(file: str | Path | None, options: dict[str, Any]) -> TrainSettings:
    options = {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in options.items()}
    stored = load_yaml(Path(file)) if file else {}
    if options.get("minutes") or options.get("epochs"):
        stored = {key: value for key, value in stored.items() if key not in ("minutes", "epochs")}
    try:
        settings = TrainSettings.model_validate(stored | options)
    except ValidationError as error:
        raise (InputError(file, explain(error)) if file else UsageError(explain(error))) from None
    if settings.model in preset_names():
        return settings
    located = locate(settings.model, preset_names())
    if located.weights and Path(settings.model).exists():
        return settings.replace(model=str(Path(settings.model).resolve()))
    return settings
