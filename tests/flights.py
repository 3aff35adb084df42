"""Generated drone flights with known truth. The geometry is SciPy's and PROJ's, and shares no code with duskdet's."""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from pyproj import Proj
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

TEXEL_M = 0.15


def camera_to_ground(yaw, pitch, roll):
    """From a camera's right, down and forward to east, north and up, by way of an aircraft's north, east and down."""
    aircraft = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_matrix()
    return np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]]) @ aircraft @ np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])


def save_photo(path, pixels, position=None, xmp=None, exif=None):
    """A JPEG tagged as DJI does. `position` is longitude and latitude."""
    tags = Image.Exif()
    tags.get_ifd(IFD.Exif).update(exif or {})
    if position is not None:
        longitude, latitude = position
        tags.get_ifd(IFD.GPSInfo).update(
            {
                GPS.GPSLatitudeRef: "S" if latitude < 0 else "N",
                GPS.GPSLatitude: _sexagesimal(latitude),
                GPS.GPSLongitudeRef: "W" if longitude < 0 else "E",
                GPS.GPSLongitude: _sexagesimal(longitude),
            }
        )
    properties = " ".join(f'drone-dji:{name}="{value}"' for name, value in (xmp or {}).items())
    packet = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF><rdf:Description {properties}/></rdf:RDF></x:xmpmeta>'
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "JPEG", quality=90, exif=tags, xmp=packet.encode())
    return path


