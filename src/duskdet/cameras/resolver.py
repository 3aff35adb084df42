"""The one place where a camera set-up is worked out: its rig, the infrared polarity, and which camera is which.

`judge` is the rule. Folders, streams and single pairs differ only in the sample of pairs that they give it.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

import numpy as np

from duskdet.cameras import alignment, appearance, pairs, rigs
from duskdet.cameras.appearance import Tones
from duskdet.cameras.edges import FINE_WIDTH, View
from duskdet.cameras.rigs import Rig, RigLike, Sizes
from duskdet.errors import InputError, UnsureError
from duskdet.io import images
from duskdet.io.bands import inverted
from duskdet.machine import ordered_map
from duskdet.ops import thermal
from duskdet.ops.sampling import evenly_spaced
from duskdet.types import INFERRED, Array, Camera, Encoding, Pair, PairFiles, Size, size_of

SAMPLES = 12
_MAJORITY_OF = 3
"""The fewest images whose white level speaks for their folder."""
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Setup:
    rigs: tuple[Array, ...] = ()
    """None if the two images share their pixels. Of several, each pair takes the one that fits it best."""
    black_hot: bool = False

    def applied(self, pair: Pair) -> Pair:
        if self.black_hot and pair.infrared is not None:
            pair = replace(pair, infrared=inverted(pair.infrared))
        return pairs.with_rig(pair, self.rigs)


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the rule needs of one pair. It is small, however large the images are."""

    view: View | None
    """None if a camera is absent, or the infrared one is dead."""
    tones: Tones | None
    detail: Array | None
    """None unless both cameras give grey pictures."""

    @classmethod
    def of(cls, pair: Pair) -> "Evidence":
        view = View.of(pair) if pair.visible is not None and _works(pair.infrared) else None
        return cls(view, Tones.of(pair), appearance.detail_advantage(pair))


def sizes_of(pair: Pair) -> Sizes | None:
    return None if pair.visible is None or pair.infrared is None else (size_of(pair.visible), size_of(pair.infrared))


def _works(pixels: Array | None) -> bool:
    return pixels is not None and not thermal.fault(pixels)


def both_work(pair: Pair) -> bool:
    return _works(pair.visible) and _works(pair.infrared)


def judge(
    sample: Sequence[Evidence],
    sizes: Sizes | None,
    rig: Rig | str | None,
    encoding: Encoding,
    source: Path | str,
    fallback: tuple[Array, ...] = (),
    search: bool = True,
) -> Setup:
    """The set-up of these pairs, all of the same `sizes`. What the user stated, `rig` and `encoding`, stands.

    The rigs in `fallback` serve if none can be found and a pair fits one. For `search` see `alignment.find_rigs`.
    """
    check_order([evidence.detail for evidence in sample if evidence.view], encoding, source)
    tones = [evidence.tones for evidence in sample if evidence.tones]
    black_hot = not encoding.polarity and bool(tones) and appearance.is_black_hot(tones)
    if sizes is None:
        return Setup((), black_hot)
    if rig is not None:
        return Setup(rigs.given(rig, sizes, source), black_hot)
    views = [evidence.view for evidence in sample if evidence.view]
    if not views:
        # A dead camera is never looked at, so any rig will do.
        return Setup(fallback or rigs.given(rigs.ALIGNED, sizes, source), black_hot)
    try:
        return Setup(alignment.find_rigs(views, search), black_hot)
    except UnsureError as error:
        if any(alignment.fits(view, known) for view in views for known in fallback):
            return Setup(fallback, black_hot)
        raise UnregisteredError(
            source,
            f"the images ({rigs.describe(sizes)}) cannot be registered: {error}. Make a rig with "
            f"`duskdet register --points`, or set the rig to '{rigs.ALIGNED}' if both show exactly the same view",
        ) from None


def check_order(details: Sequence[Array | None], encoding: Encoding, source: Path | str) -> None:
    vouched_for = encoding.polarity or encoding.palette
    if not vouched_for and appearance.are_swapped(details):
        raise InputError(source, f"is grey and far less sharp than the infrared image: {pairs.SWAPPED}")


class UnregisteredError(InputError):
    """Images of different sizes show no alignment."""


def announce(setup: Setup, sizes: Sizes | None, source: Path | str, rig_stated: bool = False) -> None:
    if setup.rigs and sizes and not rig_stated:
        log.info("%s: the cameras are %s (%s)", source, rigs.name_of(setup.rigs, sizes), rigs.describe(sizes))
    if setup.black_hot:
        log.info("%s: the infrared pictures are black-hot, and are inverted", source)


def resolve_stream(
    stream: Iterable[Pair],
    rig: RigLike,
    source: str,
    samples: Iterable[Pair] | None = None,
    encoding: Encoding = INFERRED,
) -> Iterator[Pair]:
    """The frames with their set-up, judged from `samples` or else from the first frames in which the cameras work."""
    stated = None if rig is None else rigs.load_rig(rig)
    setups: dict[Sizes | None, Setup] = {}
    black_hot = False
    stream = iter(stream)
    for pair in stream:
        ahead: list[Pair] = []
        sizes = sizes_of(pair)
        if sizes not in setups and _is_informative(pair) and (sizes or not setups):
            frames: Iterable[Pair] = [pair]
            needs_rig = sizes is not None and stated is None
            if needs_rig or appearance.may_be_black_hot(pair) or appearance.may_be_swapped(pair):
                ahead = list(islice(stream, SAMPLES)) if samples is None else []
                frames = chain([pair], ahead, samples or ())
            alike = [Evidence.of(frame) for frame in frames if sizes_of(frame) == sizes and _is_informative(frame)]
            setups[sizes], samples = judge(evenly_spaced(alike, SAMPLES), sizes, stated, encoding, source), None
            announce(setups[sizes], sizes, source, rig_stated=stated is not None)
            black_hot = setups[sizes].black_hot
        for frame in (pair, *ahead):
            sizes = sizes_of(frame)
            setup = setups.get(sizes) or judge([], sizes, stated, encoding, source)
            yield replace(setup, black_hot=black_hot).applied(frame)


