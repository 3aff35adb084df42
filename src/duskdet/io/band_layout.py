"""Which of a file's bands are the colours, the infrared and the mask: from names, tags and the pixels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duskdet.errors import InputError
from duskdet.io.lazy import lazy
from duskdet.types import Array

COLOURS = ("red", "green", "blue")
INFRARED = ("infrared", "nir", "thermal")
"""`nir` is reflected light, `thermal` is heat, and `infrared` leaves it to the pixels."""
UNUSED = "-"
NAMES = (*COLOURS, "grey", *INFRARED, "mask", UNUSED)

_PATTERNS = {
    UNUSED: r"edge|\bre\b|coastal|yellow|swir|ndvi|\bpan|^-$|^none$|^skip$|^other$",
    "nir": r"nir\b|near ?(infra|ir)",
    "thermal": r"therm|\b[lm]wir\b|\btir\b|temperature",
    "infrared": r"infra ?red|\bir\b",
    "red": r"\bred\b|^r$",
    "green": r"\bgreen\b|^g$",
    "blue": r"\bblue\b|^b$",
    "grey": r"^gr[ae]y$",
    "mask": r"alpha|mask|^a$",
}
Names = Sequence[str | None]
"""One of `NAMES` for each band, or None where nothing is known."""


def band_name(text: str | None) -> str | None:
    """One of `NAMES` for what a user or a program calls a band, such as 'Red edge' or 'B8_NIR'."""
    if text == UNUSED:
        return UNUSED
    words = re.sub(r"[^a-z0-9]+", " ", (text or "").lower()).strip()
    return next((name for name, pattern in _PATTERNS.items() if re.search(pattern, words)), None)


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]

    @lazy
    def colours(self) -> list[int]:
        """The bands for red, green and blue, or one grey band, or none."""
        wanted = COLOURS if set(COLOURS) <= set(self.names) else ("grey",)
        return [self.names.index(name) for name in wanted if name in self.names]

    @lazy
    def infrared(self) -> int | None:
        return next((index for index, name in enumerate(self.names) if name in INFRARED), None)

    @lazy
    def mask(self) -> int | None:
        return self.names.index("mask") if "mask" in self.names else None


_PLAIN = {1: Layout(("grey",)), 3: Layout(COLOURS)}


def layout_of(pixels: Array, tags: Names, stated: Sequence[str] | None, source: Path | str, is_stacked: bool) -> Layout:
    """`stated` counts if it names as many bands as there are, with or without a last one that is a mask."""
    count = pixels.shape[2]
    if count in _PLAIN and not tags and not stated:
        return _PLAIN[count]
    if stated and len(stated) == count:
        return Layout(tuple(stated))
    if count == 1:
        return Layout((tags[0],) if tags and tags[0] in ("nir", "thermal") else ("grey",))
    names = list(tags) or [None] * count
    # Writers tag a band as alpha whatever it holds, so only the pixels or a description can say that it is one.
    for index in range(count - 1, 2, -1):
        if names[index] is None and "mask" not in names and _is_mask(pixels[..., index]):
            names[index] = "mask"
    if count == 2 and names[1] is None:
        names[1] = "mask"
    if count == 4 and names[-1] is None and not is_stacked and _is_grey(pixels):
        names[-1] = "mask"
    if stated and len(stated) == count - 1 and names[-1] == "mask":
        return Layout((*stated, "mask"))

    unnamed = [index for index, name in enumerate(names) if name is None]
    if count == 2:
        lacking = [] if set(names) & {"grey", *INFRARED} else ["grey"]
    else:
        lacking = [name for name in COLOURS if name not in names]
    if count > 3 and not set(names) & set(INFRARED) and len(unnamed) > len(lacking):
        lacking.append("infrared")
    kinds = sorted({name for name in names if name in INFRARED})
    if len(kinds) > 1:
        raise InputError(source, f"has both {' and '.join(kinds)} bands, of which a model takes one. {_advice(names)}")
    if lacking and len(unnamed) != len(lacking):
        raise InputError(source, f"has {count} bands and does not say which is {lacking[-1]}. {_advice(names)}")
    for index, name in zip(unnamed, lacking, strict=False):
        names[index] = name
    return Layout(tuple(name or UNUSED for name in names))


def _advice(names: Names) -> str:
    advice = f"Name each with --bands, or `bands` in the YAML file, as in blue,green,red,{UNUSED},nir"
    if not any(names):
        return advice
    return f"{advice}; the file itself says {','.join(name or '?' for name in names)}"


def _is_grey(pixels: Array) -> bool:
    """Whether the first three bands are one picture. A fourth beside them is then its opacity, however it varies."""
    first, second, third = np.nan_to_num(pixels[::8, ::8, :3]).transpose(2, 0, 1)
    return bool(first.any() and np.array_equal(first, second) and np.array_equal(second, third))


def _is_mask(band: Array) -> bool:
    """Whether most of what is not transparent is opaque. The edge of a mosaic may be feathered."""
    opaque_values = (1, 255, 65535) if band.dtype.kind == "f" else (255, np.iinfo(band.dtype).max)
    for part in (band[::16, ::16], band):
        if len(shown := part[part > 0]):
            return bool(float(shown.max()) in opaque_values and (shown == shown.max()).mean() > 0.6)
    return True
