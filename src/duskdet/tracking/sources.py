"""A rig's sources as one stream of registered pairs, whether they are recorded or live."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from duskdet.cameras.resolver import SAMPLES, resolve_stream
from duskdet.errors import InputError, UsageError
from duskdet.ops.sampling import evenly_spaced
from duskdet.tracking import addresses, recordings
from duskdet.tracking.decoding import configure_ffmpeg, open_decoder
from duskdet.tracking.frames import FrameConverter
from duskdet.tracking.health import FreezeWatch
from duskdet.tracking.live import LiveCameras, LiveFeed
from duskdet.tracking.recordings import DEFAULT_FPS, Folder, Recording, Video
from duskdet.tracking.settings import RigSettings
from duskdet.types import Camera, Pair

Watched = tuple[Pair, Camera | None]
"""A pair, and the camera that has frozen, if one has."""
_SAMPLED_FRAMES = range(4, 48, 8)
_CLOSING_S = 2
_REGISTER_AGAIN_S = 60
log = logging.getLogger(__name__)


class RecordedSources:
    live = False
    dropped = 0

    def __init__(self, settings: RigSettings, probed: dict[Camera, Video]) -> None:
        self.errors: list[InputError] = []
        """Of the files that could not be read."""
        sources = settings.sources
        folders = [Path(source) for source in sources.values() if Path(source).is_dir()]
        if len(folders) == 2 and settings.infrared_fps is None and not settings.offset_s:
            named = recordings.match_names(folders[0], folders[1], settings.encoding)
            self.fps, self.length = settings.fps or DEFAULT_FPS, len(named)
            pairs = recordings.pairs_by_name(named, self.fps, self._note)
            samples = recordings.pairs_by_name(evenly_spaced(named, SAMPLES), self.fps, None)
        else:
            opened = {camera: probed.get(camera) or self._open(settings, camera) for camera in sources}
            _set_rates(opened, settings)
            first = next(iter(opened.values()))
            self.fps, self.length = first.fps or DEFAULT_FPS, first.length
            pairs = recordings.pairs_by_time(opened, settings.offset_s)
            samples = _early_frames(opened, settings.offset_s)
        self._pairs = _resolved(pairs, settings, samples)

    def prepare(self, warm_up: Callable[[Pair], object]) -> None:
        """A recording waits for its reader, so there is nothing to do ahead."""

    def pairs(self, origin_s: float) -> Iterator[Watched]:
        return self._pairs

    def close(self) -> None:
        """Its files close with the last reference to its pairs."""

    def _open(self, settings: RigSettings, camera: Camera) -> Recording:
        source = settings.sources[camera]
        if Path(source).is_dir():
            return Folder(source, camera, settings.encoding, self._note)
        with closing(open_decoder(source, camera)) as decoder:
            return Video(source, camera, settings.encoding, decoder.fps, decoder.length)

    def _note(self, error: InputError) -> None:
        log.warning("%s", error)
        self.errors.append(error)


def _set_rates(opened: dict[Camera, Recording], settings: RigSettings) -> None:
    """A rate that the user gives overrides a file's own. `fps` serves for both cameras where their rates are alike."""
    visible, infrared = opened.get("visible"), opened.get("infrared")
    if infrared:
        if not visible or isinstance(infrared, Folder) or (infrared.fps and infrared.fps == visible.fps):
            infrared.fps = settings.fps or infrared.fps
        infrared.fps = settings.infrared_fps or infrared.fps
    if visible:
        visible.fps = settings.fps or visible.fps
    for recording in opened.values():
        if recording.fps is None:
            option = "--infrared-fps" if visible and recording is infrared else "--fps"
            raise InputError(recording.name, f"has no time stamps, so its frame rate is unknown; give it with {option}")


def _early_frames(opened: dict[Camera, Recording], offset_s: float) -> Iterator[Pair]:
    """To register the cameras from. Nothing is decoded unless they are asked for."""
    with closing(recordings.pairs_by_time(opened, offset_s, report=False)) as pairs:
        yield from islice(pairs, _SAMPLED_FRAMES.start, _SAMPLED_FRAMES.stop, _SAMPLED_FRAMES.step)


