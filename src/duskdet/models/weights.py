"""Building a network from its spec, and keeping both in a safetensors file, which cannot carry code."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from duskdet.errors import InputError
from duskdet.io import files
from duskdet.model_files import spec_of_weights
from duskdet.models.blocks import Network, Output
from duskdet.models.dusk import DuskNetwork
from duskdet.models.esm.network import EsmNetwork
from duskdet.models.isdg.network import IsdgNetwork
from duskdet.spec import SPEC_KEY, Dusk, Isdg, ModelSpec


def build(spec: ModelSpec) -> Network:
    shape = spec.architecture
    if isinstance(shape, Dusk):
        return DuskNetwork(spec, shape)
    return IsdgNetwork(spec, shape) if isinstance(shape, Isdg) else EsmNetwork(spec, shape)


def save_tensors(path: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    files.write(path, save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}, metadata))


def load_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(path, f"is truncated or not a safetensors file ({error})") from None


def save_network(path: Path, network: Network) -> None:
    save_tensors(path, network.state_dict(), {SPEC_KEY: network.spec.model_dump_json()})


def load_network(path: Path) -> Network:
    spec, tensors = spec_of_weights(path), load_tensors(path)
    with torch.random.fork_rng(devices=[]):
        network = build(spec)
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        raise InputError(path, "its tensors do not fit the architecture that it names") from None
    return network.eval()


def start_from(network: Network, trained: Network) -> None:
    """Take over every tensor that fits. Outputs that meant something else start afresh."""
    own = network.state_dict()
    same_task = (network.spec.classes, network.spec.box_type) == (trained.spec.classes, trained.spec.box_type)
    outputs = tuple(f"{name}." for name, layer in network.named_modules() if isinstance(layer, Output))
    usable = {
        name: tensor
        for name, tensor in trained.state_dict().items()
        if name in own and own[name].shape == tensor.shape and (same_task or not name.startswith(outputs))
    }
    network.load_state_dict(usable, strict=False)
    if isinstance(network, DuskNetwork) and isinstance(trained, DuskNetwork):
        network.take_outputs(trained)
