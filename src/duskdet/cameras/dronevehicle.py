"""DroneVehicle's white border. Its files are known by it wherever they turn up, in a data set or one by one."""

from duskdet.types import Pair, Window, size_of

_FILE_SIZE = (840, 712)
_PICTURE = (100, 100, 740, 612)


def inside_border(pair: Pair) -> Window | None:
    """The 640x512 picture within 100 white pixels, which would upset the thermal scaling. None for other images."""
    images = [pixels for pixels in (pair.visible, pair.infrared) if pixels is not None]
    if pair.full_size or any(size_of(pixels) != _FILE_SIZE for pixels in images):
        return None
    pixels = images[0]
    sides = pixels[:88:8], pixels[-88::8], pixels[:, :88:8], pixels[:, -88::8]
    return _PICTURE if all(side.min() >= 245 for side in sides) else None
