"""The model families that duskdet ships, and their presets."""

from typing import Any

from duskdet.models import dusk, esm, isdg
from duskdet.models.family import Family
from duskdet.spec import ModelSpec

FAMILIES: tuple[Family[Any], ...] = (dusk.DuskFamily(), isdg.IsdgFamily(), esm.EsmFamily())


def family_of(spec: ModelSpec) -> Family[Any]:
    """A family that is unknown here gets the defaults, with which its exports still predict."""
    return next((family for family in FAMILIES if family.name == spec.architecture.family), Family())


def preset_names() -> list[str]:
    return [name for family in FAMILIES for name in family.presets]


def preset_spec(name: str, classes: tuple[str, ...]) -> ModelSpec:
    """An untrained preset."""
    (family,) = (family for family in FAMILIES if name in family.presets)
    preset = family.presets[name]
    return ModelSpec(
        name=name, architecture=family.architecture(preset.config), classes=classes, suppression=preset.suppression
    )


def with_options(spec: ModelSpec, options: dict[str, Any]) -> ModelSpec:
    """With changes to its family's options."""
    if not options:
        return spec
    family = family_of(spec)
    return spec.replace(architecture=family.architecture(family.with_options(family.config(spec), options)))
