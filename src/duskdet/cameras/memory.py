"""The set-up of pairs that come one at a time, from cameras that may or may not be those of the last."""

import threading
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from duskdet.cameras import alignment, appearance, registration, resolver, rigs, spot_check
from duskdet.cameras.appearance import Tones
from duskdet.cameras.edges import View
from duskdet.cameras.resolver import Evidence, Setup, UnregisteredError
from duskdet.cameras.rigs import RigLike, Sizes
from duskdet.errors import InputError
from duskdet.types import Array, Encoding, Pair

_MAX_SIZES, _MAX_RIGS, _POOLED = 16, 3, 4
_MAX_PATIENCE, _GREY_INTERVAL = 256, 32
_GEOMETRY_ONLY = Encoding(polarity="white-hot")
_BETTER_BY = 1.5
"""The margin by which another known rig must fit a pair better than the last one did."""


@dataclass
class _Cameras:
    """What is known about the pairs of one pair of sizes."""

    rigs: list[Array | None]
    """The last used comes first. None stands for images that share their pixels."""
    is_new: bool = True
    mismatches: int = 0
    """The pairs in a row that did not bear out the first rig."""
    mismatching: list[Evidence] = field(default_factory=list)
    """The last few of them."""
    patience: int = 1
    """The mismatches that are worth a full search. It grows while they find nothing, so that dark scenes stay cheap."""
    grey_pairs: int = 0
    details: list[Array | None] = field(default_factory=list)
    """Of the last few grey pairs that were examined."""

    def prefer(self, rig: Array | None) -> None:
        others = [known for known in self.rigs if known is not rig]
        kept = [known for age, known in enumerate(others) if age < _MAX_RIGS - 1 or known is None]
        self.rigs = [rig, *kept]
        self.settle()

    def settle(self) -> None:
        self.mismatches, self.mismatching = 0, []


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
        _check_order(pair, cameras, encoding, source)
        if stated is not None:
            return Setup(rigs.given(stated, sizes, source), black_hot).applied(pair)

        last = cameras.rigs[:1]
        confirmed = last and spot_check.margins(pair, last)[0] >= spot_check.CONFIRMED
        with self._lock:
            if confirmed and cameras.is_new:
                # A symmetric scene can fool the spot check, so the first pair is put to the rule itself.
                _adopt([Evidence.of(pair)], sizes, cameras, source, search=False)
                last = cameras.rigs[:1]
            elif confirmed:
                cameras.settle()
                if sizes[0] != sizes[1]:
                    cameras.patience = 1
            elif cameras.rigs:
                last = _reconsider(pair, sizes, cameras, source)
            else:
                last = _first(pair, sizes, cameras, source)
            cameras.is_new = False
        return Setup(tuple(known for known in last if known is not None), black_hot).applied(pair)

    def _is_black_hot(self, pair: Pair, source: Path | str) -> bool:
        tones = Tones.of(pair) if appearance.may_be_black_hot(pair) else None
        black_hot = tones is not None and appearance.is_black_hot([tones], so_far=self._black_hot)
        if black_hot and not self._black_hot:
            resolver.announce(Setup(black_hot=True), None, source)
        self._black_hot = black_hot
        return black_hot


def _check_order(pair: Pair, cameras: _Cameras, encoding: Encoding, source: Path | str) -> None:
    """Grey pairs are judged together with the last few: each at first, and then now and then."""
    if not appearance.may_be_swapped(pair):
        return
    cameras.grey_pairs += 1
    if cameras.grey_pairs > resolver.SAMPLES and cameras.grey_pairs % _GREY_INTERVAL:
        return
    latest = appearance.detail_advantage(pair)
    cameras.details = [*cameras.details[1 - resolver.SAMPLES :], latest]
    if appearance.leans_swapped(latest):
        try:
            resolver.check_order(cameras.details, encoding, source)
        except InputError:
            cameras.grey_pairs = 0
            raise


def _first(pair: Pair, sizes: Sizes, cameras: _Cameras, source: Path | str) -> list[Array | None]:
    """The rig of images of different sizes, of which nothing is known yet."""
    evidence = Evidence.of(pair)
    setup = resolver.judge([evidence], sizes, None, _GEOMETRY_ONLY, source)
    if evidence.view:
        resolver.announce(setup, sizes, source)
        cameras.prefer(setup.rigs[0])
    return [setup.rigs[0]]


def _reconsider(pair: Pair, sizes: Sizes, cameras: _Cameras, source: Path | str) -> list[Array | None]:
    """The rig of a pair that does not bear out the last one: from the cheapest remedy to the dearest."""
    if not resolver.both_work(pair):
        return cameras.rigs[:1]
    flips = [rigs.given(name, sizes, source)[0] for name in rigs.NAMED if name != rigs.ALIGNED]
    margins = spot_check.margins(pair, [*cameras.rigs, *flips])
    of_known, of_flips = margins[: len(cameras.rigs)], margins[len(cameras.rigs) :]
    if max(of_known) > max(of_known[0], 0) + _BETTER_BY:
        cameras.prefer(cameras.rigs[int(np.argmax(of_known))])
        return cameras.rigs[:1]

    contradicted = of_known[0] < spot_check.CONTRADICTED or max(of_flips) > spot_check.CONFIRMED + _BETTER_BY
    if contradicted and _adopt([Evidence.of(pair)], sizes, cameras, source, search=False):
        return cameras.rigs[:1]

    # Another lens or a far shift shows only as silence. Between unlike cameras, as with a zoom, that is common.
    last = cameras.rigs[0]
    if sizes[0] != sizes[1] and last is not None and alignment.fits(View.of(pair), last):
        cameras.settle()
        return [last]
    cameras.mismatches += 1
    if cameras.mismatches > cameras.patience - _POOLED:
        cameras.mismatching.append(Evidence.of(pair))
    if cameras.mismatches >= cameras.patience:
        _adopt(cameras.mismatching, sizes, cameras, source, search=True)
        is_news = _differ(last, cameras.rigs[0], sizes)
        cameras.patience = 1 if is_news else min(3 * cameras.patience, _MAX_PATIENCE)
        cameras.settle()
    return cameras.rigs[:1]


def _differ(first: Array | None, second: Array | None, sizes: Sizes) -> bool:
    if first is None or second is None:
        return first is not second
    return registration.distance(first, second, *sizes) > 2 * alignment.ALIGNED_WITHIN


def _adopt(sample: list[Evidence], sizes: Sizes, cameras: _Cameras, source: Path | str, search: bool) -> bool:
    """Whether these pairs show a rig. If so, it is used from now on."""
    try:
        setup = resolver.judge(sample, sizes, None, _GEOMETRY_ONLY, source, search=search)
    except UnregisteredError:
        return False
    if not setup.rigs:
        return False
    if all(known is None for known in cameras.rigs):
        resolver.announce(setup, sizes, source)
    cameras.prefer(setup.rigs[0])
    return True
