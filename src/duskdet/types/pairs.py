"""A visible and an infrared image of one moment, as pixels and as files."""

from dataclasses import dataclass
from pathlib import Path

from duskdet.types.basics import Array, Size, Window, size_of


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
    """Metres per pixel, on a map."""
    infrared_levels: tuple[float, float] | None = None
    """Median and spread of the whole map that this pair is a window of."""

    @property
    def size(self) -> Size:
        """Of the image in whose pixels results are given."""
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

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.stacked, self.visible, self.infrared) if path]

    @property
    def path(self) -> Path:
        """The file in whose pixels results are given."""
        return self.paths[0]
