"""Temperatures from the calibration that FLIR's cores store in each photo. No other maker's is public."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from duskdet.errors import InputError
from duskdet.io import images, radiometric
from duskdet.machine import ordered_map
from duskdet.surveying.state import Find, Photo
from duskdet.types import Array

_ZERO_CELSIUS_K = 273.15


@dataclass(frozen=True)
class Calibration:
    """Planck's law as fitted to one camera, and the conditions that were set in it."""

    r1: float
    r2: float
    b: float
    f: float
    offset: float
    emissivity: float
    reflected_k: float
    air_k: float
    air_transmission: float
    window_k: float
    window_transmission: float

    @classmethod
    def parse(cls, record: bytes) -> "Calibration | None":
        """From the camera record of an FFF container. None unless its values make sense."""
        if len(record) < 0x310:
            return None
        order = "<" if record[:2] == b"\2\0" else ">"
        emissivity, distance_m, reflected_k, air_k, window_k, window = struct.unpack_from(f"{order}6f", record, 0x20)
        (humidity,) = struct.unpack_from(f"{order}f", record, 0x3C)
        r1, b, f = struct.unpack_from(f"{order}3f", record, 0x58)
        alpha1, alpha2, beta1, beta2, share = struct.unpack_from(f"{order}5f", record, 0x70)
        offset, r2 = struct.unpack_from(f"{order}if", record, 0x308)
        fractions_valid = 0 < emissivity <= 1 and 0 < window <= 1 and 0 <= humidity <= 100
        kelvins_valid = all(100 < kelvin < 1000 for kelvin in (reflected_k, air_k, window_k))
        if not (fractions_valid and kelvins_valid and distance_m >= 0 and r1 > 0 and r2 > 0 and 0 < b < 10_000):
            return None
        humidity = humidity / 100 if humidity > 2 else humidity
        vapour = humidity * np.exp(np.polyval([6.8455e-7, -2.7816e-4, 6.939e-2, 1.5587], air_k - _ZERO_CELSIUS_K))
        first, second = np.exp(
            -np.sqrt(distance_m) * (np.array([alpha1, alpha2]) + np.array([beta1, beta2]) * vapour**0.5)
        )
        air = float(share * first + (1 - share) * second)
        return cls(r1, r2, b, f, offset, emissivity, reflected_k, air_k, air, window_k, window) if air > 0 else None

    def _counts(self, kelvin: float) -> float:
        return self.r1 / (self.r2 * (np.exp(self.b / kelvin) - self.f)) - self.offset

    def celsius(self, counts: Array) -> Array:
        """NaN where the counts are outside what the calibration describes."""
        window, air, emissivity = self.window_transmission, self.air_transmission, self.emissivity
        before_window = (counts - (1 - window) * self._counts(self.window_k)) / window
        leaving_object = (before_window - (1 - air) * self._counts(self.air_k)) / air
        emitted = (leaving_object - (1 - emissivity) * self._counts(self.reflected_k)) / emissivity
        with np.errstate(invalid="ignore", divide="ignore"):
            kelvin = self.b / np.log(self.r1 / (self.r2 * (emitted + self.offset)) + self.f)
        return np.where(kelvin > 0, kelvin - _ZERO_CELSIUS_K, np.nan)


def read_celsius(path: Path) -> Array | None:
    """The temperature of each pixel of the picture, or None if the file does not say."""
    try:
        content = path.read_bytes()
        stored = radiometric.read(content, images.displayed_size(path)) if b"FLIR\0" in content[:200_000] else None
        calibration = Calibration.parse(stored.flir_calibration) if stored and stored.flir_calibration else None
        counts = images.read(path).counts if calibration else None
    except (InputError, OSError, ValueError):
        return None
    return None if calibration is None or counts is None else calibration.celsius(counts.astype(float))


def with_temperatures(finds: Sequence[Find], photos: Sequence[Photo]) -> list[Find]:
    by_photo = defaultdict(list)
    for find in finds:
        by_photo[find.sightings[0].photo].append(find)

    def measured(index: int) -> list[Find]:
        photo = photos[index]
        celsius = read_celsius(Path(photo.infrared)) if photo.infrared else None
        if celsius is None:
            return by_photo[index]
        return [find.model_copy(update={"temperature_c": _highest(celsius, photo, find)}) for find in by_photo[index]]

    return [find for part in ordered_map(measured, list(by_photo)) for find in part]


def _highest(celsius: Array, photo: Photo, find: Find) -> float | None:
    box = photo.box_in("infrared", find.sightings[0].box)
    if box is None:
        return None
    left, top, right, bottom = np.maximum(np.rint(box), 0).astype(int)
    inside = celsius[top:bottom, left:right]
    return round(float(np.nanmax(inside)), 1) if np.isfinite(inside).any() else None
