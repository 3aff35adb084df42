"""Where tracked objects are on the ground, in a drone's video."""

import logging
from pathlib import Path

import numpy as np

from duskdet.errors import InputError
from duskdet.ops import boxes
from duskdet.surveying.pose import Lens, locate
from duskdet.tracking import addresses
from duskdet.tracking.settings import RigSettings
from duskdet.tracking.subtitles import Subtitle, Subtitles
from duskdet.types import Camera, Detections, Pair, size_of

log = logging.getLogger(__name__)


class GroundLocator:
    """`camera` is the one whose video the subtitles belong to."""

    def __init__(self, subtitles: Subtitles, camera: Camera, settings: RigSettings) -> None:
        self._subtitles, self._camera, self._field_of_view = subtitles, camera, settings.field_of_view
        self._offset_s = settings.offset_s if camera == "infrared" and settings.visible else 0
        self._warned = False

    def positions(self, pair: Pair, found: Detections) -> list[dict[str, float]]:
        """For each detection its longitude and latitude, or nothing where these are unknown."""
        picture = getattr(pair, self._camera)
        subtitle = self._subtitles.at((pair.time_s or 0) - self._offset_s) if len(found) else None
        lens = self._lens(subtitle, size_of(picture)) if subtitle and picture is not None else None
        if subtitle is None or lens is None:
            return []
        # Seen from above, an object stands under the middle of its box; seen from the side, at the box's foot.
        sideways = np.cos(np.radians(subtitle.pose.pitch_deg))
        feet = found.centres.astype(float)
        feet[:, 1] += sideways * (found.xyxy[:, 3] - feet[:, 1])
        if self._camera == "infrared" and pair.infrared_to_visible is not None:
            feet = boxes.project(feet, np.linalg.inv(pair.infrared_to_visible))
        places = locate(subtitle.pose, lens, feet).round(7).tolist()
        return [{} if np.isnan(east) else {"longitude": east, "latitude": north} for east, north in places]

    def _lens(self, subtitle: Subtitle, size: tuple[int, int]) -> Lens | None:
        if self._field_of_view:
            unzoomed = Lens.from_field_of_view(self._field_of_view, size)
            return Lens(size=size, focal_px=unzoomed.focal_px * subtitle.zoom)
        if subtitle.focal_mm:
            return Lens.from_equivalent(subtitle.focal_mm * subtitle.zoom, size)
        if not self._warned:
            log.warning("%s: has no focal length; for ground positions, give --field-of-view", self._subtitles.path)
            self._warned = True
        return None


def ground_locator(settings: RigSettings) -> GroundLocator | None:
    """From the subtitle file that was named, or else from one that lies beside either video."""
    beside = {camera: path for camera, source in settings.sources.items() if (path := _subtitles_beside(source))}
    if settings.srt:
        if any(map(addresses.is_device, settings.sources.values())):
            raise InputError(settings.srt, "can only go with a recording")
        same_name = [camera for camera, source in settings.sources.items() if Path(source).stem == settings.srt.stem]
        return GroundLocator(Subtitles(settings.srt), [*same_name, *settings.sources][0], settings)
    for camera, path in beside.items():
        try:
            locator = GroundLocator(Subtitles(path), camera, settings)
        except InputError as error:
            log.warning("%s, so it gives no ground positions", error)
            continue
        log.info("%s: gives the ground positions", path)
        return locator
    return None


def _subtitles_beside(source: str) -> Path | None:
    if addresses.may_be_live(source) or not Path(source).is_file():
        return None
    return next((path for suffix in (".SRT", ".srt") if (path := Path(source).with_suffix(suffix)).is_file()), None)
