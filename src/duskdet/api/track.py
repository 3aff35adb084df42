"""`track` and `track_stream`."""

import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

from duskdet.api.load import DEFAULT_MODEL, Model, as_detector
from duskdet.cameras import pairing, pairs, rigs
from duskdet.cameras.rigs import RigLike
from duskdet.errors import InputError, UsageError
from duskdet.io import files
from duskdet.machine import ordered_map
from duskdet.ops.sampling import evenly_spaced
from duskdet.progress import counted
from duskdet.results import drawing, writers
from duskdet.results.writers import Result
from duskdet.tracking import streams, video
from duskdet.types import CAMERAS, Camera, Detections, Pair, PairFiles

Source = str | Path | int | None
log = logging.getLogger(__name__)
_SAMPLED_FRAMES = 48


class _Input:
    """The pairs of two sources of one kind, registered."""

    def __init__(
        self,
        visible: Source,
        infrared: Source,
        rig: RigLike,
        fps: float | None,
        infrared_fps: float | None,
        offset_s: float,
    ) -> None:
        self.sources = {
            camera: str(source)
            for camera, source in zip(CAMERAS, (visible, infrared), strict=True)
            if source is not None
        }
        kinds = {video.is_live(source) for source in self.sources.values()}
        if len(kinds) != 1:
            raise UsageError("give a visible and/or an infrared source: both recorded, or both live")
        if min(fps or 1, infrared_fps or 1) <= 0:
            raise UsageError("a frame rate must be above 0")
        name = next(iter(self.sources.values()))
        self.live, self.fps, self.length = kinds.pop(), fps or video.DEFAULT_FPS, 0
        folders = [Path(source) for source in self.sources.values() if Path(source).is_dir()]
        if len(self.sources) == 2 and len(set(self.sources.values())) == 1 and not folders:
            raise InputError(name, "the same source is given for both cameras")
        if self.live:
            feeds = [video.LiveFeed(video.open_capture(source), camera) for camera, source in self.sources.items()]
            self.pairs = streams.registered(video.live_pairs(feeds), rig, name)
        elif len(folders) == 2 and infrared_fps is None and not offset_s:
            named = self._by_name(*folders)
            self.length = len(named)
            samples = ordered_map(pairs.read_pair, evenly_spaced(named, rigs.SAMPLES))
            self.pairs = streams.registered(ordered_map(self._read, enumerate(named)), rig, name, samples)
        else:
            rates: dict[Camera, float | None] = {"visible": fps, "infrared": infrared_fps or fps}
            opened = {camera: video.Recording(source, camera, rates[camera]) for camera, source in self.sources.items()}
            self.fps, self.length = next((each.fps, each.length) for each in opened.values())
            stream, ahead = (
                video.recorded_pairs(opened.get("visible"), opened.get("infrared"), offset_s) for _ in range(2)
            )
            self.pairs = streams.registered(stream, rig, name, islice(ahead, 4, _SAMPLED_FRAMES, 8))

    @staticmethod
    def _by_name(visible: Path, infrared: Path) -> list[PairFiles]:
        try:
            paired = pairing.pair_sources(visible, infrared)
        except InputError as error:
            raise InputError(
                error.source, f"{error.cause}; to match frames by time, give --fps and --infrared-fps"
            ) from None
        for problem in paired.problems:
            if problem.severity == "error":
                raise InputError(problem.file, problem.message)
        return paired.pairs

    def _read(self, numbered: tuple[int, PairFiles]) -> Pair:
        index, files = numbered
        pair = pairs.read_pair(files)
        return Pair(pair.visible, pair.infrared, id=pair.id, time_s=index / self.fps)

    def tracked(self, model: Model, min_score: float | None) -> Iterator[tuple[Pair, Detections]]:
        detector = as_detector(model)
        if not set(detector.spec.cameras) & set(self.sources):
            detector.check_cameras(Pair(), next(iter(self.sources.values())))
        return streams.track(detector, self.pairs, min_score, self.live, self.sources)


def track_stream(
    visible: Source = None,
    infrared: Source = None,
    *,
    model: Model = DEFAULT_MODEL,
    rig: RigLike = None,
    min_score: float | None = None,
    fps: float | None = None,
    infrared_fps: float | None = None,
    offset_s: float = 0,
) -> Iterator[tuple[Pair, Detections]]:
    """Each frame, with its detections and their `track` ids.

    The sources are videos, folders, camera numbers or URLs.
    """
    return _Input(visible, infrared, rig, fps, infrared_fps, offset_s).tracked(model, min_score)


def track(
    visible: Source = None,
    infrared: Source = None,
    *,
    out: str | Path,
    model: Model = DEFAULT_MODEL,
    draw: str | Path | None = None,
    rig: RigLike = None,
    min_score: float | None = None,
    fps: float | None = None,
    infrared_fps: float | None = None,
    offset_s: float = 0,
    seconds: float | None = None,
) -> int:
    """Write tracks as JSON Lines or MOT text, and optionally a video. Returns the number of frames.

    A live source ends after `seconds`, or at Ctrl-C; what was tracked until then is kept.
    """
    out = Path(out)
    format = writers.format_of(out, ("jsonl", "mot"))
    if draw and Path(draw).suffix.lower() not in (".mp4", ".avi", ".mkv", ".mov"):
        raise UsageError(f"{draw}: the name of the video must end in .mp4, .avi, .mkv or .mov")
    for path in filter(None, (out, draw)):
        files.ensure_new(Path(path))
    detector = as_detector(model)
    source = _Input(visible, infrared, rig, fps, infrared_fps, offset_s)
    frames, start = 0, time.monotonic()

    def written(writer: video.VideoWriter | None) -> Iterator[Result]:
        nonlocal frames
        try:
            for pair, found in counted(source.tracked(detector, min_score), source.length, "Tracking"):
                if seconds is not None and (pair.time_s or 0) >= seconds:
                    return
                if writer:
                    writer.add(drawing.draw(pair, found, detector.spec.box_type == "points"))
                frames += 1
                yield Result(pair.id, pair.size, [found], time_s=pair.time_s)
        except KeyboardInterrupt:
            if not source.live:
                raise

    with ExitStack() as stack:
        writer = stack.enter_context(video.writing(Path(draw), source.fps)) if draw else None
        writers.write(out, format, written(writer), detector.spec)
    log.info("Tracked %d frames at %.0f a second", frames, frames / (time.monotonic() - start))
    return frames
