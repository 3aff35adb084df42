"""One file per label format. To add one, write a module with a `FORMAT` (see `base.Format`) and name it below."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from duskdet.datasets.formats.base import Format

MODULES = {
    "kaist": "kaist",
    "mot": "mot",
    "visdrone": "visdrone",
    "vedai": "vedai",
    "dota": "dota",
    "kitti": "kitti",
    "yolo": "yolo",
    "keras": "keras",
    "cvat": "cvat",
    "labelme-xml": "labelme_xml",
    "voc": "voc",
    "labelme": "labelme",
    "jsonl": "json_lines",
    "geojson": "gis",
    "label-studio": "label_studio",
    "datumaro": "datumaro",
    "createml": "createml",
    "flir": "flir",
    "coco": "coco",
    "open-images": "open_images",
    "csv": "box_table",
    "points": "table",
}
"""Each format's name and module. A file belongs to the first that recognises it."""


def all_formats() -> dict[str, "Format"]:
    return {name: import_module(f"{__name__}.{module}").FORMAT for name, module in MODULES.items()}
