"""Decoding one image, from a file, a PIL image or an array, as it would be displayed."""

import io
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Union

import cv2
import numpy as np

from duskdet.errors import InputError
from duskdet.io import digital_zoom, files, radiometric
from duskdet.io.bands import Bands, check_size
from duskdet.types import INFERRED, Array, Encoding, Size, size_of

if TYPE_CHECKING:
    from PIL.Image import Image

ImageLike = Union[str, os.PathLike[str], Array, "Image"]
_MAX_BYTES = 2 << 30
_MIN_REDUCED_PIXELS = 1_000_000
"""A smaller JPEG is always decoded whole, and so gives exactly the result of its pixels as an array."""
_MAX_STRAY_BYTES = 16
_END_OF_IMAGE, _UNDECODED = b"\xff\xd9", 128
_ORIENTATION_TAG = 274


def is_tiff(path: Path) -> bool:
    try:
        with path.open("rb", buffering=0) as file:
            return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
    except OSError:
        return False


def upright(pixels: Array, orientation: int) -> Array:
    """Apply an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels[:, ::-1] if orientation in (2, 3, 6, 7) else pixels


def read(path: Path, encoding: Encoding = INFERRED, scale_for: Callable[[Size], float] | None = None) -> Bands:
    """`scale_for` gives the scale at which an image of some size will be used. A large JPEG is then decoded smaller."""
    if is_tiff(path):
        from duskdet.io.tiff import Tiff

        with Tiff(path, encoding) as tiff:
            bands = tiff.read()
        valid = None if bands.valid is None else upright(bands.valid, tiff.orientation)
        return replace(bands, pixels=upright(bands.pixels, tiff.orientation), valid=valid)

    data = files.read_bytes(path, _MAX_BYTES)
    header, orientation = _header(io.BytesIO(data), path)
    try:
        raw = radiometric.read(data, header.size) if header.format == "JPEG" else None
    except ValueError as error:
        raise InputError(path, f"the FLIR raw data is damaged ({error})") from None
    reduction = _reduction(header, scale_for(header.size)) if scale_for else 1
    pixels = np.atleast_3d(
        _decode(data, header, path, reduction) if raw is None else _decode_preview(data, header, path)
    )
    # Grey with alpha comes out of OpenCV as four bands, of which the last is no camera.
    tags = (None, None, None, "mask") if header.mode in ("LA", "P") and pixels.shape[2] == 4 else ()
    bands = Bands(path, upright(pixels, orientation), encoding=encoding, tags=tags)
    if raw is None:
        is_whole = size_of(pixels) == header.size
        return bands if is_whole else replace(bands, full_size=_turned(header.size, orientation))
    window = digital_zoom.shown_window(raw.counts, pixels)
    counts = digital_zoom.cut_out(raw.counts, window, size_of(pixels))
    return replace(bands, counts=np.ascontiguousarray(upright(counts, orientation)), counts_window=window)


def _reduction(header: "Image", scale: float) -> int:
    """The largest of JPEG's factors that divides the sides and leaves enough pixels."""
    width, height = header.size
    if header.format != "JPEG" or width * height < _MIN_REDUCED_PIXELS:
        return 1
    return next((factor for factor in (8, 4, 2) if factor * scale <= 1 and width % factor == height % factor == 0), 1)


def _turned(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation in (5, 6, 7, 8) else size


def _decode(data: bytes, header: "Image", path: Path, reduction: int = 1) -> Array:
    """Grey, RGB or RGBA, as stored."""
    is_plain_jpeg = header.format == "JPEG" and header.mode in ("L", "RGB")
    if is_plain_jpeg and (pixels := _decode_jpeg(data, header, path, reduction)) is not None:
        return pixels
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise InputError(path, "the image is truncated or damaged")
    if pixels.ndim == 2:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def _decode_preview(data: bytes, header: "Image", path: Path) -> Array:
    """The picture beside a camera's counts. The Zenmuse XT S may stop writing it within the last row of blocks."""
    try:
        return _decode(data, header, path)
    except InputError:
        import simplejpeg

        with suppress(ValueError):
            pixels = simplejpeg.decode_jpeg(data + _END_OF_IMAGE, "RGB", strict=False)
            if _END_OF_IMAGE not in data[-64:] and len(pixels) > 24 and (pixels[-24, -16:] != _UNDECODED).any():
                return pixels
        raise


def _decode_jpeg(data: bytes, header: "Image", path: Path, reduction: int) -> Array | None:
    """None if libjpeg objects to something that loses no pixels. Unlike OpenCV, this hears of damaged data."""
    import simplejpeg  # type: ignore[import-untyped, unused-ignore]

    size = {"min_width": header.width // reduction, "min_height": header.height // reduction}
    try:
        return simplejpeg.decode_jpeg(data, "GRAY" if header.mode == "L" else "RGB", strict=True, **size)
    except ValueError as error:
        complaint = str(error)
    # Some cameras pad their files. More than a little, in place of zeros, is picture data that was never reached.
    if unused := re.search(r"(\d+) extraneous bytes before marker 0x(\w+)", complaint):
        count, marker = int(unused[1]), bytes.fromhex(f"ff{unused[2]}")
        if count <= _MAX_STRAY_BYTES or bytes(count) + marker in data:
            return None
    if complaint.startswith("Corrupt JPEG data"):
        raise InputError(path, f"the image is truncated or damaged ({complaint.partition(': ')[2]})")
    return None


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
    return _turned((width, height), orientation)


def has_8_bits(path: Path) -> bool:
    """From the header alone."""
    if is_tiff(path):
        from duskdet.io.tiff import Tiff

        with Tiff(path) as tiff:
            return bool(tiff.source.dtypes[0] == "uint8")
    with suppress(OSError), path.open("rb") as file:
        start = file.read(25)
        deep_png = start.startswith(b"\x89PNG") and start[24:] == b"\x10"
        return not deep_png and not start.startswith((b"P5", b"P6"))
    return False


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


def as_bands(image: ImageLike, source: str, encoding: Encoding = INFERRED) -> Bands:
    """`source` names an image that is no file in messages."""
    if isinstance(image, str | os.PathLike):
        return read(Path(image), encoding)
    if hasattr(image, "getexif"):
        from PIL import ImageOps

        turned = ImageOps.exif_transpose(image)  # type: ignore[arg-type]
        image = turned.convert("RGB") if turned.mode in ("P", "1", "CMYK", "YCbCr", "HSV") else turned
    pixels = np.asarray(image)
    max_bands = max(5, len(encoding.bands or ()) + 1)
    shaped = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= max_bands)
    if not shaped or pixels.dtype.kind not in "iuf" or not pixels.size:
        raise InputError(source, f"must be numbers shaped (height, width[, 1 to 4]), not {pixels.dtype} {pixels.shape}")
    check_size(source, *size_of(pixels))
    return Bands(source, np.atleast_3d(pixels), encoding=encoding)


def encode(rgb: Array, suffix: str = ".jpg", quality: int = 90) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, quality] if suffix == ".jpg" else []
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR) if rgb.ndim == 3 else rgb, options)[1].tobytes()
