"""timm's backbones, by the name of a model on its hub or from a folder that holds one."""

import json
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Self

from torch import nn

from duskdet.errors import InputError, first_line, require
from duskdet.io import files
from duskdet.model_files import HUB_CONFIG, WEIGHTS
from duskdet.spec import ModelSpec


def _timm() -> Any:
    require("timm", "hub", "A timm backbone")
    import timm

    return timm


def untrained(architecture: str) -> nn.Module:
    return _create(architecture, architecture)


def _create(architecture: str, source: str, **options: Any) -> nn.Module:
    try:
        return _timm().create_model(architecture, features_only=True, **options)
    except (RuntimeError, TypeError, AssertionError) as error:
        raise InputError(source, f"cannot serve as a backbone ({first_line(error)})") from None


@dataclass(frozen=True)
class TimmBackbone:
    source: str
    """A name such as `resnet18.a1_in1k`, or the full path of a folder."""
    architecture: str

    @classmethod
    def named(cls, name: str) -> Self:
        timm, folder = _timm(), Path(name)
        if (folder / HUB_CONFIG).is_file():
            try:
                source, model = str(folder.resolve()), json.loads(files.read_text(folder / HUB_CONFIG))["architecture"]
            except (ValueError, KeyError, TypeError):
                raise InputError(folder / HUB_CONFIG, "is not that of a timm model: it names no architecture") from None
        else:
            source = model = name.removeprefix("timm/")
        architecture = str(model).partition(".")[0]
        if not timm.is_model(architecture):
            near = get_close_matches(architecture, timm.list_models(), 1)
            hint = f"; did you mean {near[0]}?" if near else ""
            raise InputError(name, f"is no timm model, nor a folder that holds one{hint}")
        return cls(source, architecture)

    def put_into(self, spec: ModelSpec) -> ModelSpec:
        return spec.replace(name=f"{spec.name}+{self.architecture}", backbone=self.architecture)

    def pretrained(self) -> nn.Module:
        return _create(
            self.architecture, self.source, pretrained=True, pretrained_cfg_overlay={"file": self._weights()}
        )

    def _weights(self) -> str:
        """Downloaded here, as timm would fall back on pickled weights."""
        if (folder := Path(self.source)).is_absolute():
            if not (folder / WEIGHTS).is_file():
                raise InputError(folder, f"has no {WEIGHTS}; pickled weights can run code and are never opened")
            return str(folder / WEIGHTS)
        import huggingface_hub

        try:
            repository = _timm().models.get_pretrained_cfg(self.source).hf_hub_id
        except RuntimeError as error:
            raise InputError(self.source, f"is not among timm's pretrained weights ({error})") from None
        if not repository:
            raise InputError(self.source, "has no pretrained weights; --scratch trains it without")
        try:
            return huggingface_hub.hf_hub_download(repository, WEIGHTS)
        except (OSError, ValueError) as error:
            raise InputError(self.source, f"cannot be downloaded ({first_line(error)})") from None
