"""The predictor: one class for every model family and runtime."""

import logging
import threading
from pathlib import Path
from typing import TYPE_CHECKING

from duskdet.cameras import alignment, pairs, rigs
from duskdet.cameras.edges import View
from duskdet.cameras.rigs import RigLike
from duskdet.errors import InputError, UsageError
from duskdet.inference.infer import infer
from duskdet.inference.runtimes import Engine
from duskdet.io.images import ImageLike
from duskdet.ops.preprocess import Canvas, prepare
from duskdet.results import drawing
from duskdet.types import Array, Backend, Detections, Pair, PairFiles, size_of

if TYPE_CHECKING:
    from PIL.Image import Image

log = logging.getLogger(__name__)


class Detector:
    """A trained model, ready to predict. Made by `duskdet.load`; safe to share between threads."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.spec = engine, engine.spec
        self.classes = list(engine.spec.classes)
        self.runtime, self.precision = engine.runtime, engine.precision
        self._backends: dict[bool, Backend] = {}
        self._rigs: dict[rigs.Sizes, tuple[Array, ...]] = {}
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"Detector({self.spec.name}, classes={self.classes}, {self.runtime}, {self.precision})"

    def predict(
        self,
        visible: ImageLike | None = None,
        infrared: ImageLike | None = None,
        *,
        stacked: ImageLike | None = None,
        rig: RigLike = None,
        min_score: float | None = None,
    ) -> Detections:
        """Find objects in one pair: paths, PIL images or RGB arrays of any size. Either camera may be left out.

        Images of equal size are taken as aligned unless a `rig` is given; others are registered.
        """
        pair = self._pair(visible, infrared, stacked, rig)
        canvas = prepare(pair, self.spec)
        for camera, fault in canvas.faults:
            log.warning("the %s image is %s, and is treated as absent", camera, fault)
        return self.infer(canvas, min_score)

    def draw(
        self,
        found: Detections,
        visible: ImageLike | None = None,
        infrared: ImageLike | None = None,
        *,
        stacked: ImageLike | None = None,
        rig: RigLike = None,
    ) -> "Image":
        """The cameras side by side, with `found` drawn on them."""
        from PIL import Image

        return Image.fromarray(
            drawing.draw(self._pair(visible, infrared, stacked, rig), found, self.spec.box_type == "points")
        )

    def infer(self, canvas: Canvas, min_score: float | None = None, concurrent: bool = False) -> Detections:
        """`concurrent` says that other threads are searching too, so each should keep to one core."""
        with self._lock:
            if concurrent not in self._backends:
                self._backends[concurrent] = self.engine.start(concurrent)
        return infer(canvas, self._backends[concurrent], self.spec, self.threshold(min_score))

    def threshold(self, min_score: float | None) -> float:
        if min_score is not None and not 0 <= min_score <= 1:
            raise UsageError(f"min_score must be between 0 and 1, not {min_score}")
        return self.spec.min_score if min_score is None else min_score

    def check_cameras(self, pair: Pair, source: Path | str) -> None:
        if all(getattr(pair, camera) is None for camera in self.spec.cameras):
            raise InputError(source, f"the model was trained on {self.spec.cameras[0]} images alone, and there is none")

    def _pair(
        self, visible: ImageLike | None, infrared: ImageLike | None, stacked: ImageLike | None, rig: RigLike
    ) -> Pair:
        given = {
            role: image
            for role, image in (("visible", visible), ("infrared", infrared), ("stacked", stacked))
            if image is not None
        }
        if not given or (stacked is not None and len(given) > 1):
            raise UsageError("give a visible and/or an infrared image, or else a stacked one")
        paths = {role: Path(image) for role, image in given.items() if isinstance(image, str | Path)}
        source = next(iter(paths.values()), "the pair")
        if len(paths) == 2 and all(map(Path.exists, paths.values())) and paths["visible"].samefile(paths["infrared"]):
            raise InputError(source, "the same file is given for both cameras")
        if len(paths) == len(given) and rig is None:
            pair = pairs.read_pair(PairFiles("", **paths), log.warning)  # type: ignore[arg-type]
        else:
            pair = pairs.as_pair(visible, infrared, stacked, notice=log.warning)
        self.check_cameras(pair, source)
        if pair.visible is None or pair.infrared is None:
            return pair
        sizes = size_of(pair.visible), size_of(pair.infrared)
        if rig is not None:
            return pairs.with_rig(pair, rigs.given(rigs.load_rig(rig), sizes, source))
        if sizes[0] == sizes[1]:
            return pair
        return pairs.with_rig(pair, self._registered(pair, sizes, source))

    def _registered(self, pair: Pair, sizes: rigs.Sizes, source: Path | str) -> tuple[Array, ...]:
        """Registering takes a moment, so the last answer for these sizes is kept while the images bear it out."""
        if (lost := rigs.without_dead_camera(pair)) is not None:
            return self._rigs.get(sizes) or lost
        view, known = View.of(pair), self._rigs.get(sizes, ())
        if not any(alignment.fits(view, rig) for rig in known):
            try:
                self._rigs[sizes] = rigs.estimated([view], source)
            except InputError:
                if not known:
                    raise
        return self._rigs[sizes]
