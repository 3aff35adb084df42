"""Fetching and opening a transformers detector: safetensors only, and never code that came with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import transformers
from safetensors.torch import load_file

from duskdet.errors import DuskdetError, InputError, first_line
from duskdet.model_files import HUB_CONFIG, HUB_PREFIX
from duskdet.models.hub import resnet

_DOWNLOADED = ["*.json", "*.safetensors", "*.txt", "*.model"]
"""The configuration, the weights and a tokenizer's vocabulary."""


@dataclass(frozen=True)
class Checkpoint:
    """A detector whose weights are not read yet."""

    name: str
    folder: Path
    config: Any
    weights: list[Path]

    @property
    def model_type(self) -> str:
        return self.config.model_type

    @property
    def is_open_vocabulary(self) -> bool:
        return type(self.config) in transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING

    def processor(self) -> Any:
        """On Pillow, so that the results do not depend on whether torchvision is installed."""
        with _reading(self.name):
            return transformers.AutoProcessor.from_pretrained(
                self.folder, trust_remote_code=False, local_files_only=True, backend="pil"
            )

    def network(self) -> Any:
        """In float32. The weights are read here, so that transformers has no cause to open any other file."""
        kinds = transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING
        if self.is_open_vocabulary:
            kinds = transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING
        with _reading(self.name):
            config = self.config
            weights = {key: value for path in self.weights for key, value in load_file(path).items()}
            if resnet.can_replace_timm(config):
                config, weights = resnet.without_timm(config, weights)
            network, report = kinds[type(config)].from_pretrained(
                None, config=config, state_dict=weights, dtype="float32", output_loading_info=True
            )
        # transformers fills what is missing with random numbers.
        if missing := sorted(report["missing_keys"]):
            raise InputError(self.name, f"lacks {len(missing)} of a detector's weights, such as {missing[0]}")
        return network.eval()


def open_checkpoint(name: str) -> Checkpoint:
    """`name` is a folder, or `hub:` and an id, which is downloaded unless it is in the cache."""
    folder = _download(name) if name.startswith(HUB_PREFIX) else Path(name)
    weights = sorted(folder.glob("model.safetensors")) or sorted(folder.glob("model-*-of-*.safetensors"))
    if not weights:
        raise InputError(name, "has no model.safetensors; pickled weights can run code and are never opened")
    with _reading(name):
        stated, _ = transformers.PreTrainedConfig.get_config_dict(folder, local_files_only=True)
        if stated.get("model_type") not in transformers.CONFIG_MAPPING:
            cause = f"transformers {transformers.__version__} has no model of the type '{stated.get('model_type')}'"
            raise InputError(name, f"{cause} (see its {HUB_CONFIG}), and code that comes with a model is never run")
        config = transformers.CONFIG_MAPPING[stated["model_type"]].from_dict(stated)
    # Either of these may name compiled kernels on the hub, which transformers would fetch and run.
    config._attn_implementation = None
    if getattr(config, "quantization_config", None):
        raise InputError(name, "is quantised; give the model that it was made from")
    checkpoint = Checkpoint(name, folder, config, weights)
    if not (checkpoint.is_open_vocabulary or type(config) in transformers.MODEL_FOR_OBJECT_DETECTION_MAPPING):
        raise InputError(name, f"is a model of the type '{config.model_type}', which is no object detector")
    return checkpoint


def _download(name: str) -> Path:
    repository, _, revision = name.removeprefix(HUB_PREFIX).partition("@")
    if Path(repository, HUB_CONFIG).is_file():
        return Path(repository)
    try:
        return Path(
            huggingface_hub.snapshot_download(
                repository, revision=revision or None, allow_patterns=_DOWNLOADED, ignore_patterns="*/*"
            )
        )
    except (OSError, ValueError) as error:
        raise InputError(name, f"cannot be downloaded ({first_line(error)})") from None


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Silences transformers' reports, and turns its errors, which are of every type, into one line."""
    logging = transformers.logging
    verbosity, had_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except DuskdetError:
        raise
    except ImportError as error:
        raise InputError(name, f"needs a further package: {first_line(error)}") from None
    except Exception as error:
        raise InputError(name, f"is not a readable transformers detector ({first_line(error)})") from None
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
