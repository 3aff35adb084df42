"""Filling the templates. Every value is escaped, so that users' text stays text."""

import base64
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from duskdet.web import summary


def render(template: str, **content: Any) -> str:
    environment = Environment(
        loader=PackageLoader("duskdet.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["percent"] = summary.percent
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(content)


def data_uri(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
