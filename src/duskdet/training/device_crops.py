"""The fast recipe's batches, cut on the GPU from images that stay in its memory. A CPU could not keep up with it."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from duskdet.training.augmentation import Faults
from duskdet.training.cache import Cached
from duskdet.training.crops import CropSampler
from duskdet.types import Array

_MAX_MEMORY_SHARE = 0.4
"""Of the free memory. The network needs the rest."""


def fits_on(device: torch.device, cache: Sequence[Cached]) -> bool:
    if device.type != "cuda":
        return False
    return sum(image.pixels.nbytes for image in cache) < _MAX_MEMORY_SHARE * torch.cuda.mem_get_info(device)[0]


class DeviceCropSampler(CropSampler):
    """Draws the same crops as `CropSampler`, apart from rounding."""

    def to(self, device: torch.device) -> Self:
        """Copy all images into one table of pixels there."""
        self._ends = np.cumsum(self._sizes.prod(1))
        self._table = torch.empty((int(self._ends[-1]), 4), dtype=torch.uint8, device=device)
        for image, end in zip(self._cache, self._ends, strict=True):
            pixels = torch.tensor(image.pixels).flatten(0, 1)
            self._table[end - len(pixels) : end] = pixels
        return self

    def _pixels(
        self, random: np.random.Generator, chosen: Array, for_colour: Array, for_heat: Array, side: int, faults: Faults
    ) -> Tensor:
        colour, heat = (self._warped(chosen, transforms, side) for transforms in (for_colour, for_heat))
        values = torch.cat([colour[..., :3], heat[..., 3:]], 3).round().long()
        images = self._sent(faults.tables).gather(1, values.flatten(1, 2)).view(values.shape)
        if struck := faults.struck:
            # These few go through OpenCV.
            fetched = images[struck].cpu()
            for index, image in zip(struck, fetched.numpy(), strict=True):
                faults.strike(random, index, image)
            images[struck] = fetched.to(images.device)
        return images

    def _warped(self, chosen: Array, transforms: Array, side: int) -> Tensor:
        """(B, side, side, 4), interpolated linearly. Outside the image is 0."""
        inverse = np.linalg.inv(transforms[:, :, :2])
        back = self._sent(np.concatenate([inverse, -inverse @ transforms[:, :, 2:]], 2).astype(np.float32))
        steps = torch.arange(side, device=back.device)
        x, y = (row[:, 0] * steps + row[:, 1] * steps[:, None] + row[:, 2] for row in back[..., None, None].unbind(1))
        width, height, end = self._sent(np.vstack([*self._sizes[chosen].T, self._ends[chosen]]))[..., None, None]
        total = back.new_zeros((len(chosen), side, side, 4))
        for column in (x.floor(), x.floor() + 1):
            for row in (y.floor(), y.floor() + 1):
                inside = (column >= 0) & (column < width) & (row >= 0) & (row < height)
                weight = (1 - (x - column).abs()) * (1 - (y - row).abs()) * inside
                place = end - (height - row.long()) * width + column.long()
                total += self._table[place * inside] * weight[..., None]
        return total

    def _sent(self, array: Array) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self._table.device)
