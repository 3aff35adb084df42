"""One sentence for a user who gave `street` a drone's frames, or `aerial` a street's.

Low scores alone prove nothing, as an empty scene has them too. It takes the photos' tags, or the other model doing
several times better on the same frames.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from duskdet.api.load import load
from duskdet.cameras.pairs import read_pair
from duskdet.errors import InputError
from duskdet.inference.batch import Outcome
from duskdet.inference.detector import Detector
from duskdet.inference.scale import for_files
from duskdet.inference.sources import Item
from duskdet.inference.zooms import side_of, strength
from duskdet.model_files import BUNDLED
from duskdet.ops.preprocess import prepare
from duskdet.ops.sampling import evenly_spaced
from duskdet.surveying.single_photos import Photos
from duskdet.types import Detections, PairFiles, Size

_OTHER = {"street": "aerial", "aerial": "street"}
_SENTENCES = {
    "street": "These frames seem to be taken from the air, and `street` knows only views from street level; "
    "`--model aerial` is made for a drone's thermal images.",
    "aerial": "These frames seem to be taken from the ground, and `aerial` knows only views from the air; "
    "`--model street` is made for them.",
}
_TAGGED_FRAMES, _COMPARED_FRAMES = 3, 12
_MIN_HEIGHT_M, _MAX_PITCH_DEG = 10, -20
_POOR_EVIDENCE = 0.2
"""Per frame. On their own kind of data the models have 0.4 to 1.2."""
_MIN_EVIDENCE, _BETTER_BY = 1.5, 4
"""What the other model must reach on the compared frames."""


class Adviser:
    """Is shown what a model finds, and then says whether another would suit the frames better."""

    def __init__(self, detector: Detector) -> None:
        folder = detector.engine.file.parent
        self._detector = detector
        self._name = folder.name if folder.parent == BUNDLED and folder.name in _OTHER else None
        self._evidence, self._frames = 0.0, 0
        self._has_other_sizes = False

    def see(self, found: Detections, size: Size) -> None:
        spec = self._detector.spec
        if self._name and spec.frame_sides:
            self._evidence += float(strength(found, spec).sum())
            self._frames += 1
            self._has_other_sizes |= round(side_of(size)) != spec.frame_sides[1]

    def watch(self, outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
        for outcome in outcomes:
            if not outcome.error:
                self.see(outcome.found, outcome.size)
            yield outcome

    def advice(self, files: Sequence[PairFiles]) -> list[str]:
        """At most one sentence. `files` are frames, not windows of maps."""
        if not self._name:
            return []
        if self._name == "street" and _tagged_as_aerial(files):
            return [_SENTENCES[self._name]]
        # Starting a second model would double the time of a small job.
        is_worth_it = self._frames >= _COMPARED_FRAMES or self._has_other_sizes
        thermal = evenly_spaced([one for one in files if one.infrared], _COMPARED_FRAMES)
        if not (thermal and is_worth_it and self._evidence < _POOR_EVIDENCE * self._frames):
            return []
        other = _evidence_of(load(BUNDLED / _OTHER[self._name], device="cpu"), thermal)
        if other < _MIN_EVIDENCE or other < _BETTER_BY * _evidence_of(self._detector, thermal):
            return []
        return [_SENTENCES[self._name]]


def _tagged_as_aerial(files: Sequence[PairFiles]) -> bool:
    items = [Item(one, "") for one in evenly_spaced(files, _TAGGED_FRAMES)]
    # Only the pose matters, so any lens will do where the tags give none.
    views = Photos.read(items, field_of_view_deg=60).views.values()
    return any(view.pose.height_m > _MIN_HEIGHT_M and view.pose.pitch_deg < _MAX_PITCH_DEG for view in views)


def _evidence_of(detector: Detector, files: Sequence[PairFiles]) -> float:
    spec, search = detector.spec, partial(detector.infer, concurrent=len(files) > 1)
    if spec.cameras == ("infrared",):
        files = [replace(one, visible=None, rigs=()) for one in files]
    zoomed, _ = for_files([replace(one, zoom=1) for one in files], [None] * len(files), spec, search)
    evidence = 0.0
    for one in zoomed:
        try:
            evidence += float(strength(search(prepare(read_pair(one, lambda _: None), spec)), spec).sum())
        except (InputError, OSError):
            continue
    return evidence
