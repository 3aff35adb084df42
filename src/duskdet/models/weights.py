"""Building a network from its spec, and keeping both in a safetensors file, which cannot carry code."""

from dataclasses import replace
from pathlib import Path

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from duskdet.errors import DuskdetError, InputError, UsageError, explain
from duskdet.io import files
from duskdet.model_files import spec_of_weights
from duskdet.models import timm_backbones
from duskdet.models.families import family_of
from duskdet.models.network import Network, same_task
from duskdet.models.user_parts import UserParts
from duskdet.spec import SPEC_KEY, ModelSpec


def build(spec: ModelSpec, parts: UserParts | None = None) -> Network:
    """With random weights."""
    parts = parts or UserParts()
    if spec.backbone and parts.backbone is None:
        parts = replace(parts, backbone=timm_backbones.untrained(spec.backbone))
    return family_of(spec).network(spec, parts)


def build_aside(spec: ModelSpec, parts: UserParts | None = None) -> Network:
    """Like `build`, but the caller's sequence of random numbers goes on as if nothing had happened."""
    with torch.random.fork_rng(devices=[]):
        return build(spec, parts)


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    files.write(path, save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, metadata))


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(path, f"is truncated or not a safetensors file ({error})") from None


def save_network(path: Path, network: Network) -> None:
    save_tensors(path, network.state_dict(), {SPEC_KEY: network.spec.without_image_hashes().model_dump_json()})


def load_network(path: Path, parts: UserParts | None = None) -> Network:
    """`parts` supplies the code of the user's modules, if the network had any."""
    spec = spec_of_weights(path)
    if (user_code := spec.architecture.user_code) and parts is None:
        raise InputError(
            path,
            f"holds the weights of {', '.join(user_code.modules)} but not its code. Predict with the run's model.onnx, "
            "or give the run and your modules to duskdet.create_model",
        )
    try:
        network = build_aside(spec, parts)
    except ValidationError as error:
        raise InputError(path, explain(error)) from None
    except UsageError:
        raise
    except DuskdetError as error:
        raise InputError(path, str(error)) from None
    try:
        network.load_state_dict(load_tensors(path))
    except RuntimeError:
        expected = "the modules that were given" if parts else "the architecture that it names"
        raise InputError(path, f"its tensors do not fit {expected}") from None
    return network.eval()


def start_from(network: Network, trained: Network) -> None:
    """Take over every tensor that fits. Outputs that meant something else start afresh."""
    own = network.state_dict()
    usable = {
        name: tensor for name, tensor in trained.state_dict().items() if name in own and own[name].shape == tensor.shape
    }
    if not same_task(network.spec, trained.spec):
        outputs = tuple(f"{name}." for name in network.output_layers())
        usable = {name: tensor for name, tensor in usable.items() if not name.startswith(outputs)}
    network.load_state_dict(usable, strict=False)
    network.take_outputs(trained)
