"""GeoJSON, GeoPackage and shapefile layers, placed on maps by their coordinates.

The work is done in `datasets.vectors`, whose libraries are loaded only for a folder that has such files.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path

from duskdet.datasets.folder import DataFolder
from duskdet.datasets.formats.base import Format, LabelFile

LAYER_SUFFIXES = (".gpkg", ".shp", ".geojson")


def recognises(path: Path, start: str) -> bool:
    return path.suffix.lower() != ".json" or '"Feature' in start


def read(paths: Sequence[Path], folder: DataFolder) -> Mapping[Path, LabelFile]:
    from duskdet.datasets.vectors.reading import read_files

    return read_files(paths, folder)


FORMAT = Format((*LAYER_SUFFIXES, ".json"), recognises, read_together=read, files_add_up=True)
