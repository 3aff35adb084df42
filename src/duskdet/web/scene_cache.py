"""The decoded photos of a review. Decoding a large one takes a moment, so the next are read while the user looks."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace

from duskdet.cameras.pairs import read_pair
from duskdet.errors import InputError
from duskdet.io.images import encode
from duskdet.ops.preprocess import translation
from duskdet.reviewing.items import Photo
from duskdet.types import Camera, Window
from duskdet.web.pictures import CameraImage, Scene

OVERVIEW_SIDE = 1280
QUALITY = 92
_KEPT = 5
_PIECE_MARGIN = 64


@dataclass(frozen=True, eq=False)
class ShownPhoto:
    images: dict[Camera, CameraImage]
    extent: Window
    scale: float
    """Of the overviews."""
    overviews: dict[Camera, bytes]


class SceneCache:
    def __init__(self, photos: Sequence[Photo]) -> None:
        self._photos = photos
        self._cached: OrderedDict[int, Future[ShownPhoto]] = OrderedDict()
        self._lock = threading.Lock()
        self._readers = ThreadPoolExecutor(2)

    def get(self, index: int) -> ShownPhoto:
        return self._started(index).result()

    def prefetch(self, indices: Iterable[int]) -> None:
        for index in indices:
            self._started(index)

    def _started(self, index: int) -> Future[ShownPhoto]:
        with self._lock:
            known = self._cached.pop(index, None)
            # A file that could not be read may be there by now, as when a card is put back.
            if known is None or (known.done() and known.exception()):
                known = self._readers.submit(_read, self._photos[index])
            self._cached[index] = known
            if len(self._cached) > _KEPT:
                self._cached.popitem(last=False)
            return known


def _read(photo: Photo) -> ShownPhoto:
    if photo.piece:
        extent = photo.with_margin(_PIECE_MARGIN)
        scene = Scene.of(read_pair(replace(photo.record.files, window=extent)))
        shift = translation(*extent[:2])
        by_camera = {camera: CameraImage(image.pixels, shift) for camera, image in scene.images.items()}
    else:
        scene = Scene.of(read_pair(photo.record.files))
        by_camera, extent = scene.images, scene.extent
    if photo.shown_visible:
        visible, homography = photo.shown_visible
        # The photo can be judged without it.
        with suppress(InputError):
            image = Scene.of(read_pair(visible)).images["visible"]
            by_camera = {"visible": replace(image, homography=homography), **by_camera}
    scale = min(OVERVIEW_SIDE / max(extent[2] - extent[0], extent[3] - extent[1]), 1)
    overviews = {camera: encode(image.crop(extent, scale), quality=QUALITY) for camera, image in by_camera.items()}
    return ShownPhoto(by_camera, extent, scale, overviews)