def _is_informative(pair: Pair) -> bool:
    return _works(pair.infrared) if pair.visible is None else both_work(pair)


def resolve_files(
    sized: Mapping[PairFiles, Mapping[Camera, Size]], rig: RigLike
) -> dict[PairFiles, PairFiles | InputError]:
    """Each pair with its rigs and inferred encoding, or the reason why it cannot be used.

    Pairs are grouped by folder and image sizes, and each group is judged from a sample. The sizes are needed for
    pairs of two files only.
    """
    stated = None if rig is None else rigs.load_rig(rig)
    groups = defaultdict(list)
    for files, sizes in sized.items():
        roles = bool(files.visible), bool(files.infrared)
        both = (sizes["visible"], sizes["infrared"]) if all(roles) else None
        groups[both, roles, files.path.parent, files.encoding].append(files)
    resolved: dict[PairFiles, PairFiles | InputError] = {}
    known: dict[Sizes | None, tuple[Array, ...]] = {}
    # Large groups first: a small one that is undecided borrows their answer.
    for (both, *_), members in sorted(groups.items(), key=lambda group: -len(group[1])):
        maps = _maps_among(members) if both else []
        resolved |= {files: _with_stated_rig(files, stated) for files in maps}
        if not (members := [files for files in members if files not in resolved]):
            continue
        try:
            placed = _resolve_group(members, both, stated, known.get(both, ()))
            known.setdefault(both, placed[0].rigs)
            resolved |= dict(zip(members, placed, strict=True))
        except InputError as error:
            resolved |= {files: InputError(files.path, error.cause) for files in members}
    return resolved


def _resolve_group(
    members: list[PairFiles], sizes: Sizes | None, rig: Rig | str | None, fallback: tuple[Array, ...]
) -> list[PairFiles]:
    first = members[0]
    if not first.infrared and (len(members) < _MAJORITY_OF or _has_8_bits(first)):
        return members
    readings = [reading for reading in ordered_map(_read, evenly_spaced(members, SAMPLES)) if reading]
    sample = [evidence for evidence, _ in readings]
    setup = judge(sample, sizes, rig, first.encoding, first.path, fallback)
    announce(setup, sizes, first.path, rig_stated=rig is not None)

    encoding = first.encoding
    whites = [white for _, white in readings]
    if len(whites) >= _MAJORITY_OF and whites.count(max(whites)) > len(whites) / 2 and max(whites) > 255:
        encoding = replace(encoding, min_white_level=max(whites))
    black_hot = [setup.black_hot] * len(members)
    if not encoding.polarity and appearance.has_both_polarities([each.tones for each in sample if each.tones]):
        black_hot = list(_polarity_of_each(members))
    encodings = {False: encoding, True: replace(encoding, polarity="black-hot")}
    return [
        replace(files, rigs=setup.rigs, encoding=encodings[inverts])
        for files, inverts in zip(members, black_hot, strict=True)
    ]


def _polarity_of_each(members: Sequence[PairFiles]) -> Iterator[bool]:
    """For a folder in which somebody switched the polarity."""
    black_hot = False
    for reading in ordered_map(_read, members):
        if reading and (tones := reading[0].tones):
            black_hot = appearance.is_black_hot([tones], so_far=black_hot)
        yield black_hot


def _read(files: PairFiles) -> tuple[Evidence, float] | None:
    """With the white level of the visible image. A file that cannot be read is reported where it is used."""
    try:
        if opened := pairs.open_map(files):
            with closing(opened):
                if pairs.is_large(opened):
                    return None
        bands = pairs.bands_of_files(files, lambda size: FINE_WIDTH / min(size))
        colours = bands["stacked"].as_stacked if files.stacked else bands.get("visible")
        white = colours.white if colours else 0
        # The bands of one file come from one instrument, and a map's infrared band holds measurements.
        if not files.infrared or bands["infrared"].pixel_m:
            return Evidence(None, None, None), white
        return Evidence.of(pairs.from_bands(bands)), white
    except InputError:
        return None


def _has_8_bits(files: PairFiles) -> bool:
    with suppress(InputError):
        return images.has_8_bits(files.path)
    return False


def _maps_among(members: Sequence[PairFiles]) -> list[PairFiles]:
    """Those whose coordinates lay the cameras over each other, or that are read by window."""

    def is_map(files: PairFiles) -> bool:
        try:
            opened = pairs.open_map(files)
        except InputError:
            # Maps that cannot be laid over each other are no pictures to register. Reading them will say why.
            return True
        if opened:
            opened.close()
        return opened is not None

    if not any(map(is_map, evenly_spaced(members, SAMPLES))):
        return []
    return [files for files in members if is_map(files)]


def _with_stated_rig(files: PairFiles, rig: Rig | str | None) -> PairFiles | InputError:
    """A stated rig takes the place of the infrared map's coordinates. Those of the visible map still hold."""
    if rig is None or not (files.visible and files.infrared):
        return files
    try:
        sizes = images.displayed_size(files.visible), images.displayed_size(files.infrared)
        return replace(files, rigs=rigs.given(rig, sizes, files.path) or (np.eye(3),))
    except InputError as error:
        return error
