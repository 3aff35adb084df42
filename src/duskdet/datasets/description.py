"""Reading YAML: the small file that says what a data folder cannot."""

from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from duskdet.cameras import encoding
from duskdet.cameras.names import SPLIT_WORDS
from duskdet.errors import InputError, UsageError, explain
from duskdet.io import files
from duskdet.settings import Fold
from duskdet.spec import BoxType, Frozen
from duskdet.types import Camera, Encoding, Polarity

FILE_NAME = "duskdet.yaml"
"""A folder that holds this file is described by it."""
_ROBOFLOW_SPLITS = ("../train/images", "../valid/images", "../test/images")
_MAX_BYTES = 1 << 20
_OTHER_TOOLS_KEYS = ("nc", "channels", "ch", "download", "roboflow", "flip_idx", "kpt_names", "default")
"""Found in the data files of YOLO tools, and of no use here."""
VocPixels = Literal["edges", "edges-from-1", "inclusive"]


class Description(Frozen):
    """What a data folder cannot say about itself. Paths are relative to `path`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: Path = Path()
    visible: str | None = None
    """A folder or a pattern such as `*_W.JPG`; likewise `infrared`, `stacked` and `labels`."""
    infrared: str | None = None
    stacked: str | None = None
    labels: str | None = None
    pairs: str | None = None
    """A COCO file that spells out each pair's files, in place of `visible`, `infrared` and `stacked`."""
    format: str | None = None
    names: list[str] | dict[int, str] | None = None
    """The class of each number in YOLO labels."""
    classes: dict[str, Annotated[str, Field(min_length=1)] | None] = Field(default_factory=dict)
    """Old name to new name, or to null to drop the class. `*` stands for all others."""
    labels_from: Camera | None = None
    unlabelled: Literal["background", "skip"] | None = None
    """What becomes of an image that no label file mentions."""
    box_type: BoxType | None = None
    """The kind of label to use. Points are left out among boxes, and boxes among points."""
    voc_pixels: VocPixels | None = None
    """Whether Pascal VOC boxes give edges, from 0 or from 1, or count pixels from 1 and include both ends."""
    box_anchor: Literal["corner", "centre"] | None = None
    """What x and y are, in a table that has them beside width and height."""
    kpt_shape: tuple[PositiveInt, PositiveInt] | None = None
    """For YOLO poses: the number of keypoints, and of values for each."""
    labelled_area: str | None = None
    """The file or layer that says where a map was labelled."""
    class_field: str | None = None
    """The field of a map layer, or the column of a table, that holds the class."""
    rig: str | None = None
    """A rig file, or a word such as `aligned`."""
    bands: str | list[str | None] | None = None
    white_level: PositiveFloat | None = None
    palette: str | None = None
    polarity: Polarity | None = None
    train: str | list[str] | None = None
    """Folders, or files that list ids; likewise `val` and `test`."""
    val: str | list[str] | None = None
    test: str | list[str] | None = None
    fold: Fold = 1
    resolution: Literal[512, 1024] | None = None
    point_radius: PositiveFloat | None = None
    held_out: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Ignore given splits, and hold out this share by a seeded shuffle, as some papers do."""

    def encoding(self) -> Encoding:
        return encoding.stated(self.bands, self.white_level, self.palette, self.polarity)

    def pixel_settings(self) -> dict[str, Any]:
        """The keys that it states about the images' values."""
        keys = {"bands", "white_level", "palette", "polarity"}
        return self.model_dump(mode="json", include=keys, exclude_defaults=True)


class _Loader(yaml.BaseLoader):
    """Keeps scalars as text, so that a class named `no` or `007` stays so, and refuses a key that is given twice."""

    def construct_scalar(self, node: Any) -> Any:
        empty = isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("~", "null", "Null", "NULL")
        return None if empty else super().construct_scalar(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a key is given twice", problem_mark=node.start_mark)
        return mapping


def load_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(files.read_text(path, _MAX_BYTES), _Loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(
            path, f"is not valid YAML: {error.problem}", error.problem_mark.line + 1 if error.problem_mark else None
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(path, "is not valid YAML") from None
    if not isinstance(content, dict):
        raise InputError(path, "must hold lines of the form `key: value`")
    return content


def _validated(content: dict[str, Any], path: Path) -> Description:
    if content.get("resolution") in ("512", "1024"):
        content["resolution"] = int(content["resolution"])
    try:
        description = Description.model_validate(
            {key: value for key, value in content.items() if value not in (None, "")}
        )
        description.encoding()
    except ValidationError as error:
        raise InputError(path, explain(error)) from None
    except UsageError as error:
        raise InputError(path, str(error)) from None
    return description


def describe(data: Path) -> Description:
    """From a YAML file, or the defaults for a folder."""
    if data.is_dir():
        if not (data / FILE_NAME).is_file():
            return Description(path=data)
        data /= FILE_NAME
    if not data.exists():
        raise InputError(data, "no such file or folder")
    if data.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(data, "the data must be a folder or a YAML file")
    content = {}
    for key, value in load_yaml(data).items():
        if key not in _OTHER_TOOLS_KEYS:
            # CVAT writes `Train` and `Validation`.
            content[SPLIT_WORDS.get(str(key).lower(), key)] = value
    return _located(_validated(content, data), data)


def _located(description: Description, file: Path) -> Description:
    """With its root made usable, and with the paths mended that do not lead anywhere from there."""
    root = file.parent / description.path.expanduser()
    if not root.is_dir():
        raise InputError(file, f"path: {root} is not a folder")
    changes: dict[str, Any] = {"path": root}
    for key in ("labels", "pairs", "labelled_area", "rig", "train", "val", "test"):
        name = getattr(description, key)
        if not isinstance(name, str):
            continue
        # Roboflow begins its paths with `../`, though the folders lie beside the file, and names splits that it lacks.
        below = name.removeprefix("../")
        if key in SPLIT_WORDS and below != name and (root / below).exists():
            changes[key] = below
        elif (root / name).exists():
            continue
        elif (file.parent / name).exists():
            changes[key] = str((file.parent / name).absolute())
        elif key in SPLIT_WORDS and name in _ROBOFLOW_SPLITS:
            changes[key] = None
    return description.replace(**changes)


def keypoint_shape_in(path: Path) -> tuple[int, int] | None:
    """From another tool's data file."""
    return _validated({"kpt_shape": load_yaml(path).get("kpt_shape")}, path).kpt_shape


def names_in(path: Path) -> list[str] | dict[int, str] | None:
    """The class names in another tool's data file."""
    return _validated({"names": load_yaml(path).get("names")}, path).names
