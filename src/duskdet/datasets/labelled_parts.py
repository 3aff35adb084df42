"""Limiting each map to the part that was labelled. The rest must not be learnt or scored as background."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from duskdet.datasets.areas import Area
from duskdet.datasets.folder import DataFolder, ImagePair
from duskdet.datasets.formats.base import warning
from duskdet.datasets.formats.gis import LAYER_SUFFIXES
from duskdet.datasets.inferences import Inference
from duskdet.datasets.map_pieces import is_large
from duskdet.datasets.problems import as_problem
from duskdet.datasets.records import Labelled
from duskdet.errors import InputError
from duskdet.types import Problem, Record

_HOW_TO_STATE = "an area layer says where it is labelled, and `unlabelled: background` that all of it is"


@dataclass(frozen=True, eq=False)
class LabelledParts:
    """Adds what it finds to `problems` and `inferences`."""

    folder: DataFolder
    problems: list[Problem]
    inferences: list[Inference]

    def limit(self, one: Labelled, is_map: bool) -> Record | None:
        """The record with what nobody labelled as ignored regions, or None if that is all of it."""
        from_layers = any(claim.content.from_layer for claim in one.claims)
        if not (is_map or from_layers):
            return one.record
        outline = one.claims[0].content.area if from_layers else self._areas_beside_other_formats.get(one.pair)
        if outline is not None:
            return self._inside(outline, one.record)
        if self.folder.description.unlabelled == "background" or any(claim.content.is_complete for claim in one.claims):
            return one.record
        # A small map with labels in pixels was opened in a labelling tool, and seen whole.
        if from_layers or (is_large(one.record) and len(one.record.labels)):
            return self._around_its_labels(one.record)
        return one.record

    def _inside(self, outline: Any, record: Record) -> Record:
        import shapely

        shapely.prepare(outline)
        inside = shapely.intersects_xy(outline, record.labels.centres)
        if outside := np.count_nonzero(~inside):
            cause = f"{outside} labels lie outside the labelled area and are left out"
            self.problems.append(warning(record.files.path, cause))
        return _ignoring_the_rest(replace(record, labels=record.labels[inside]), Area.inside(outline, record.size))

    def _around_its_labels(self, record: Record) -> Record | None:
        area = Area.around(np.concatenate([record.labels.xyxy, record.hard_negatives]), record.size)
        if area.share == 1:
            return record
        self.inferences.append(Inference("labelled_area", "around the labels", "no layer outlines it"))
        if area.share == 0:
            self.problems.append(warning(record.files.path, f"has no labels, and is left out; {_HOW_TO_STATE}"))
            return None
        percent = min(max(round(100 * area.share), 1), 99)
        cause = f"its labels reach over {percent}% of it, and the rest is neither learnt nor scored"
        self.problems.append(warning(record.files.path, f"{cause}; {_HOW_TO_STATE}"))
        return _ignoring_the_rest(record, area)

    @cached_property
    def _areas_beside_other_formats(self) -> Mapping[ImagePair, Any]:
        has_layers = any(path.suffix.lower() in LAYER_SUFFIXES for path in self.folder.other_files)
        if not (has_layers or self.folder.description.labelled_area):
            return {}
        from duskdet.datasets.vectors import roles

        try:
            layers = roles.lone_area_layers(self.folder)
        except InputError as error:
            self.problems.append(as_problem(error))
            return {}
        self.inferences.extend(roles.inferences_of(layers, self.folder))
        return roles.joined(roles.outlines_of(layers))


def _ignoring_the_rest(record: Record, area: Area) -> Record:
    return replace(record, ignored_regions=np.concatenate([record.ignored_regions, area.rest()]))
