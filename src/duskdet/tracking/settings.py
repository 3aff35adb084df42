"""What to track on one rig, from arguments or from a YAML file of several rigs."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, ValidationError, field_validator, model_validator

from duskdet.cameras.encoding import stated as stated_encoding
from duskdet.cameras.rigs import NAMED, Rig
from duskdet.errors import InputError, UsageError, explain
from duskdet.spec import Frozen
from duskdet.tracking import addresses
from duskdet.tracking.events import Line, Zone
from duskdet.types import CAMERAS, Camera, Encoding

MAX_RIGS = 256
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def _one_or_more(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class RigSettings(Frozen):
    """The fields are the options of `duskdet track`."""

    name: str | None = None
    """Only rigs from a file have names."""
    visible: str | None = Field(default=None, repr=False)
    infrared: str | None = Field(default=None, repr=False)
    rig: Rig | str | Path | None = None
    min_score: Annotated[float, Field(ge=0, le=1)] | None = None
    pixel_scale: Annotated[float, Field(gt=0, le=8)] | None = None
    classes: Annotated[tuple[str, ...], BeforeValidator(_one_or_more)] | None = None
    fps: PositiveFloat | None = None
    infrared_fps: PositiveFloat | None = None
    offset_s: float = 0
    lines: Annotated[tuple[Line, ...], BeforeValidator(_one_or_more)] = ()
    zones: Annotated[tuple[Zone, ...], BeforeValidator(_one_or_more)] = ()
    bands: str | tuple[str | None, ...] | None = None
    white_level: float | None = None
    palette: str | None = None
    polarity: str | None = None
    srt: Path | None = None
    field_of_view: Annotated[float, Field(gt=0, lt=170)] | None = None
    out: Path | None = None
    draw: Path | None = None

    @field_validator("visible", "infrared", mode="before")
    @classmethod
    def _as_text(cls, source: Any) -> Any:
        return str(source) if isinstance(source, Path | int) else source

    @model_validator(mode="after")
    def _known_encoding(self) -> Self:
        try:
            _ = self.encoding
        except UsageError as error:
            raise ValueError(str(error)) from None
        return self

    @property
    def encoding(self) -> Encoding:
        return stated_encoding(self.bands, self.white_level, self.palette, self.polarity)

    @property
    def sources(self) -> dict[Camera, str]:
        return {camera: source for camera in CAMERAS if (source := getattr(self, camera)) is not None}


def gather(rigs_file: str | Path | None, **arguments: Any) -> list[RigSettings]:
    """The one rig that the arguments describe, or those of a file, for which the arguments are defaults."""
    given = {name: value for name, value in arguments.items() if value is not None}
    try:
        defaults = RigSettings.model_validate(given)
    except ValidationError as error:
        raise UsageError(explain(error)) from None
    if rigs_file is None:
        if not defaults.sources:
            raise UsageError("give a visible and/or an infrared source, or a file of rigs")
        return [defaults]
    if defaults.sources or defaults.draw or defaults.srt:
        raise UsageError(f"{rigs_file}: give each rig's visible, infrared, draw and srt in this file, not beside it")
    return _read(Path(rigs_file), given)


def _read(path: Path, defaults: dict[str, Any]) -> list[RigSettings]:
    from duskdet.datasets.description import load_yaml

    content = load_yaml(path)
    if (version := content.pop("format_version", "1")) != "1":
        raise InputError(path, f"has format version {version}; upgrade duskdet to open it")
    entries = content.pop("rigs", None)
    if not isinstance(entries, dict) or not 0 < len(entries) <= MAX_RIGS:
        raise InputError(path, f"must hold `rigs:`, and under it the names of 1 to {MAX_RIGS} rigs with their settings")
    if content:
        raise InputError(path, f"{next(iter(content))}: unknown key; settings belong under the name of a rig")
    rigs = []
    for name, entry in entries.items():
        if not isinstance(entry, dict) or not (entry.get("visible") or entry.get("infrared")):
            raise InputError(path, f"{name}: needs `visible:` and/or `infrared:`")
        stated = {key: _resolved(key, value, path) for key, value in entry.items() if value not in (None, "")}
        try:
            rigs.append(RigSettings.model_validate(defaults | stated | {"name": name}))
        except ValidationError as error:
            raise InputError(path, f"{name}: {explain(error)}") from None
    return rigs


def _resolved(key: str, value: Any, path: Path) -> Any:
    """A source or file with its `${VARIABLES}` filled in, and relative to the YAML file."""
    if key not in ("visible", "infrared", "rig", "srt", "out", "draw") or not isinstance(value, str):
        return value
    for variable in _VARIABLE.findall(value):
        if variable not in os.environ:
            raise InputError(path, f"{key}: the environment variable {variable} is not set")
    value = _VARIABLE.sub(lambda match: os.environ[match[1]], value)
    if addresses.may_be_live(value) or (key == "rig" and value in NAMED):
        return value
    return str(path.parent / Path(value).expanduser())
