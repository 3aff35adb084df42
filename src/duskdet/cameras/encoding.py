"""Checking what a user states about an image's values, in flags, keywords or a YAML file."""

import math
from collections.abc import Sequence
from typing import cast, get_args

from duskdet.errors import UsageError
from duskdet.io import band_layout
from duskdet.ops import palettes
from duskdet.types import INFERRED, Encoding, Polarity


def stated(
    bands: str | Sequence[str | None] | None = None,
    white_level: float | None = None,
    palette: str | None = None,
    polarity: str | None = None,
) -> Encoding:
    """`bands` names each band of a file in order, as a list or as text such as 'blue,green,red,-,nir'."""
    if bands is None and white_level is None and palette is None and polarity is None:
        return INFERRED
    if white_level is not None and not 0 < white_level < math.inf:
        raise UsageError(f"white_level must be above 0, not {white_level}")
    _check_choice("palette", palette, palettes.NAMES)
    _check_choice("polarity", polarity, get_args(Polarity))
    return Encoding(None if bands is None else _band_names(bands), white_level, palette, cast(Polarity, polarity))


def _check_choice(key: str, value: str | None, choices: Sequence[str]) -> None:
    if value is not None and value not in choices:
        raise UsageError(f"{key} must be one of {', '.join(choices)}, not '{value}'")


def _band_names(bands: str | Sequence[str | None]) -> tuple[str, ...]:
    names = []
    for text in bands.split(",") if isinstance(bands, str) else bands:
        name = band_layout.band_name((text or "").strip() or band_layout.UNUSED)
        if name is None:
            raise UsageError(f"bands: '{text}' is none of {', '.join(band_layout.NAMES)}")
        if name in names and name != band_layout.UNUSED:
            raise UsageError(f"bands: {name} is named twice")
        names.append(name)
    colours = sum(name in band_layout.COLOURS for name in names)
    infrared = sum(name in band_layout.INFRARED for name in names)
    if colours not in (0, 3):
        raise UsageError("bands: name all of red, green and blue, or none of them")
    if infrared > 1:
        raise UsageError(f"bands: a model takes one infrared band; write {band_layout.UNUSED} for the others")
    if not (colours or infrared or "grey" in names):
        raise UsageError("bands: name red, green and blue, or grey, or an infrared band")
    return tuple(names)
