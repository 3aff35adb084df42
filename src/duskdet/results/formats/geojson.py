"""GeoJSON: polygons or points in WGS 84."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from duskdet.ops import boxes
from duskdet.results.rows import Result, open_text, rounded, rows, write_json_array
from duskdet.spec import ModelSpec


def write(path: Path, results: Iterable[Result], spec: ModelSpec) -> None:
    def features(result: Result) -> Iterator[list[dict[str, Any]]]:
        assert result.georeference is not None
        for part in filter(None, result.parts):
            if spec.box_type == "points":
                kind, shapes = "Point", result.georeference.to_lonlat(part.centres)
            else:
                rings = result.georeference.to_lonlat(boxes.corners_of(part)[:, [0, 1, 2, 3, 0]])
                along, across = rings[:, 1] - rings[:, 0], rings[:, 2] - rings[:, 1]
                clockwise = along[:, 0] * across[:, 1] < along[:, 1] * across[:, 0]
                kind, shapes = "Polygon", np.where(clockwise[:, None, None], rings[:, ::-1], rings)[:, None]
            yield [
                {
                    "type": "Feature",
                    "geometry": {"type": kind, "coordinates": shape},
                    "properties": {"id": result.id, **row},
                }
                for shape, row in zip(rounded(shapes, 8), rows(part), strict=True)
            ]

    with open_text(path) as stream:
        stream.write('{"type": "FeatureCollection", "features": ')
        write_json_array(stream, (batch for result in results for batch in features(result)))
        stream.write("}\n")
