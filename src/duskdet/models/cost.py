"""A network's size and arithmetic, and whether it holds modules of a user's own."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from duskdet.models.network import Network
from duskdet.models.weights import build_aside
from duskdet.spec import COST_SIDE, ModelSpec, UserCode


def measure(network: Network) -> tuple[int, float]:
    """Trainable values, and GFLOPs of the convolution and linear layers for one square image, before folding norms."""
    multiplications = 0

    def count(layer: nn.Conv2d | nn.Linear, _: object, output: Tensor) -> None:
        nonlocal multiplications
        multiplications += output.numel() * layer.weight[0].numel()

    counted = deepcopy(network).cpu().eval()
    for layer in counted.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear):
            layer.register_forward_hook(count)
    with torch.inference_mode():
        counted(torch.zeros(1, 4, COST_SIDE, COST_SIDE))
    return sum(parameter.numel() for parameter in counted.parameters()), 2 * multiplications / 1e9


def cost(spec: ModelSpec) -> tuple[int, float]:
    """Like `measure`, from the spec alone."""
    if user_code := spec.architecture.user_code:
        return user_code.parameters, user_code.gflops
    return measure(build_aside(spec))


def user_code_in(network: Network) -> UserCode | None:
    """None if the network is just what its spec builds. A user may have passed modules in, or replaced layers since."""
    plain = build_aside(network.spec)
    if repr(plain) == repr(network) and type(plain) is type(network):
        return None
    foreign = [type(layer) for layer in network.modules()]
    names = [kind.__name__ for kind in foreign if not kind.__module__.startswith(("duskdet.", "torch."))]
    parameters, gflops = measure(network)
    return UserCode(
        modules=tuple(dict.fromkeys(names))[:3] or ("changed layers",), parameters=parameters, gflops=gflops
    )
