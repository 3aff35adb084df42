"""What the rest of duskdet may ask of a model family. Nothing outside a family's package knows which one it has."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Literal, TypeVar

from pydantic import Field, ValidationError

from duskdet.errors import DuskdetError, UsageError, explain
from duskdet.spec import Architecture, BoxType, Frozen, ModelSpec, Suppression
from duskdet.types import Array, Camera

if TYPE_CHECKING:
    from duskdet.models.network import Network
    from duskdet.models.user_parts import UserParts

Config = TypeVar("Config", bound=Frozen)

# The bounds keep a stranger's weights file from asking for a network that fills the memory.
Width = Annotated[int, Field(ge=8, le=1024)]
Depth = Annotated[int, Field(ge=0, le=16)]


@dataclass(frozen=True)
class Preset:
    config: Frozen
    suppression: Suppression = field(default_factory=Suppression)


@dataclass(frozen=True)
class Crops:
    """The batches of the fast recipe."""

    side: int
    batch_size: int


@dataclass(frozen=True, kw_only=True)
class PublishedRecipe:
    """How a paper trains its model: Nesterov SGD on mosaics of whole images."""

    epochs: int
    batch_size: int
    image_size: int
    load_zoom: int
    """Images are loaded this many times larger than the network sees them, if the files are that large."""
    mixed_precision: bool
    learning_rate: float
    schedule: Literal["linear", "cosine"]
    final_rate_share: float
    momentum: float
    weight_decay: float
    warm_up_epochs: int
    min_warm_up_steps: int
    max_gradient_norm: float | None
    max_aspect: float
    """Augmented boxes that are more elongated are dropped."""
    infrared_gain: float
    """The infrared brightness varies by up to this share."""
    plain_share: float
    """This last share of the training uses single images in place of mosaics."""
    warm_up_momentum: float = 0.8
    images_per_update: int = 64
    """Gradients accumulate until this many images have been seen."""
    fill: int = 114
    """The grey that pads an image."""


class Family(Generic[Config]):
    """A family gives its `name`, `config_type`, `presets` and `network`. The rest has defaults that suit most."""

    name: ClassVar[str] = ""
    config_type: type[Config]
    """The options that are stored with a model, with their bounds."""
    presets: ClassVar[Mapping[str, Preset]] = {}
    published_recipe: ClassVar[PublishedRecipe | None] = None
    box_types: ClassVar[tuple[BoxType, ...]] = ("boxes",)
    relative_scale: ClassVar[float] = 1
    """The pixel scale that the network needs, relative to one whose first layer has stride 4."""
    lightweight: ClassVar[bool] = False
    """Whether it takes only milliseconds for a pair. Then its tiles are larger, and reports measure more pairs."""
    quantise_activations: ClassVar[bool] = False
    """Whether INT8 suits all of it, as with plain convolutions and ReLUs, or only the dense convolutions."""

    def network(self, spec: ModelSpec, parts: "UserParts") -> "Network":
        """A network with random weights. Import torch in here."""
        raise DuskdetError(f"the model family '{spec.architecture.family}' is unknown, so only its ONNX file can run")

    def crops(self, side: int) -> Crops:
        """`side` nearly holds the longest objects."""
        return Crops(side, 8)

    def fitted_to(self, config: Config, sides: Array) -> Config:
        """The options for objects of these (N, 2) widths and heights, in network pixels."""
        return config

    def only_camera(self, config: Config) -> Camera | None:
        """The camera that the network reads, if it reads only one."""
        return None

    def with_options(self, config: Config, options: Mapping[str, Any]) -> Config:
        """With changes that the user asked for."""
        if foreign := [name for name in options if name not in self.config_type.model_fields]:
            raise UsageError(f"the {self.name} models have no option '{foreign[0]}'")
        try:
            return config.replace(**options)
        except ValidationError as error:
            hint = " (a module of your own goes to duskdet.create_model)" if "fusion" in options else ""
            raise UsageError(explain(error) + hint) from None

    def config(self, spec: ModelSpec) -> Config:
        return self.config_type.model_validate(spec.architecture.options)

    def architecture(self, config: Frozen) -> Architecture:
        """The inverse of `config`."""
        return Architecture(family=self.name, **config.model_dump(mode="json"))
