"""The predictor: one class for every model family and runtime."""

import logging
import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from duskdet.cameras import pairs
from duskdet.cameras.encoding import stated
from duskdet.cameras.memory import SetupMemory
from duskdet.cameras.rigs import RigLike
from duskdet.errors import InputError, UsageError
from duskdet.inference.infer import infer
from duskdet.inference.runtimes import Engine
from duskdet.inference.scale import ScaleMemory
from duskdet.io.images import ImageLike
from duskdet.ops.preprocess import Canvas, prepare
from duskdet.results import drawing
from duskdet.types import Backend, Detections, Encoding, Pair, PairFiles, Polarity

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
        self._setups = SetupMemory()
        self._scales = ScaleMemory()
        self._warned: set[str] = set()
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
        ground_m: float | None = None,
        bands: str | Sequence[str] | None = None,
        white_level: float | None = None,
        palette: str | None = None,
        polarity: Polarity | None = None,
    ) -> Detections:
        """Find objects in one pair: paths, PIL images or RGB arrays of any size. Either camera may be left out.

        The two images are registered unless a `rig` is given. `ground_m` is the metres of ground per pixel, for a
        model that was trained at a known resolution. The last four are inferred from the pixels unless stated.
        """
        pair = self._pair(visible, infrared, stacked, rig, stated(bands, white_level, palette, polarity))
        if ground_m is not None:
            if not ground_m > 0:
                raise UsageError(f"ground_m must be above 0, not {ground_m}")
            pair = replace(pair, ground_m=ground_m)
        canvas = prepare(self._scales.zoomed(pair, self.spec, self.infer), self.spec)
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
        bands: str | Sequence[str] | None = None,
        white_level: float | None = None,
        palette: str | None = None,
        polarity: Polarity | None = None,
    ) -> "Image":
        """The cameras side by side, with `found` drawn on them."""
        from PIL import Image

        pair = self._pair(visible, infrared, stacked, rig, stated(bands, white_level, palette, polarity))
        return Image.fromarray(drawing.draw(pair, found, self.spec.box_type == "points"))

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
        self,
        visible: ImageLike | None,
        infrared: ImageLike | None,
        stacked: ImageLike | None,
        rig: RigLike,
        encoding: Encoding,
    ) -> Pair:
        given = [image for image in (visible, infrared, stacked) if image is not None]
        if not given or (stacked is not None and len(given) > 1):
            raise UsageError("give a visible and/or an infrared image, or else a stacked one")
        paths = [Path(image) if isinstance(image, str | Path) else None for image in (visible, infrared, stacked)]
        named = [path for path in paths if path]
        source = named[0] if named else "the pair"
        if len(named) == 2 and all(map(Path.exists, named)) and named[0].samefile(named[1]):
            raise InputError(source, "the same file is given for both cameras")
        opened = None
        if len(named) == len(given) and rig is None:
            opened = pairs.open_map(PairFiles("", paths[0], paths[1], paths[2], encoding=encoding))
        if opened:
            with closing(opened):
                pair = opened.read()
        else:
            pair = pairs.as_pair(visible, infrared, stacked, notice=self._warn_once, encoding=encoding)
        self.check_cameras(pair, source)
        # A map's coordinates lay its cameras over each other, and so does being in one file.
        if opened or (stacked is not None and rig is None):
            return pair
        return self._setups.resolve(pair, rig, encoding, source)

    def _warn_once(self, notice: InputError) -> None:
        if notice.cause not in self._warned:
            self._warned.add(notice.cause)
            log.warning("%s", notice)
