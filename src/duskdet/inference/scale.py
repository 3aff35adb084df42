"""The scale at which to search frames that have more or fewer pixels than those that the model was trained on.

Their size alone does not say: a large frame may show the usual scene in finer pixels, or a wide one full of small
objects. So a few frames are searched at each zoom between those two readings, and the coarsest zoom wins that keeps
most of what the finer ones find. A zoom is a factor on the model's own `pixel_scale`.
"""

import logging
import math
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from duskdet.cameras import pairs
from duskdet.errors import InputError
from duskdet.inference.zooms import Frame, Zooms, is_familiar, strength, zooms_for
from duskdet.io import images
from duskdet.machine import ordered_map
from duskdet.ops.preprocess import Canvas, prepare
from duskdet.spec import ModelSpec
from duskdet.types import Array, Detections, Pair, PairFiles, Size, size_of

Search = Callable[[Canvas], Detections]
"""Runs the model at its own threshold."""
log = logging.getLogger(__name__)

_ENOUGH_EVIDENCE = 16
"""That of about 120 detections."""
_MAX_TRIED_FRAMES, _MAX_TRIED_PIXELS = 32, 100e6
_MAX_SEPARATE_SIZES = 8
"""Files of more sizes than this are a collection of pictures, in which similar sizes are judged together."""
_MAX_NAMED_SIZES = 3
_MIN_FAMILIAR_FRAMES = 12
"""From so many, a model for any camera checks whether frames of its usual size show smaller objects than usual."""

_REMEMBERED_TRIALS, _REMEMBERED_SIZES = 32, 16
_SETTLED_EVIDENCE = 4
_MAX_WAIT_UNSETTLED, _MAX_WAIT = 8, 64
"""Frames of a sequence between two trials."""
_FAMILIAR_WAITS = 8
"""The factor on those waits for frames of the usual size, where the model's own scale is mostly right."""
_LOYALTY = 1.2
"""The factor by which a sequence favours its present zoom, so that a close call does not go to and fro."""


def _trial(pair: Pair, zooms: Zooms, spec: ModelSpec, search: Search) -> Array:
    """The evidence that one pair gives for each zoom."""
    evidence = []
    for zoom in zooms.values:
        found = search(prepare(replace(pair, zoom=zoom), spec))
        # Where a frame is enlarged too much, the model takes parts of things for large objects.
        is_large = found.sides.max(1) * zoom * spec.pixel_scale > spec.longest / 2
        evidence.append(np.sum(strength(found, spec) * np.where(is_large, 0.25, 1)))
    return np.array(evidence)


def _sentence(chosen: Sequence[tuple[Size, float]], spec: ModelSpec) -> str:
    counts = Counter(chosen).most_common()
    named = [
        f"{width}x{height} frames at a pixel scale of {zoom * spec.pixel_scale:.3g}"
        for ((width, height), zoom), _ in counts[:_MAX_NAMED_SIZES]
    ]
    if len(counts) > len(named):
        named.append(f"{len(counts) - len(named)} more sizes likewise")
    return f"Searching {', '.join(named)} (the model's own is {spec.pixel_scale:.3g}; --pixel-scale overrides)."


def for_files(
    files: Sequence[PairFiles], sizes: Sequence[Size | None], spec: ModelSpec, search: Search
) -> tuple[list[PairFiles], list[str]]:
    """The files with their zooms, and at most one sentence that says which. A size is None if it is not yet known.

    The choice depends on nothing but the files and the model, so a resumed run makes it again.
    """
    also_familiar = len(files) >= _MIN_FAMILIAR_FRAMES
    judged = (_frame_of(one, size, spec, also_familiar) for one, size in zip(files, sizes, strict=True))
    frames = {one: frame for one, frame in zip(files, judged, strict=True) if frame}
    options = {frame: zooms_for(frame, spec) for frame in set(frames.values())}
    groups: dict[object, list[PairFiles]] = defaultdict(list)
    for one, frame in frames.items():
        groups[
            frame if len(options) <= _MAX_SEPARATE_SIZES else (options[frame].rounded, options[frame].familiar)
        ].append(one)

    chosen: dict[PairFiles, float] = {}
    said = []
    for group in groups.values():
        zooms = {one: options[frames[one]] for one in group}
        best = _best_for_group(zooms, frames[group[0]].size, spec, search)
        chosen |= {one: zooms[one].values[best] for one in group}
        said += [(frames[one].size, chosen[one]) for one in group if _is_news(zooms[one], chosen[one], spec)]
    zoomed = [replace(one, zoom=chosen[one]) if one in chosen else one for one in files]
    return zoomed, [_sentence(said, spec)] if said else []


def _is_news(zooms: Zooms, zoom: float, spec: ModelSpec) -> bool:
    """To a model that does not know its frames' size, those that keep its scale are probably the usual ones."""
    return zoom != 1 or (len(zooms.values) > 1 and spec.frame_sides is not None and not zooms.familiar)


