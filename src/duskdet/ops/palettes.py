"""From a false-colour thermal picture back to the grey values that the camera coloured."""

from dataclasses import dataclass
from functools import cache, cached_property

import cv2
import numpy as np

from duskdet.types import Array

BRIGHTNESS = "brightness"
"""In place of a palette: brighter is warmer, whatever the colour."""
TRACED = "traced"
"""In place of a palette: the one that the picture's own colours outline."""
_OPENCV = ("jet", "rainbow", "turbo", "hsv", "hot", "inferno", "magma", "plasma", "viridis", "cividis", "parula")
_MATPLOTLIB = tuple(f"matplotlib-{name}" for name in ("rainbow", "gist_rainbow", "nipy_spectral", "coolwarm"))
KNOWN = (*_OPENCV, *_MATPLOTLIB)
NAMES = (*KNOWN, TRACED, BRIGHTNESS)

_RGB_TO_WEIGHTED = np.array([[0.299, 0.587, 0.114], [0.25, -0.209, -0.041], [-0.084, -0.166, 0.25]], np.float32)
"""To luma and half the chroma, since JPEG and video keep luma far better."""
_TOLERANCE = 7
"""How far compression moves a colour off its palette, in those weighted levels."""
_MIN_FITTING_SHARE = 0.8
_GENTLE = 60
"""The change of colour between neighbours up to which there is no edge."""
_CHUNK = 8192


@dataclass(frozen=True, eq=False)
class Palette:
    name: str
    colours: Array
    """(256, 3) weighted colours, from cold to hot."""

    @cached_property
    def _table(self) -> Array:
        """The level, plus 1, of each 24-bit colour that has been met. Memory is taken only as it fills."""
        return np.zeros(1 << 24, np.uint16)

    def undo(self, rgb: Array) -> Array:
        if self.name == BRIGHTNESS:
            return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        codes = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0] & 0xFFFFFF
        levels = self._table[codes]
        if len(new := np.unique(codes[levels == 0])):
            colours = _weighted(new.astype("<u4").view(np.uint8).reshape(-1, 4)[:, :3])
            for start in range(0, len(new), _CHUNK):
                part = slice(start, start + _CHUNK)
                self._table[new[part]] = _squared_distances(colours[part], self.colours).argmin(1) + 1
            levels = self._table[codes]
        return (levels - 1).astype(np.uint8)

    def misfit(self, colours: Array) -> Array:
        """How far each weighted colour is from the palette."""
        return np.sqrt(_squared_distances(colours, self.colours).min(1).clip(0))


def _weighted(rgb: Array) -> Array:
    return rgb.reshape(-1, 3).astype(np.float32) @ _RGB_TO_WEIGHTED.T


def _squared_distances(first: Array, second: Array) -> Array:
    distances = first @ (-2 * second.T)
    distances += (second**2).sum(1)
    distances += (first**2).sum(1)[:, None]
    return distances


@cache
def _named(name: str) -> Palette:
    ramp = np.arange(256, dtype=np.uint8)[None]
    if name == BRIGHTNESS:
        return Palette(name, _weighted(np.dstack([ramp] * 3)))
    if name in _MATPLOTLIB:
        from matplotlib import colormaps

        return Palette(name, _weighted(colormaps[name.removeprefix("matplotlib-")](ramp, bytes=True)[..., :3]))
    return Palette(name, _weighted(cv2.applyColorMap(ramp, getattr(cv2, f"COLORMAP_{name.upper()}"))[..., ::-1]))


def _grid(rgb: Array, count: int) -> Array:
    step = max(1, int((rgb.shape[0] * rgb.shape[1] / count) ** 0.5))
    return rgb[::step, ::step]


def _chroma(rgb: Array) -> Array:
    sample = _grid(rgb, 400).astype(np.int16)
    return np.abs(sample[..., 0] - sample[..., 1]) + np.abs(sample[..., 1] - sample[..., 2])


def is_grey(rgb: Array, max_chroma: int = 6) -> bool:
    """Whether an 8-bit picture has no more colour than compression, a logo or a caption gives a grey one."""
    chroma = _chroma(rgb)
    return bool(np.count_nonzero(chroma > max_chroma) <= 0.1 * chroma.size)


def is_vivid(rgb: Array) -> bool:
    """Whether its colours are as strong as a palette's, which those of a photograph rarely are."""
    return bool(_chroma(rgb).mean() >= 50)


def is_well_known(rgb: Array) -> bool:
    """Whether it is vivid and in one of the commonest palettes. A street under sodium lamps can pass for less."""
    if not is_vivid(rgb):
        return False
    colours = _weighted(_away_from_edges(rgb, 100))
    return any(_named(name).misfit(colours).mean() <= _TOLERANCE / 2 for name in _OPENCV)


def identify(rgb: Array, stated: str | None = None) -> Palette | None:
    """The palette of an 8-bit picture. None if its colours lie on none, as those of a photograph do not."""
    if stated == BRIGHTNESS or is_grey(rgb):
        return _named(BRIGHTNESS)
    colours, counts = _distinct(_weighted(_away_from_edges(rgb)), cell=3)
    if stated and stated != TRACED:
        return _named(stated) if _fits(_named(stated), colours, counts) else None
    # Matplotlib is slow to import, so its palettes come second.
    for names in () if stated else ((BRIGHTNESS, *_OPENCV), _MATPLOTLIB):
        if known := _best_known(names, colours, counts):
            return known
    if (traced := _trace(rgb)) and _fits(traced, colours, counts) and _keeps_slopes_gentle(traced, rgb):
        # Where it serves, brightness is the more exact: compression keeps it best.
        only_brightens = np.corrcoef(traced.colours[:, 0], np.arange(256))[0, 1] > 0.95
        return _named(BRIGHTNESS) if only_brightens else traced
    return _named(BRIGHTNESS) if _brightness_fixes_colour(colours, counts) else None


