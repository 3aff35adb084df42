"""One file per label format. To add one, write a module with a `FORMAT` (see `base.Format`) and name it below."""

from importlib import import_module

from duskdet.datasets.formats.base import Format

MODULES = {
    "vedai": "vedai",
    "dota": "dota",
    "yolo": "yolo",
    "voc": "voc",
    "geojson": "geojson",
    "coco": "coco",
    "points": "table",
}
"""Each format's name and module. A file belongs to the first that recognises it."""


def all_formats() -> dict[str, Format]:
    return {name: import_module(f"{__name__}.{module}").FORMAT for name, module in MODULES.items()}