def _frame_of(files: PairFiles, size: Size | None, spec: ModelSpec, also_familiar: bool) -> Frame | None:
    """None if there is nothing to choose, or the file is bad, which is reported when it is searched."""
    if not spec.chooses_scale or files.ground_m or files.window:
        return None
    try:
        size = size or images.displayed_size(files.path)
        if is_familiar(size, spec):
            return Frame(size) if also_familiar else None
        infrared_size = images.displayed_size(files.infrared) if files.visible and files.infrared else None
    except (InputError, OSError):
        return None
    return Frame.of(size, infrared_size, files.rigs[0] if files.rigs else None)


def _best_for_group(zooms: dict[PairFiles, Zooms], size: Size, spec: ModelSpec, search: Search) -> int:
    group = list(zooms)
    first = zooms[group[0]]
    if len(first.values) == 1:
        return 0

    def trial(files: PairFiles) -> Array:
        try:
            finest = pairs.read_pair(replace(files, zoom=zooms[files].values[-1]), lambda _: None, spec)
            return _trial(finest, zooms[files], spec, search)
        except (InputError, OSError):
            return np.zeros(len(first.values))

    count = min(_MAX_TRIED_FRAMES, math.ceil(_MAX_TRIED_PIXELS / math.prod(size)))
    evidence = np.zeros(len(first.values))
    with closing(ordered_map(trial, _spread(group, count))) as trials:
        for more in trials:
            evidence += more
            if evidence.max() >= _ENOUGH_EVIDENCE:
                break
    return first.best(evidence)


def _spread(group: Sequence[PairFiles], count: int) -> list[PairFiles]:
    """Up to `count`, in an order of which every beginning is spread over the whole group."""
    golden = (5**0.5 - 1) / 2
    indices = dict.fromkeys(int(step * golden % 1 * len(group)) for step in range(4 * count))
    return [group[index] for index in list(indices)[:count]]


@dataclass
class _Sequence:
    """What is known about the frames of one size."""

    zooms: Zooms
    trials: deque[Array]
    """The last few in which anything was found."""
    best: int | None = None
    wait: int = 1
    waited: int = 0

    @property
    def is_due(self) -> bool:
        return self.best is None or self.waited >= self.wait * (_FAMILIAR_WAITS if self.zooms.familiar else 1)

    def add(self, evidence: Array) -> None:
        """Trials grow rare while they bear the choice out, and frequent again when one does not."""
        has_evidence = bool(evidence.any())
        if has_evidence:
            self.trials.append(evidence)
        total = sum(self.trials, np.zeros_like(evidence))
        settled = total.max() >= _SETTLED_EVIDENCE or len(self.trials) == _REMEMBERED_TRIALS
        if has_evidence or self.best is None:
            self.best = self._favouring_the_present(total) if settled else self.zooms.best(total)
        if_all_were_so = self._favouring_the_present(evidence * len(self.trials))
        if has_evidence and (not settled or if_all_were_so != self.best):
            self.wait = 1
        else:
            self.wait = min(2 * self.wait, _MAX_WAIT if settled else _MAX_WAIT_UNSETTLED)
        self.waited = 0

    def _favouring_the_present(self, evidence: Array) -> int:
        return self.zooms.best(evidence * np.where(np.arange(len(evidence)) == self.best, _LOYALTY, 1))


class ScaleMemory:
    """Chooses for pairs that come one at a time, and now and then checks the choice. Safe to share between threads."""

    def __init__(self) -> None:
        self._sequences: dict[Frame, _Sequence] = {}
        self._said: set[tuple[Size, float]] = set()
        self._lock = threading.Lock()

    def zoomed(self, pair: Pair, spec: ModelSpec, search: Search, also_familiar: bool = False) -> Pair:
        """`also_familiar` says that the caller has time for a finer scale on frames of the usual size."""
        if not spec.chooses_scale or pair.ground_m or pair.is_window:
            return pair
        if not also_familiar and is_familiar(pair.size, spec):
            return pair
        has_both = pair.visible is not None and pair.infrared is not None
        infrared_size = size_of(pair.infrared) if has_both and pair.infrared is not None else None
        frame = Frame.of(pair.size, infrared_size, pair.infrared_to_visible)
        with self._lock:
            sequence = self._sequence(frame, spec)
            zooms = sequence.zooms
            sequence.waited += 1
            if len(zooms.values) > 1 and sequence.is_due:
                sequence.add(_trial(pair, zooms, spec, search))
            zoom = zooms.values[sequence.best or 0]
            is_new = (pair.size, zoom) not in self._said and len(self._said) < _REMEMBERED_SIZES
            if is_new and _is_news(zooms, zoom, spec):
                self._said.add((pair.size, zoom))
                log.info("%s", _sentence([(pair.size, zoom)], spec))
        return replace(pair, zoom=zoom)

    def _sequence(self, frame: Frame, spec: ModelSpec) -> _Sequence:
        if frame not in self._sequences:
            if len(self._sequences) == _REMEMBERED_SIZES:
                del self._sequences[next(iter(self._sequences))]
            self._sequences[frame] = _Sequence(zooms_for(frame, spec), deque(maxlen=_REMEMBERED_TRIALS))
        return self._sequences[frame]
