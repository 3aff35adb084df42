"""Decoding one image, from a file, a PIL image or an array, as it would be displayed."""

import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Union

import cv2
import numpy as np

from duskdet.errors import InputError
from duskdet.io import files, radiometric
from duskdet.io.bands import Bands, check_size
from duskdet.ops.preprocess import resize
from duskdet.types import Array, Size, size_of

if TYPE_CHECKING:
    from PIL.Image import Image

ImageLike = Union[str, os.PathLike[str], Array, "Image"]
_MAX_BYTES = 2 << 30
_ORIENTATION_TAG = 274


def is_tiff(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
    except OSError:
        return False


def upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def read(path: Path) -> Bands:
    if is_tiff(path):
        from duskdet.io.tiff import Tiff

        with Tiff(path) as tiff:
            bands = tiff.read()
        return Bands(path, upright(bands.pixels, tiff.orientation))

    data = files.read_bytes(path, _MAX_BYTES)
    header, orientation = _header(io.BytesIO(data), path)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise InputError(path, "the image is truncated or damaged")
    if pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)
    counts = None
    if header.format == "JPEG":
        try:
            counts = radiometric.raw_counts(data, header.size)
        except ValueError as error:
            raise InputError(path, f"the FLIR raw data is damaged ({error})") from None
        if counts is not None:
            counts = np.ascontiguousarray(upright(resize(counts, size_of(pixels)), orientation))
    # Grey with alpha comes out of OpenCV as four bands, of which the last is no camera.
    mask = True if header.mode in ("LA", "P") and pixels.shape[2:] == (4,) else None
    return Bands(path, np.atleast_3d(upright(pixels, orientation)), counts, mask=mask)


def displayed_size(path: Path) -> Size:
    """From the header alone."""
    if is_tiff(path):
        from duskdet.io.tiff import Tiff

        with Tiff(path) as tiff:
            (width, height), orientation = tiff.size, tiff.orientation
    else:
        try:
            with path.open("rb") as file:
                header, orientation = _header(file, path)
        except OSError as error:
            raise InputError(path, (error.strerror or "cannot be read").lower()) from None
        width, height = header.size
    return (height, width) if orientation in (5, 6, 7, 8) else (width, height)


def _header(file: BinaryIO, path: Path) -> tuple["Image", int]:
    """Size, format and orientation, without decoding."""
    from PIL import Image, JpegImagePlugin, PngImagePlugin

    if not (start := file.read(2)):
        raise InputError(path, "the file is empty")
    file.seek(0)
    # For the usual formats `Image.open` is passed by, as it would impose Pillow's pixel limit in place of ours.
    direct = {b"\xff\xd8": JpegImagePlugin.JpegImageFile, b"\x89P": PngImagePlugin.PngImageFile}.get(start)
    try:
        header = direct(file) if direct else Image.open(file, formats=("BMP", "WEBP", "PPM"))
        check_size(path, *header.size)
        return header, header.getexif().get(_ORIENTATION_TAG, 1) if "exif" in header.info else 1
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        cause = "the image is truncated or damaged" if direct else "is not a JPEG, PNG, TIFF, BMP, WebP or PNM image"
        raise InputError(path, cause) from None


def as_bands(image: ImageLike, role: str) -> Bands:
    if isinstance(image, str | os.PathLike):
        return read(Path(image))
    source = f"the {role} image"
    if hasattr(image, "getexif"):
        from PIL import ImageOps

        turned = ImageOps.exif_transpose(image)  # type: ignore[arg-type]
        image = turned.convert("RGB") if turned.mode in ("P", "1", "CMYK", "YCbCr", "HSV") else turned
    pixels = np.asarray(image)
    if (
        pixels.ndim not in (2, 3)
        or pixels.dtype.kind not in "iuf"
        or not pixels.size
        or np.atleast_3d(pixels).shape[2] > 4
    ):
        raise InputError(source, f"must be numbers shaped (height, width[, 1 to 4]), not {pixels.dtype} {pixels.shape}")
    check_size(source, *size_of(pixels))
    return Bands(source, np.atleast_3d(pixels))


def encode(rgb: Array, suffix: str = ".jpg", quality: int = 90) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR) if rgb.ndim == 3 else rgb, options)[1].tobytes()
