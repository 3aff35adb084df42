"""The set-up of pairs that come one at a time, from cameras that may or may not be those of the last."""

import threading
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from duskdet.cameras import appearance, resolver, rigs, spot_check
from duskdet.cameras.appearance import Tones
from duskdet.cameras.resolver import Evidence, Setup, UnregisteredError
from duskdet.cameras.rigs import RigLike, Sizes
from duskdet.types import Array, Encoding, Pair

_MAX_SIZES, _MAX_RIGS, _POOLED = 16, 3, 4
_MAX_PATIENCE = 256
_GEOMETRY_ONLY = Encoding(polarity="white-hot")
_BETTER_BY = 1.5
"""The margin by which another known rig must fit a pair better than the last one did."""


@dataclass
class _Cameras:
    """What is known about pairs of one pair of sizes."""

    rigs: list[Array | None]
    """The last used comes first. None stands for images that share their pixels."""
    doubtful: deque[Evidence] = field(default_factory=lambda: deque(maxlen=_POOLED))
    doubts_in_a_row: int = 0
    patience: int = 1
    """The doubts in a row that are worth a full search. It grows with each that finds nothing new."""
    grey_pairs: list[Evidence] = field(default_factory=list)

    def prefer(self, rig: Array | None) -> None:
        others = [known for known in self.rigs if known is not rig]
        self.rigs = [rig, *others[: _MAX_RIGS - 1], *(known for known in others[_MAX_RIGS - 1 :] if known is None)]


class SetupMemory:
    """Keeps the last answer of `resolver.judge` while each new pair bears it out. Safe to share between threads."""

    def __init__(self) -> None:
        self._cameras: dict[Sizes, _Cameras] = {}
        self._black_hot = False
        self._lock = threading.Lock()

    def resolve(self, pair: Pair, rig: RigLike, encoding: Encoding, source: Path | str) -> Pair:
        black_hot = not encoding.polarity and self._is_black_hot(pair, source)
        if (sizes := resolver.sizes_of(pair)) is None:
            return Setup((), black_hot).applied(pair)
        stated = None if rig is None else rigs.load_rig(rig)
        if (cameras := self._cameras.get(sizes)) is None:
            if len(self._cameras) >= _MAX_SIZES:
                self._cameras = {}
            cameras = self._cameras[sizes] = _Cameras([None] if sizes[0] == sizes[1] else [])
        self._check_order(pair, cameras, encoding, source)
        if stated is not None:
            return Setup(rigs.given(stated, sizes, source), black_hot).applied(pair)

        last = cameras.rigs[:1]
        if last and spot_check.margins(pair, last)[0] >= spot_check.CONFIRMED:
            cameras.doubts_in_a_row = 0
        else:
            with self._lock:
                last = self._reconsider(pair, sizes, cameras, source)
        return Setup(tuple(known for known in last if known is not None), black_hot).applied(pair)

    def _is_black_hot(self, pair: Pair, source: Path | str) -> bool:
        tones = Tones.of(pair) if appearance.may_be_black_hot(pair) else None
        black_hot = tones is not None and appearance.is_black_hot([tones], so_far=self._black_hot)
        if black_hot and not self._black_hot:
            resolver.announce(Setup(black_hot=True), None, source)
        self._black_hot = black_hot
        return black_hot

    def _check_order(self, pair: Pair, cameras: _Cameras, encoding: Encoding, source: Path | str) -> None:
        """The first few grey pairs in a row are judged together, and the last of them for as long as they fail."""
        if not appearance.may_be_swapped(pair):
            cameras.grey_pairs = []
        elif len(cameras.grey_pairs) < resolver.SAMPLES:
            sample = [*cameras.grey_pairs, Evidence.of(pair)]
            resolver.judge(sample, None, None, encoding, source)
            cameras.grey_pairs = sample

    def _reconsider(self, pair: Pair, sizes: Sizes, cameras: _Cameras, source: Path | str) -> list[Array | None]:
        if cameras.rigs and not resolver.both_work(pair):
            return cameras.rigs[:1]
        if (evidence := None if cameras.rigs else Evidence.of(pair)) and not evidence.view:
            return list(resolver.judge([], sizes, None, _GEOMETRY_ONLY, source).rigs)
        contradicted = not cameras.rigs
        if cameras.rigs:
            flips = [rigs.given(name, sizes, source)[0] for name in rigs.NAMED[1:]]
            margins = spot_check.margins(pair, [*cameras.rigs, *flips])
            best = int(np.argmax(margins[: len(cameras.rigs)]))
            if margins[best] > max(margins[0], 0) + _BETTER_BY:
                cameras.prefer(cameras.rigs[best])
                return cameras.rigs[:1]
            flip_fits = max(margins[len(cameras.rigs) :]) > spot_check.CONFIRMED + _BETTER_BY
            contradicted = margins[0] < spot_check.CONTRADICTED or flip_fits

        if not cameras.doubts_in_a_row:
            cameras.doubtful.clear()
        cameras.doubts_in_a_row += 1
        # A registered camera may have zoomed, which shows only as silence. So may any camera that is new.
        search = cameras.doubts_in_a_row >= cameras.patience or not cameras.rigs
        if contradicted or search or cameras.doubts_in_a_row > cameras.patience - _POOLED:
            cameras.doubtful.append(evidence or Evidence.of(pair))
        if contradicted or search:
            self._judge(sizes, cameras, source, search)
        return cameras.rigs[:1]

    def _judge(self, sizes: Sizes, cameras: _Cameras, source: Path | str, search: bool) -> None:
        try:
            found = resolver.judge(list(cameras.doubtful), sizes, None, _GEOMETRY_ONLY, source, search=search).rigs
        except UnregisteredError:
            if not cameras.rigs:
                raise
            found = ()
        if found and not any(known is not None and np.array_equal(known, found[0]) for known in cameras.rigs[:1]):
            resolver.announce(Setup(found), sizes, source)
            cameras.prefer(found[0])
            cameras.doubts_in_a_row = 0
        if search:
            cameras.patience = min(cameras.patience * 3, _MAX_PATIENCE)
            cameras.doubts_in_a_row = 0
