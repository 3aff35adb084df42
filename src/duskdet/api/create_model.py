"""`create_model`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from duskdet.errors import UsageError, explain, require
from duskdet.model_files import locate, weights_of, with_image_hashes
from duskdet.models.families import preset_names, preset_spec, with_options
from duskdet.spec import ANY_CLASSES

if TYPE_CHECKING:
    from duskdet.models.network import Network
    from duskdet.models.user_parts import Module


def create_model(
    model: str | Path = "dusk-n",
    classes: Sequence[str] | None = None,
    *,
    fusion: "str | Module | None" = None,
    backbone: "str | Module | None" = None,
    **options: Any,
) -> "Network":
    """A torch module for `train` and `compare`: a preset with random weights, or a trained model with its own.

    Args:
        model: A preset, bundled model, run folder or weights file.
        classes: What a preset shall detect. By default `train` takes the classes of the data.
        fusion: A module from (visible (B, 3, H, W), infrared (B, 1, H, W)) to (B, C, H, W), or a built-in one's name.
        backbone: A module from (B, C, H, W) to a list of feature maps, or a pretrained timm model's name or folder.
        options: Of the preset's family, such as `levels="4-8-16"` or `dysparse=False`.
    """
    require("torch", "train", "Creating a model")
    from duskdet.models.timm_backbones import TimmBackbone
    from duskdet.models.user_parts import UserParts
    from duskdet.models.weights import build, load_network

    if isinstance(fusion, str):
        options["fusion"], fusion = fusion, None
    timm_backbone, name = None, os.fspath(model)
    if isinstance(backbone, str):
        timm_backbone, backbone = TimmBackbone.named(backbone), None
    parts = UserParts(fusion, backbone)
    if name not in preset_names():
        weights = weights_of(locate(model, preset_names()))
        if classes is not None or options or timm_backbone:
            raise UsageError(f"{name} is a trained model, whose classes and options are fixed")
        network = load_network(weights, parts if parts.names else None)
        network.spec = with_image_hashes(network.spec, weights)
        return network
    if isinstance(classes, str):
        raise UsageError(f"classes must be a list of names, such as ['{classes}']")
    try:
        spec = preset_spec(name, ANY_CLASSES if classes is None else tuple(classes))
    except ValidationError as error:
        raise UsageError(explain(error)) from None
    spec = with_options(spec, options).replace(name="+".join([name, *parts.names]))
    if timm_backbone:
        spec, parts = timm_backbone.put_into(spec), UserParts(fusion, timm_backbone.pretrained())
    return build(spec, parts)
