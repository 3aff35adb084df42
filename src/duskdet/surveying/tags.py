"""A photo's pose and lens, from the EXIF and XMP tags that drones write."""

import math
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from pydantic import ValidationError

from duskdet.io import images
from duskdet.surveying.pose import Lens, Pose, angles_of, rotation_of
from duskdet.types import Size

_XMP_PROPERTY = re.compile(rb"""[<\s]([\w-]{1,40}):(\w{1,40})\s{0,9}(?:=\s{0,9}["']|>)([^"'<]{1,80})""")
_XMP_NAMES = {
    "height_m": ("relativealtitude", "abovegroundaltitude", "heightabovetakeoff"),
    "yaw_deg": ("gimbalyawdegree", "camerayawdegree"),
    "pitch_deg": ("gimbalpitchdegree", "camerapitchdegree"),
    "roll_deg": ("gimbalrolldegree", "camerarolldegree"),
}
_IN_WORDS = {
    "latitude": "latitude",
    "longitude": "longitude",
    "height_m": "height above the take-off point",
    "yaw_deg": "gimbal yaw",
    "pitch_deg": "gimbal pitch",
    "roll_deg": "gimbal roll",
}
_MILLIMETRES_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_ROLL_OF_ORIENTATION = {3: 180, 6: -90, 8: 90}
_RTK_FIXED = 50
_FIELDS_OF_VIEW_DEG = (1, 150)


@dataclass(frozen=True)
class Tags:
    size: Size
    pose: Pose | None = None
    lens: Lens | None = None
    problem: str | None = None
    """Why there is no pose."""
    camera_model: str = ""
    zoom: float = 1
    """Digital zoom."""
    time: datetime | None = None
    """By the camera's clock."""
    altitude_m: float | None = None
    """Above the sea. Often tens of metres off."""
    rtk: bool = False
    """Whether the position is good to centimetres."""


def read_tags(path: Path) -> Tags:
    """From the header alone. Raises `InputError` only if the file is no image."""
    size = images.displayed_size(path)
    try:
        exif, gps, xmp = _stored_tags(path)
    except (OSError, SyntaxError, ValueError, TypeError, struct.error, Image.DecompressionBombError):
        return Tags(size, problem="its tags cannot be read")
    pose, problem = _pose(gps, xmp)
    if pose and (turn := _ROLL_OF_ORIENTATION.get(exif.get(Base.Orientation, 1))):
        yaw, pitch, roll = angles_of(rotation_of(pose.yaw_deg, pose.pitch_deg, pose.roll_deg + turn))
        pose = pose.replace(yaw_deg=yaw, pitch_deg=pitch, roll_deg=roll)
    zoom = max(_number(exif.get(Base.DigitalZoomRatio)) or 1, 1)
    # Cameras disagree on whether the focal length includes a digital zoom, so with one the lens is unknown.
    lens = _lens(exif, xmp, size) if zoom < 1.02 else None
    return Tags(
        size,
        pose,
        lens,
        problem,
        camera_model=str(exif.get(Base.Model, "")).strip("\0 "),
        zoom=zoom,
        time=_time(exif),
        altitude_m=_altitude(gps, xmp),
        rtk=_number(xmp.get("rtkflag")) == _RTK_FIXED,
    )


def _stored_tags(path: Path) -> tuple[dict[int, Any], dict[int, Any], dict[str, str]]:
    """EXIF, its GPS part, and the XMP properties by their lower-case names, with and without their prefixes."""
    with Image.open(path) as image:
        # Pillow decodes a whole PNG in search of tags behind its pixels.
        stored = Image.Image.getexif(image)
        exif = {**stored, **stored.get_ifd(IFD.Exif)}
        gps = dict(stored.get_ifd(IFD.GPSInfo))
        # The Zenmuse XT2 keeps its XMP in an EXIF tag, as TIFFs do.
        packets = [image.info.get("xmp"), exif.get(Base.XMLPacket)]
    xmp = {}
    for packet in packets:
        text = packet.encode() if isinstance(packet, str) else bytes(packet or b"")
        for prefix, name, value in _XMP_PROPERTY.findall(text):
            key = name.decode().lower()
            xmp[key] = xmp[f"{prefix.decode().lower()}:{key}"] = value.decode(errors="replace")
    return exif, gps, xmp


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return number if math.isfinite(number) else None


def _first_number(xmp: Mapping[str, str], *names: str) -> float | None:
    numbers = (_number(xmp.get(name)) for name in names)
    return next((number for number in numbers if number is not None), None)


def _degrees(parts: Any, hemisphere: Any) -> float | None:
    """From EXIF's degrees, minutes and seconds. Without a hemisphere they could be either of two places."""
    letter = hemisphere.decode(errors="replace") if isinstance(hemisphere, bytes) else str(hemisphere)
    sign = {"N": 1, "E": 1, "S": -1, "W": -1}.get(letter.strip("\0 ").upper())
    numbers = [_number(part) for part in (parts if isinstance(parts, tuple) else [parts])]
    if sign is None or None in numbers:
        return None
    return sign * sum(abs(number or 0) / 60**place for place, number in enumerate(numbers[:3]))


