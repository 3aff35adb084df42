"""Filling the templates. Every value is escaped, so that users' text stays text."""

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
