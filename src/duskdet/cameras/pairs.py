"""Reading both images of a pair."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING

from duskdet.cameras import dronevehicle, edges
from duskdet.errors import InputError
from duskdet.io import images
from duskdet.io.bands import Bands, pair_of
from duskdet.io.images import ImageLike
from duskdet.ops import palettes
from duskdet.ops.preprocess import scale_for, stretch
from duskdet.spec import ModelSpec
from duskdet.types import INFERRED, Array, Encoding, Pair, PairFiles, Size, size_of

if TYPE_CHECKING:
    from duskdet.io.maps import Map

WHOLE_PIXELS = 4096 * 4096
"""TIFFs with more pixels are read by window."""
FALSE_COLOUR = "is a false-colour picture without raw counts; its palette is undone"
SWAPPED = "are the two cameras swapped? If not, state the infrared camera's polarity"
Notice = Callable[[InputError], None]
"""Receives what is doubtful about a file but does not stop it from being read."""


def open_map(files: PairFiles) -> "Map | None":
    """The pair as a map, if it has coordinates that place both cameras or is too large to read whole.

    The caller closes it.
    """
    if len(files.rigs) > 1 or not all(images.is_tiff(path) for path in files.paths):
        return None
    from duskdet.io.maps import Map

    opened = Map(files)
    if files.rigs:
        usable = is_large(opened)
    elif opened.on_one_grid:
        usable = is_large(opened) or opened.georeference is not None
    else:
        usable = opened.by_coordinates
    if usable:
        return opened
    opened.close()
    return None


def is_large(opened: "Map") -> bool:
    return opened.size[0] * opened.size[1] > WHOLE_PIXELS


@lru_cache(maxsize=4)
def _shared_map(key: "_MapKey") -> "Map":
    """Windows of one map share its open files and what was inferred about it."""
    from duskdet.io.maps import Map

    return Map(key.files)


@dataclass(frozen=True)
class _MapKey:
    files: PairFiles = field(compare=False)
    identity: object


def read_pair(files: PairFiles, notice: Notice | None = None, spec: ModelSpec | None = None) -> Pair:
    """With a `spec`, large images may come with only as many pixels as that model needs."""

    def scale(size: Size, ground_m: float | None = None) -> float:
        return files.zoom * scale_for(spec, size, files.ground_m or ground_m, files.path) if spec else 1

    if files.window:
        stamps = tuple(path.stat().st_mtime_ns for path in files.paths)
        rigs = tuple(rig.tobytes() for rig in files.rigs)
        identity = files.id, files.visible, files.infrared, files.stacked, files.encoding, rigs, stamps
        shared, (left, top, right, bottom) = _shared_map(_MapKey(files, identity)), files.window
        pair = shared.read(files.window, scale((right - left, bottom - top), shared.ground_m))
    elif opened := open_map(files):
        with closing(opened):
            pair = opened.read()
    else:
        pair = with_rig(from_bands(bands_of_files(files, scale), files.id, notice), files.rigs)
    return replace(pair, ground_m=files.ground_m or pair.ground_m, zoom=files.zoom)


def bands_of_files(files: PairFiles, scale_for: Callable[[Size], float]) -> dict[str, Bands]:
    """`scale_for` gives the scale at which a visible image of some size will be used."""
    bands = {"visible": images.read(files.visible, files.encoding, scale_for)} if files.visible else {}
    return bands | read_bands(None, files.infrared, files.stacked, files.encoding)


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
    encoding: Encoding = INFERRED,
) -> Pair:
    """From paths, PIL images or arrays. The two cameras are not laid over each other yet."""
    return from_bands(read_bands(visible, infrared, stacked, encoding), id, notice)


def read_bands(
    visible: ImageLike | None, infrared: ImageLike | None, stacked: ImageLike | None, encoding: Encoding
) -> dict[str, Bands]:
    given = {"visible": visible, "infrared": infrared, "stacked": stacked}
    return {
        role: images.as_bands(image, f"the {role} image", encoding)
        for role, image in given.items()
        if image is not None
    }


def from_bands(bands: dict[str, Bands], id: str = "", notice: Notice | None = None) -> Pair:
    visible, infrared = bands.get("visible"), bands.get("infrared")
    if visible and infrared:
        _check_cameras(visible, infrared)
    pair = pair_of(visible, infrared, bands.get("stacked"), id)
    if notice and infrared and infrared.palette and not infrared.encoding.palette:
        notice(InputError(infrared.source, FALSE_COLOUR))
    return replace(pair, content=content) if (content := dronevehicle.inside_border(pair)) else pair


def _check_cameras(visible: Bands, infrared: Bands) -> None:
    """Stop if one pair is enough to see that the cameras are the wrong way round."""
    vouched_for = infrared.encoding.palette or infrared.encoding.polarity
    if vouched_for or infrared.counts is not None or infrared.layout.infrared is not None:
        return
    if visible.counts is not None:
        raise InputError(visible.source, f"is a radiometric thermal image, and {infrared.source} is not: {SWAPPED}")
    if infrared.is_grey or _has_a_palette(infrared):
        return
    if visible.is_grey or is_false_colour(visible):
        raise InputError(infrared.source, f"is a colour photograph, and {visible.source} is not: {SWAPPED}")


def _has_a_palette(bands: Bands) -> bool:
    try:
        palette = bands.palette
    except InputError:
        return False
    # A photograph with little colour passes for a tinted picture.
    return palette is not None and (palette.name != palettes.BRIGHTNESS or palettes.is_vivid(bands.visible()))


def is_false_colour(bands: Bands) -> bool:
    return not bands.is_grey and palettes.is_well_known(bands.visible())