def _pose(gps: Mapping[int, Any], xmp: Mapping[str, str]) -> tuple[Pose | None, str | None]:
    latitude = _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef))
    longitude = _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef))
    if latitude is None or longitude is None:
        # "Longtitude" is how several DJI cameras spell it.
        latitude = _first_number(xmp, "gpslatitude", "latitude")
        longitude = _first_number(xmp, "gpslongitude", "gpslongtitude", "longitude")
    if latitude is None or longitude is None:
        return None, "its tags give no position"
    if (abs(latitude) < 1e-4 and abs(longitude) < 1e-4) or xmp.get("gpsstatus", "").lower() == "invalid":
        return None, "its tags say that the drone had no satellite fix"
    values = {field: _first_number(xmp, *names) for field, names in _XMP_NAMES.items()}
    if values["pitch_deg"] is None:
        values |= _pix4d_angles(xmp)
    values["roll_deg"] = values["roll_deg"] or 0
    if missing := [_IN_WORDS[field] for field, value in values.items() if value is None]:
        return None, f"its tags give no {' or '.join(missing)}"
    if values["yaw_deg"] == values["pitch_deg"] == values["roll_deg"] == 0:
        return None, "its gimbal angles are all 0, as a drone writes them when it does not know them"
    try:
        return Pose.model_validate({"latitude": latitude, "longitude": longitude, **values}), None
    except ValidationError as error:
        finding = error.errors()[0]
        return None, f"its tags give an absurd {_IN_WORDS[str(finding['loc'][0])]} of {finding['input']:g}"


def _pix4d_angles(xmp: Mapping[str, str]) -> dict[str, float | None]:
    """Pix4D's camera tags are the angles of an aircraft whose camera looks straight down."""
    yaw, pitch, roll = (_number(xmp.get(f"camera:{name}")) for name in ("yaw", "pitch", "roll"))
    if yaw is None or pitch is None or roll is None:
        return {}
    aircraft_right, aircraft_down, aircraft_forward = rotation_of(yaw, pitch, roll).T
    camera = np.column_stack([aircraft_right, -aircraft_forward, aircraft_down])
    return dict(zip(("yaw_deg", "pitch_deg", "roll_deg"), angles_of(camera), strict=True))


def _lens(exif: Mapping[int, Any], xmp: Mapping[str, str], size: Size) -> Lens | None:
    """The first that is plausible of a calibration, the sensor's size and the 35 mm equivalent."""
    candidates = []
    calibrated, centre = _number(xmp.get("calibratedfocallength")), _number(xmp.get("calibratedopticalcenterx"))
    if calibrated and centre:
        candidates.append(calibrated * max(size) / (2 * centre))
    focal_mm = _number(exif.get(Base.FocalLength))
    if focal_mm and (sensor_mm := _sensor_width_mm(exif, size)):
        candidates.append(focal_mm * max(size) / sensor_mm)
    equivalent_mm = _number(exif.get(Base.FocalLengthIn35mmFilm))
    if equivalent_mm and equivalent_mm > 0:
        nominal = Lens.from_equivalent(equivalent_mm, size).focal_px
        # The others are more exact, but go wrong when a picture is resized or the tags are another camera's.
        candidates = [focal for focal in candidates if 0.85 < focal / nominal < 1.15] + [nominal]
    lenses = (Lens(size=size, focal_px=focal) for focal in candidates if focal > 0)
    narrowest, widest = _FIELDS_OF_VIEW_DEG
    return next((lens for lens in lenses if narrowest < lens.field_of_view_deg < widest), None)


def _sensor_width_mm(exif: Mapping[int, Any], size: Size) -> float | None:
    across, down = _number(exif.get(Base.FocalPlaneXResolution)), _number(exif.get(Base.FocalPlaneYResolution))
    unit_mm = _MILLIMETRES_PER_UNIT.get(exif.get(Base.FocalPlaneResolutionUnit, 2))
    if not across or not unit_mm:
        return None
    # FLIR's cores write the sensor's sides here, in place of pixels per unit. Pixels are square, and sensors are not.
    unequal = down is not None and across > 1.1 * down
    if unequal or (unit_mm == 1 and across < 20):
        return across * unit_mm
    return (_number(exif.get(Base.ExifImageWidth)) or max(size)) / across * unit_mm


def _time(exif: Mapping[int, Any]) -> datetime | None:
    digits = re.findall(r"\d{1,4}", str(exif.get(Base.DateTimeOriginal) or exif.get(Base.DateTime)))
    try:
        year, month, day, hour, minute, second = map(int, digits[:6])
        return datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None


def _altitude(gps: Mapping[int, Any], xmp: Mapping[str, str]) -> float | None:
    altitude = _number(gps.get(GPS.GPSAltitude))
    if altitude is not None and gps.get(GPS.GPSAltitudeRef) in (1, b"\1"):
        altitude = -altitude
    stated = _number(xmp.get("absolutealtitude"))
    return altitude if stated is None else stated