class LiveSources:
    live = True
    length = 0

    def __init__(self, settings: RigSettings) -> None:
        arrived = threading.Condition()
        self.feeds: dict[Camera, LiveFeed] = {}
        for camera, source in settings.sources.items():
            name = addresses.shown(source)
            connect = partial(open_decoder, source, camera)
            self.feeds[camera] = LiveFeed(name, connect, FrameConverter(name, camera, settings.encoding), arrived)
        self._settings, self._cameras = settings, LiveCameras(self.feeds, arrived)
        self._pairs = _resolved(self._cameras.pairs(), settings)
        self._unregistered: list[InputError] = []

    @property
    def fps(self) -> float:
        """For the drawn video. Some streams state the rate of their clock."""
        stated = next(iter(self.feeds.values())).fps
        return self._settings.fps or (stated if stated and stated <= 240 else DEFAULT_FPS)

    @property
    def dropped(self) -> int:
        return self._cameras.dropped

    @property
    def errors(self) -> list[InputError]:
        """Of the cameras that have never sent a frame, and of the last registration that failed."""
        silent = [feed for feed in self.feeds.values() if feed.newest_s is None]
        errors = [InputError(feed.name, getattr(feed.error, "cause", "has sent no frame")) for feed in silent]
        return errors + self._unregistered

    def wait_until_tried(self) -> None:
        for feed in self.feeds.values():
            feed.tried.wait()

    def prepare(self, warm_up: Callable[[Pair], object]) -> None:
        """Register the cameras and start the model, each of which takes longer than frames can wait."""
        for pair, _ in islice(self._pairs, 1):
            if pair.visible is not None or pair.infrared is not None:
                warm_up(pair)

    def pairs(self, origin_s: float) -> Iterator[Watched]:
        """From `origin_s` on the monotonic clock, which becomes time 0. Dropped frames keep their numbers."""
        self._cameras.forget_drops()
        count, warned = 0, False
        for pair, frozen in self._lasting():
            time_s = (pair.time_s or 0) - origin_s
            if time_s < 0:
                continue
            if self.dropped and not warned:
                log.warning("%s: frames come faster than detection runs, so some are dropped", _name(self._settings))
                warned = True
            if pair.visible is None and pair.infrared is None:
                yield replace(pair, time_s=time_s), None
            else:
                yield replace(pair, id=f"{count + self.dropped:06d}", time_s=time_s), frozen
                count += 1

    def close(self) -> None:
        self._cameras.close()

    def _lasting(self) -> Iterator[Watched]:
        """A camera that joins late, or sees little at first light, may not register. That must not end the run."""
        while True:
            try:
                yield from self._pairs
                return
            except InputError as error:
                log.warning("%s; using the visible camera alone for %d s", error, _REGISTER_AGAIN_S)
                self._unregistered = [error]
            until_s = time.monotonic() + _REGISTER_AGAIN_S
            for pair in self._cameras.pairs():
                yield replace(pair, infrared=None), None
                if time.monotonic() > until_s:
                    break
            self._pairs = _resolved(self._cameras.pairs(), self._settings)


Sources = RecordedSources | LiveSources


def open_sources(rig_settings: list[RigSettings]) -> list[Sources]:
    """All cameras connect at once. Those that do not answer are tried again later, unless none answers."""
    for settings in rig_settings:
        _check(settings)
        for source in settings.sources.values():
            configure_ffmpeg(source)
    connecting = [LiveSources(settings) if _may_be_live(settings) else None for settings in rig_settings]
    try:
        opened = [_settled(settings, live) for settings, live in zip(rig_settings, connecting, strict=True)]
        errors = [error for sources in opened for error in sources.errors]
        if len(errors) == sum(len(settings.sources) for settings in rig_settings):
            raise errors[0]
    except BaseException:
        close_sources(filter(None, connecting))
        raise
    for error in errors:
        log.warning("%s; going on without it, and trying again", error)
    return opened


def close_sources(opened: Iterable[Sources]) -> None:
    feeds: list[LiveFeed] = []
    for sources in opened:
        sources.close()
        if isinstance(sources, LiveSources):
            feeds += sources.feeds.values()
    deadline_s = time.monotonic() + _CLOSING_S
    for feed in feeds:
        feed.join(max(deadline_s - time.monotonic(), 0))


def _may_be_live(settings: RigSettings) -> bool:
    return any(map(addresses.may_be_live, settings.sources.values()))


def _check(settings: RigSettings) -> None:
    if settings.visible is not None and settings.visible == settings.infrared and not Path(settings.visible).is_dir():
        raise InputError(_name(settings), "the same source is given for both cameras")
    for source in settings.sources.values():
        if not addresses.may_be_live(source) and not Path(source).exists():
            raise InputError(addresses.shown(source), "no such file or folder")
    if len(set(map(addresses.may_be_live, settings.sources.values()))) > 1:
        raise UsageError("give sources of one kind: both files or folders, or both URLs or cameras")


def _settled(settings: RigSettings, live: LiveSources | None) -> Sources:
    """URLs of files are read like files: every frame, and once."""
    if live is None:
        return RecordedSources(settings, {})
    live.wait_until_tried()
    files = {camera: feed for camera, feed in live.feeds.items() if feed.length}
    if not files:
        return live
    close_sources([live])
    if len(files) < len(live.feeds):
        failed = [feed.error for feed in live.feeds.values() if isinstance(feed.error, InputError)]
        raise failed[0] if failed else UsageError("one URL is a file and the other is live; give sources of one kind")
    videos = {
        camera: Video(settings.sources[camera], camera, settings.encoding, feed.fps, feed.length)
        for camera, feed in files.items()
    }
    return RecordedSources(settings, videos)


def _name(settings: RigSettings) -> str:
    return addresses.shown(next(iter(settings.sources.values())))


def _resolved(pairs: Iterable[Pair], settings: RigSettings, samples: Iterable[Pair] | None = None) -> Iterator[Watched]:
    """Freezing is judged first, while a slower camera's frame that serves twice is still the same array."""
    watch, verdicts = FreezeWatch(), deque[Camera | None]()

    def watched() -> Iterator[Pair]:
        for pair in pairs:
            verdicts.append(watch.frozen(pair))
            yield pair

    for pair in resolve_stream(watched(), settings.rig, _name(settings), samples, settings.encoding):
        yield pair, verdicts.popleft()