def _sexagesimal(degrees):
    minutes, seconds = divmod(round(abs(degrees) * 3600, 4), 60)
    return float(minutes // 60), float(minutes % 60), round(seconds, 4)


@dataclass
class Flight:
    """Strips flown back and forth over a field with warm objects, a third of which are in pairs 2.5 m apart."""

    origin: tuple[float, float] = (8.55, 47.37)
    strips: int = 3
    per_strip: int = 6
    height_m: float = 40
    pitch_deg: float = -90
    course_deg: float = 25
    size: tuple[int, int] = (320, 256)
    equivalent_mm: int = 40
    lens_in_tags: bool = True
    position_noise_m: float = 0.7
    position_bias_m: tuple[float, float] = (0, 0)
    compass_bias_deg: float = 12
    lag_s: float = 0
    """The age of the tagged positions."""
    flipped: range = range(0)
    """Photos whose tagged yaw is half a turn off."""
    objects: int = 24
    texture: float = 1
    hills_m: float = 0
    """How far the ground rises and falls about the take-off point's height of 500 m."""
    visible: bool = False
    seed: int = 0
    """Of the ground and the objects."""
    start: datetime = datetime(2025, 6, 1, 5, 30)

    def __post_init__(self):
        self.projection = Proj(proj="aeqd", lon_0=self.origin[0], lat_0=self.origin[1], ellps="WGS84")
        self.focal_px = self.equivalent_mm * np.hypot(*self.size) / 43.267
        across, along = np.array(self.size) * self.height_m / self.focal_px * (0.5, 0.3)
        course = np.radians(self.course_deg)
        axes = np.array([[np.cos(course), -np.sin(course)], [np.sin(course), np.cos(course)]])
        self.cameras, self.yaws = [], []
        for strip in range(self.strips):
            steps = range(self.per_strip)[:: -1 if strip % 2 else 1]
            self.cameras += [np.array([strip * across, step * along]) @ axes for step in steps]
            self.yaws += [self.course_deg + 180 * (strip % 2)] * self.per_strip
        self.corner = np.min(self.cameras, axis=0) - 3 * self.height_m
        random = np.random.default_rng(self.seed)
        self.ground = _noise(random, np.ptp(self.cameras, axis=0) + 6 * self.height_m)
        self.places = self._scatter(random)

    def elevation(self, east, north):
        return self.hills_m * (np.sin(east / 45) + np.sin(north / 60)) / 2

    def _scatter(self, random):
        """Each object lies well inside a photo."""
        places = np.zeros((0, 2))
        while len(places) < self.objects:
            photo = random.integers(len(self.cameras))
            rotation = camera_to_ground(self.yaws[photo], self.pitch_deg, 0)
            place = np.array(self._on_ground(photo, rotation, *(random.uniform(0.2, 0.8, 2) * self.size)))
            angle = random.uniform(0, 2 * np.pi)
            group = [place, place + 2.5 * np.array([np.cos(angle), np.sin(angle)])][: 1 + (len(places) % 6 == 0)]
            if all(np.linalg.norm(places - each, axis=1).min(initial=9) > 4 for each in group):
                places = np.vstack([places, group])
        return places

    def _on_ground(self, photo, rotation, x, y):
        right, down = (x - self.size[0] / 2) / self.focal_px, (y - self.size[1] / 2) / self.focal_px
        east, north, up = (row[0] * right + row[1] * down + row[2] for row in rotation.tolist())
        (camera_east, camera_north), level = self.cameras[photo].tolist(), 0
        for _ in range(8 if self.hills_m else 1):
            depth = (self.height_m - level) / np.maximum(-up, 1e-3)
            place = camera_east + east * depth, camera_north + north * depth
            level = self.elevation(*place) if self.hills_m else 0
        return place

    def render(self, photo, rotation):
        x, y = np.meshgrid(*(np.arange(side, dtype=np.float32) + 0.5 for side in self.size))
        east, north = self._on_ground(photo, rotation, x, y)
        cells = (
            ((values - low) / TEXEL_M).astype("f4") for values, low in zip((east, north), self.corner, strict=True)
        )
        picture = 90 + 12 * self.texture * cv2.remap(self.ground, *cells, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        camera = np.array([*self.cameras[photo], self.height_m])
        seen = (np.column_stack([self.places, self.elevation(*self.places.T)]) - camera) @ rotation
        pixels = seen[:, :2] / seen[:, 2:] * self.focal_px + np.array(self.size) / 2
        near = (seen[:, 2] > 0) & (pixels > -8).all(1) & (pixels < np.add(self.size, 8)).all(1)
        for place, (column, row) in zip(self.places[near], pixels[near].astype(int), strict=True):
            window = np.s_[max(row - 30, 0) : row + 30, max(column - 30, 0) : column + 30]
            picture[window] += 140 * np.exp(
                -((np.hypot(east[window] - place[0], north[window] - place[1]) / 0.45) ** 4)
            )
        return picture

    def write(self, folder: Path):
        random = np.random.default_rng([self.seed, self.start.hour])
        velocities = np.gradient(self.cameras, 3, axis=0) if self.lag_s else np.zeros((len(self.cameras), 2))
        for photo, (place, yaw) in enumerate(zip(self.cameras, self.yaws, strict=True)):
            rotation = camera_to_ground(*random.normal((yaw, self.pitch_deg, 0), (1, 0.2, 0.2)))
            picture = self.render(photo, rotation)
            place = place - self.lag_s * velocities[photo]
            yaw += 180 * (photo in self.flipped)
            tagged = place + self.position_bias_m + random.normal(0, self.position_noise_m, 2)
            height_m = self.height_m + random.normal(0, 0.15)
            xmp = {
                "RelativeAltitude": f"{height_m:+.2f}",
                "AbsoluteAltitude": f"{height_m + 500:+.2f}",
                "GimbalYawDegree": f"{(yaw + self.compass_bias_deg + 180) % 360 - 180:+.2f}",
                "GimbalPitchDegree": f"{self.pitch_deg:+.2f}",
                "GimbalRollDegree": "+0.00",
            }
            time = self.start + timedelta(seconds=3 * photo)
            exif = {Base.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}"}
            if self.lens_in_tags:
                exif[Base.FocalLengthIn35mmFilm] = self.equivalent_mm
            name, position = f"DJI_{time:%Y%m%d%H%M%S}_{photo + 1:04}", self.projection(*tagged, inverse=True)
            noisy = picture + 1.5 * random.standard_normal(picture.shape, np.float32)
            save_photo(folder / f"{name}_T.JPG", np.clip(noisy, 0, 255).astype(np.uint8), position, xmp, exif)
            if self.visible:
                colours = cv2.resize(picture, None, fx=2, fy=2)[..., None] * (0.9, 1.1, 0.5)
                save_photo(folder / f"{name}_W.JPG", np.clip(colours, 0, 255).astype(np.uint8), position, xmp, exif)
        return folder

    def write_elevation(self, path):
        """A GeoTIFF in a projection of its own."""
        import rasterio

        offsets = np.arange(-300, 300, 2) + 1.0
        heights = 500 + self.elevation(offsets[None], -offsets[:, None])
        grid = {"crs": self.projection.srs, "transform": rasterio.Affine(2, 0, -300, 0, -2, 300)}
        with rasterio.open(path, "w", "GTiff", 300, 300, 1, dtype="float32", **grid) as file:
            file.write(heights.astype("f4"), 1)
        return path

    def score(self, out: Path):
        """How a survey's finds.geojson compares with the truth."""
        features = [each for each in json.loads((out / "finds.geojson").read_text())["features"] if each["geometry"]]
        found = np.column_stack(self.projection(*np.transpose([each["geometry"]["coordinates"] for each in features])))
        errors = np.array([each["properties"]["error_m"] for each in features])
        miss, nearest = KDTree(self.places).query(found)
        # A find further from the objects than they are from each other is a false alarm, and no double.
        own = miss < 4
        counts = np.bincount(nearest[own], minlength=len(self.places))
        once = (counts == 1) & (np.bincount(nearest[miss < 1], minlength=len(self.places)) == 1)
        paired = KDTree(self.places).query(self.places, 2)[0][:, 1] < 2.6
        return {
            "once_within_1_m": float(once.mean()),
            "pairs_kept": float((counts[paired] >= 1).mean()),
            "within_error": float((miss <= errors)[own].mean()),
            "median_miss_m": float(np.median(miss[own])),
            "median_error_m": float(np.median(errors[own])),
            "false": int((~own).sum()),
        }


def _noise(random, extent_m):
    """Detail from half a metre to eight, with no spot as warm as an object."""
    columns, rows = (extent_m / TEXEL_M).astype(int)
    total = np.zeros((rows, columns), np.float32)
    for cell in (4, 8, 20, 50):
        coarse = random.uniform(-1, 1, (rows // cell + 2, columns // cell + 2)).astype(np.float32)
        total += cv2.resize(coarse, (columns, rows), interpolation=cv2.INTER_CUBIC)
    return total
