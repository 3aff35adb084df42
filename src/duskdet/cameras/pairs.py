"""Reading both images of a pair."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

from duskdet.cameras import edges
from duskdet.errors import InputError
from duskdet.io import images
from duskdet.io.bands import Bands
from duskdet.io.images import ImageLike
from duskdet.ops.preprocess import stretch
from duskdet.types import Array, Pair, PairFiles, Window, size_of

if TYPE_CHECKING:
    from duskdet.io.maps import Map

WHOLE_PIXELS = 4096 * 4096
"""TIFFs with more pixels are read by window."""
FALSE_COLOUR = "is a false-colour picture without raw counts; its brightness is used, which may misorder temperatures"
Notice = Callable[[InputError], None]
"""Receives what is doubtful about a file but does not stop it from being read."""


def open_map(files: PairFiles) -> "Map | None":
    """The pair as a map, if it is georeferenced or too large to read whole. The caller closes it."""
    if files.rigs or not all(images.is_tiff(path) for path in files.paths):
        return None
    from duskdet.io.maps import Map

    opened = Map(files)
    if opened.georeference or (opened.on_one_grid and is_large(opened)):
        return opened
    opened.close()
    return None


def is_large(opened: "Map") -> bool:
    return opened.size[0] * opened.size[1] > WHOLE_PIXELS


@lru_cache(maxsize=4)
def _shared_map(*key: object) -> "Map":
    """Windows of one map share its open files and statistics. The key ends with the files' time stamps."""
    from duskdet.io.maps import Map

    return Map(PairFiles(*key[:4]))  # type: ignore[arg-type]


def read_pair(files: PairFiles, notice: Notice | None = None) -> Pair:
    if files.window:
        stamps = (path.stat().st_mtime_ns for path in files.paths)
        return _shared_map(files.id, files.visible, files.infrared, files.stacked, *stamps).read(files.window)
    if opened := open_map(files):
        with closing(opened):
            return opened.read()
    return with_rig(as_pair(files.visible, files.infrared, files.stacked, files.id, notice), files.rigs)


def with_rig(pair: Pair, rigs: tuple[Array, ...]) -> Pair:
    if not rigs or pair.visible is None or pair.infrared is None:
        return pair
    rig = edges.best_fitting(pair, rigs)
    untouched = size_of(pair.infrared) == pair.size and (rig == stretch(pair.size, pair.size)).all()
    return pair if untouched else replace(pair, infrared_to_visible=rig, content=None)


def as_pair(
    visible: ImageLike | None,
    infrared: ImageLike | None,
    stacked: ImageLike | None = None,
    id: str = "",
    notice: Notice | None = None,
) -> Pair:
    colours: Array | None = None
    heat: Array | None = None
    if stacked is not None:
        colours, heat = images.as_bands(stacked, "stacked").stacked()
    seen = None if visible is None else images.as_bands(visible, "visible")
    if seen is not None:
        colours = seen.visible()
    if infrared is not None:
        sensed = images.as_bands(infrared, "infrared")
        heat = sensed.infrared()
        if sensed.pixels.shape[2] >= 3 or sensed.counts is not None:
            _check_cameras(seen, sensed, notice)
    pair = Pair(colours, heat, id=id)
    return replace(pair, content=content) if (content := _inside_white_border(pair)) else pair


def _check_cameras(visible: Bands | None, infrared: Bands, notice: Notice | None) -> None:
    if infrared.has_infrared_band or not infrared.false_colour:
        return
    if visible and (visible.counts is not None or visible.pixels.shape[2] == 1 or _all_grey(visible)):
        cause = f"is in colour while {visible.source} is not: are the two cameras swapped?"
    else:
        cause = FALSE_COLOUR
    if notice:
        notice(InputError(infrared.source, cause))


def _all_grey(bands: Bands) -> bool:
    sample = bands.pixels[::8, ::8, :3].astype("f4")
    return bool((sample.max(2) - sample.min(2) <= 2).all())


def _inside_white_border(pair: Pair) -> Window | None:
    """DroneVehicle frames its 640x512 images in 100 white pixels, which would upset the thermal scaling."""
    pixels = pair.visible if pair.visible is not None else pair.infrared
    if (
        pixels is None
        or size_of(pixels) != (840, 712)
        or (pair.infrared is not None and size_of(pair.infrared) != pair.size)
    ):
        return None
    border = pixels[:88:8], pixels[-88::8], pixels[:, :88:8], pixels[:, -88::8]
    return (100, 100, 740, 612) if all(side.min() >= 245 for side in border) else None
