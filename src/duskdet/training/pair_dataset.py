"""Labelled pairs as a torch data set, for training loops of a user's own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from duskdet.cameras.pairs import read_pair
from duskdet.models.blocks import as_input
from duskdet.models.families import preset_spec
from duskdet.ops.preprocess import prepare
from duskdet.training.planning import thermal_rule
from duskdet.types import Detections, Record


class Sample(dict[str, Any]):
    """One pair, or a batch of them. Its keys can be read as attributes too."""

    visible: Tensor
    """(3, H, W) from 0 to 1; all 0 if the camera is absent."""
    infrared: Tensor
    """(1, H, W), likewise: registered onto the visible image, and through the thermal rule."""
    labels: Detections
    """In the pixels of these tensors. In a batch, a list with one entry for each pair."""
    id: str

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in self:
                return self[name]
            raise AttributeError(name)


def _as_list(batch: Sequence[Detections], **_: object) -> list[Detections]:
    return list(batch)


# The way that torch documents for teaching its default collate function a new type.
torch.utils.data._utils.collate.default_collate_fn_map[Detections] = _as_list


class RecordDataset(Dataset[Sample]):
    def __init__(self, records: Sequence[Record], classes: tuple[str, ...], pixel_scale: float) -> None:
        self.classes = list(classes)
        self._records = records
        on_map = any(record.ground_m for record in records)
        self._spec = preset_spec("dusk-n", classes).replace(pixel_scale=pixel_scale, thermal=thermal_rule(on_map))

    def __len__(self) -> int:
        return len(self._records)

    def __getitem__(self, index: int) -> Sample:
        record = self._records[index]
        canvas = prepare(read_pair(record.files), self._spec)
        image = as_input(torch.from_numpy(canvas.pixels)[None])[0].contiguous()
        labels = replace(canvas.from_image(record.labels), classes=self._spec.classes)
        return Sample(visible=image[:3], infrared=image[3:], labels=labels, id=record.files.id)

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        """What `DataLoader` asks for. Smaller images are padded at the right and bottom, so that the batch stacks."""
        samples = [self[index] for index in indices]
        height, width = (max(sample.visible.shape[axis] for sample in samples) for axis in (1, 2))
        for sample in samples:
            for camera in ("visible", "infrared"):
                _, own_height, own_width = sample[camera].shape
                sample[camera] = F.pad(sample[camera], (0, width - own_width, 0, height - own_height))
        return samples
