"""Training a network that the user built with `create_model`, and may have changed since."""

import logging

from duskdet.cameras.class_names import class_key
from duskdet.datasets.dataset import Dataset
from duskdet.datasets.description import Description
from duskdet.errors import InputError, UsageError
from duskdet.models.cost import user_code_in
from duskdet.models.network import Network
from duskdet.models.weights import build_aside
from duskdet.settings import TrainSettings
from duskdet.spec import ANY_CLASSES, ModelSpec
from duskdet.training import launch

log = logging.getLogger(__name__)


def checked(model: object, settings: TrainSettings) -> Network:
    if not isinstance(model, Network):
        raise UsageError(
            f"the model must be a name, a path or a network from duskdet.create_model, not a {type(model).__name__}. "
            "create_model takes your module as fusion= or backbone="
        )
    if settings.architecture_options or settings.scratch or settings.backbone:
        raise UsageError("a network trains as it is; give fusion, backbone and the like to duskdet.create_model")
    if settings.devices > 1 and launch.rank() is None:
        raise UsageError("other processes cannot be handed your network; start your script with torchrun instead")
    return model


def class_selection(network: Network, dataset: Dataset) -> list[str]:
    """The classes of the data to drop, because the network was made for only some of them."""
    wanted = {class_key(name) for name in network.spec.classes}
    present = {class_key(name) for name in dataset.classes}
    if network.spec.classes == ANY_CLASSES or network.spec.trained_on:
        return []
    if wanted <= present:
        return [name for name in dataset.classes if class_key(name) not in wanted]
    log.warning(
        "the network was made for %s, but the data has %s; it learns the classes of the data",
        ", ".join(network.spec.classes),
        ", ".join(dataset.classes),
    )
    return []


def without_classes(description: Description, dropped: list[str]) -> Description:
    """`dropped` are names as they stand after the description's own changes."""
    targets = set(description.classes.values())
    changes = {old: None if new in dropped else new for old, new in description.classes.items()}
    return description.replace(classes=dict.fromkeys(name for name in dropped if name not in targets) | changes)


def adapt(network: Network, planned: ModelSpec) -> ModelSpec:
    """Give the network the planned task. Returns the planned spec, with a note of any code that is the user's."""
    plain = planned.replace(architecture=planned.architecture.replace(user_code=None))
    network.take_task(build_aside(plain))
    network.spec = plain.replace(architecture=plain.architecture.replace(user_code=user_code_in(network)))
    return network.spec


def ensure_same(network: Network, planned: ModelSpec, folder: object) -> None:
    """Adapt the network to a run that has begun, if it is the one that the run began with."""
    if network.spec.architecture.family != planned.architecture.family or adapt(network, planned) != planned:
        raise InputError(str(folder), f"was begun with another network ({planned.name})")
