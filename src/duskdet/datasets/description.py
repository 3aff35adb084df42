"""Reading YAML: the small file that says what a data folder cannot."""

from collections.abc import Hashable
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import ConfigDict, Field, PositiveFloat, ValidationError

from duskdet.errors import InputError, explain
from duskdet.io import files
from duskdet.settings import Fold
from duskdet.spec import Frozen
from duskdet.types import Camera

FILE_NAME = "duskdet.yaml"
"""A folder that holds this file is described by it."""
_MAX_BYTES = 1 << 20
_OTHER_TOOLS_KEYS = ("nc", "channels", "ch", "download", "roboflow")
"""Found in the data files of YOLO tools, and of no use here."""


class Description(Frozen):
    """What a data folder cannot say about itself. Paths are relative to `path`."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    path: Path = Path()
    visible: str | None = None
    """A folder or a pattern such as `*_W.JPG`; likewise `infrared`, `stacked` and `labels`."""
    infrared: str | None = None
    stacked: str | None = None
    labels: str | None = None
    format: str | None = None
    names: list[str] | dict[int, str] | None = None
    """The class of each number in YOLO labels."""
    classes: dict[str, Annotated[str, Field(min_length=1)] | None] = Field(default_factory=dict)
    """Old name to new name, or to null to drop the class. `*` stands for all others."""
    labels_from: Camera | None = None
    unlabelled: Literal["background", "skip"] | None = None
    """What becomes of an image that no label file mentions."""
    rig: str | None = None
    """A rig file, or `aligned`."""
    train: str | None = None
    """A folder, or a file that lists ids; likewise `val` and `test`."""
    val: str | None = None
    test: str | None = None
    fold: Fold = 1
    resolution: Literal[512, 1024] | None = None
    point_radius: PositiveFloat | None = None
    held_out: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Ignore given splits, and hold out this share by a seeded shuffle, as some papers do."""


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
        return Description.model_validate({key: value for key, value in content.items() if value not in (None, "")})
    except ValidationError as error:
        raise InputError(path, explain(error)) from None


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
    description = _validated(
        {key: value for key, value in load_yaml(data).items() if key not in _OTHER_TOOLS_KEYS}, data
    )
    root = data.parent / description.path.expanduser()
    if not root.is_dir():
        raise InputError(data, f"path: {root} is not a folder")
    beside = {
        key: str((data.parent / name).absolute())
        for key in ("labels", "rig", "train", "val", "test")
        if (name := getattr(description, key)) and not (root / name).exists() and (data.parent / name).exists()
    }
    return description.replace(path=root, **beside)


def names_in(path: Path) -> list[str] | dict[int, str] | None:
    """The class names in another tool's data file."""
    return _validated({"names": load_yaml(path).get("names")}, path).names
