"""How a public data set departs from the ordinary layouts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Layout:
    name: str | None
    paths: Sequence[Path]
    """The files to use."""
    ordinary_name: Callable[[str], str] | None = None
    """Translates the name of a folder, or of a file without its extension: `trainimgr` means `train_ir`.

    A label file's name may become a path.
    """
    split_lists: Mapping[str, Path] = field(default_factory=dict)
    """The file that lists the images of each split."""
    split_of: Callable[[Path], str | None] | None = None
    """The split of an image, where no list gives it."""
    region_names: frozenset[str] = frozenset()
    """The class names that stand for regions to ignore."""
    has_unpaired_images: bool = False
    """Whether the cameras' images are mostly of different moments, by design."""

    def translated(self, parts: Sequence[str]) -> Sequence[str]:
        if self.ordinary_name is None:
            return parts
        return [piece for part in parts for piece in self.ordinary_name(part).split("/")]
