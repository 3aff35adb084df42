"""Coordinate systems as files state them. One that names a file or a URL never reaches PROJ, which would follow it."""

import re
from pathlib import Path

from pyproj import CRS
from pyproj.exceptions import CRSError

from duskdet.errors import InputError

WGS84 = CRS.from_authority("OGC", "CRS84")
_CODE = re.compile(r"(EPSG|ESRI)[:/]+(?:[\d.]+[:/])?(\d{1,9})", re.IGNORECASE)
_LONGITUDE_LATITUDE = re.compile(r"CRS:?84h?$|^WGS ?84$", re.IGNORECASE)
_COMPOUND_START = re.compile(r'^(COMPD_CS|COMPOUNDCRS)\s*\[\s*"[^"]*"\s*,\s*')
_VERTICAL_PART = re.compile(r",\s*(BOUNDCRS\s*\[\s*SOURCECRS\s*\[\s*)?(VERT_CS|VERTCS|VERTCRS)\s*\[.*", re.DOTALL)
_NAMES_A_FILE = re.compile(
    r"PARAMETERFILE|_GRIDS|(MODEL\s*[\[(])|((grids?|init|file|model)\s*=(?!@null[\s\"]))", re.IGNORECASE
)


def from_name(name: str, path: Path) -> CRS:
    """From a code such as EPSG:32611, in any of the ways in which it is spelled. Of a compound one, the first part."""
    if _LONGITUDE_LATITUDE.search(name.strip()):
        return WGS84
    try:
        if code := _CODE.search(name):
            return CRS.from_authority(code[1].upper(), code[2]).to_2d()
    except CRSError:
        pass
    raise InputError(path, f"names the unknown coordinate system '{name[:80]}'; save it in WGS 84")


def from_wkt(text: str, path: Path) -> CRS:
    """Heights play no part here, so the vertical half of a compound system is dropped, and its geoid file with it."""
    horizontal = _VERTICAL_PART.sub("", _COMPOUND_START.sub("", text.strip()))
    if _NAMES_A_FILE.search(horizontal):
        raise InputError(path, "its coordinate system refers to another file; save it in one that has an EPSG code")
    try:
        return CRS.from_wkt(horizontal).to_2d()
    except CRSError:
        raise InputError(path, "its coordinate system is not valid WKT; save it in one that has an EPSG code") from None