def _away_from_edges(rgb: Array, count: int = 6000) -> Array:
    """A sample of the smoother half of the picture. Compression mixes colours across edges."""
    if min(rgb.shape[:2]) < 8:
        return rgb
    middle, before, after = (_grid(part, count) for part in (rgb[2:-2, 2:-2], rgb[:-4, :-4], rgb[4:, 4:]))
    change = cv2.add(cv2.absdiff(middle, before), cv2.absdiff(middle, after)).sum(2)
    return middle[change <= max(_GENTLE, np.median(change))]


def _distinct(colours: Array, cell: float) -> tuple[Array, Array]:
    """The mean of the colours in each cell of this size, and their number."""
    cells = (colours // cell).astype(np.int64) @ [1 << 20, 1 << 10, 1]
    _, group, counts = np.unique(cells, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(group, channel) for channel in colours.T])
    return (sums / counts[:, None]).astype(np.float32), counts


def _fits(palette: Palette, colours: Array, counts: Array) -> bool:
    return bool(counts[palette.misfit(colours) <= _TOLERANCE].sum() >= _MIN_FITTING_SHARE * counts.sum())


def _best_known(names: tuple[str, ...], colours: Array, counts: Array) -> Palette | None:
    # Rare colours weigh more than their number: a cold scene fits many palettes, and its few warm objects only one.
    weights = np.sqrt(counts)
    palettes = [_named(name) for name in names]
    misfits = [np.average(palette.misfit(colours), weights=weights) for palette in palettes]
    best = palettes[int(np.argmin(misfits))]
    return best if min(misfits) <= _TOLERANCE / 2 else None


def _brightness_fixes_colour(colours: Array, counts: Array) -> bool:
    """As in a tinted picture, or one whose palette only ever gets brighter."""
    shades = (colours[:, 0] // 8).astype(int)
    totals = np.maximum(np.bincount(shades, counts), 1)
    usual = np.column_stack([np.bincount(shades, counts * chroma) / totals for chroma in colours[:, 1:].T])
    unexplained = np.average(np.linalg.norm(colours[:, 1:] - usual[shades], axis=1), weights=counts)
    strength = np.average(np.linalg.norm(colours[:, 1:], axis=1), weights=counts)
    return bool(unexplained <= max(2, 0.25 * strength))


def _trace(rgb: Array) -> Palette | None:
    """Every maker has palettes of its own, but each is one unbroken line through the space of colours."""
    if not is_vivid(rgb):
        return None
    picture, roughness = _roughness(rgb)
    # Mixed colours would bridge distant parts of the line.
    smooth = picture[roughness <= max(_GENTLE, np.median(roughness))]
    nodes, counts = _distinct(_weighted(smooth), cell=6)
    common = np.argsort(-counts, kind="stable")[: min(600, max(2, np.count_nonzero(counts >= 3)))]
    line = _longest_line(nodes[common])
    if _warmth(line[0]) > _warmth(line[-1]):
        line = line[::-1]
    # Few, evenly spaced stops cannot follow the meanders by which a line would cover a photograph's colours.
    return Palette(TRACED, _resampled(_resampled(line, 24), 256))


def _roughness(rgb: Array) -> tuple[Array, Array]:
    """The picture, thinned out if it is large, and how much its colour changes around each pixel."""
    picture = np.ascontiguousarray(_grid(rgb, 60_000))
    return picture, cv2.morphologyEx(picture, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(2)


def _keeps_slopes_gentle(palette: Palette, rgb: Array) -> bool:
    """A line that was joined up in the wrong order turns gentle slopes into cliffs."""
    picture, roughness = _roughness(rgb)
    steps = np.abs(np.diff(palette.undo(picture).astype(np.int16), axis=1))
    return bool(np.count_nonzero(steps[roughness[:, 1:] <= _GENTLE] > 64) <= 0.001 * steps.size)


def _longest_line(nodes: Array) -> Array:
    """The longest path in the shortest tree that joins these colours."""
    from scipy.sparse import csgraph

    lengths = np.sqrt(_squared_distances(nodes, nodes).clip(1e-3))
    tree = csgraph.minimum_spanning_tree(lengths)
    start = int(csgraph.dijkstra(tree, directed=False, indices=0).argmax())
    distances, previous = csgraph.dijkstra(tree, directed=False, indices=start, return_predecessors=True)
    path = [int(distances.argmax())]
    while path[-1] != start:
        path.append(int(previous[path[-1]]))
    return nodes[path]


def _warmth(colour: Array) -> float:
    """Palettes end brighter or redder than they begin."""
    luma, redness, blueness = colour
    return float(luma + 2 * (redness - blueness))


def _resampled(line: Array, count: int) -> Array:
    along = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
    places = np.linspace(0, along[-1], count)
    return np.column_stack([np.interp(places, along, channel) for channel in line.T]).astype(np.float32)
