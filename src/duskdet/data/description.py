"""Reading YAML: the small file that says what a data folder cannot."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from duskdet.errors import InputError, explain
from duskdet.io import files
from duskdet.settings import Description

_MOST_BYTES = 1 << 20
_OTHER_TOOLS_KEYS = ("nc", "channels", "ch", "download", "roboflow")
"""Found in the data files of YOLO tools, and of no use here."""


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
        content = yaml.load(files.read_text(path, _MOST_BYTES), _Loader)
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
        return Description(path=data)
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
    return description.but(path=root)


def names_in(path: Path) -> list[str] | dict[int, str] | None:
    """The class names in another tool's data file."""
    return _validated({"names": load_yaml(path).get("names")}, path).names
