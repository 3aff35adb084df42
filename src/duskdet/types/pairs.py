"""A visible and an infrared image of one moment, as pixels and as files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from duskdet.types.basics import Array, Size, Window, size_of

Polarity = Literal["white-hot", "black-hot"]


@dataclass(frozen=True)
class Encoding:
    """How an image's values are to be understood. Whatever is None is inferred from the pixels."""

    bands: tuple[str, ...] | None = None
    """The name of each band of a file, in its order."""
    white_level: float | None = None
    """The value of white in a visible image of more than 8 bits."""
    palette: str | None = None
    """Of a false-colour infrared picture."""
    polarity: Polarity | None = None
    min_white_level: float = 0
    """The white level of the other images of the folder, which a dark one does not reach."""


INFERRED = Encoding()
"""Nothing is stated."""


@dataclass(frozen=True, eq=False)
class Pair:
    """One moment as the two cameras saw it. Either may be absent."""

    visible: Array | None = None
    """(H, W, 3) uint8 RGB."""
    infrared: Array | None = None
    """(H, W) as the camera wrote it: integers, or floats with NaN for no data."""
    infrared_to_visible: Array | None = None
    """3x3 homography. None means that the two images share their pixels."""
    id: str = ""
    time_s: float | None = None
    content: Window | None = None
    """The part inside a blank border, if there is one."""
    ground_m: float | None = None
    """Metres of ground per pixel, where that is known. A model that was trained at another resolution rescales."""
    infrared_levels: tuple[float, float] | None = None
    """Median and spread of the infrared values, if it is a window of a map or has a mask. Then 0 is no data."""
    infrared_white: float | None = None
    """The value of white, if the infrared image is a reflectance of more than 8 bits and not a thermal image."""
    pixel_aspect: float = 1
    """A pixel's height on the ground over its width. It is 2 at 60 degrees north on a map in degrees."""
    is_window: bool = False
    """Whether it is a part of a map."""
    zoom: float = 1
    """A factor on the model's scale, chosen for frames of another size than it was trained on."""
    full_size: Size | None = None
    """Of the file, if it was read with only as many pixels as a model needs. Then it is for `prepare` alone."""

    @property
    def size(self) -> Size:
        """Of the image in whose pixels results are given."""
        if self.full_size:
            return self.full_size
        reference = self.visible if self.visible is not None else self.infrared
        assert reference is not None
        return size_of(reference)


@dataclass(frozen=True, eq=False)
class PairFiles:
    """Where a pair's pixels are."""

    id: str
    visible: Path | None = None
    infrared: Path | None = None
    stacked: Path | None = None
    rigs: tuple[Array, ...] = ()
    """Homographies that may apply. Of several, each pair takes the one that fits it best."""
    window: Window | None = None
    """The part to read, of a map."""
    encoding: Encoding = INFERRED
    ground_m: float | None = None
    """Metres of ground per pixel, from a caller that knows it. A map knows its own."""
    zoom: float = 1
    """As that of `Pair`."""

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.stacked, self.visible, self.infrared) if path]

    @property
    def path(self) -> Path:
        """The file in whose pixels results are given."""
        return self.paths[0]
