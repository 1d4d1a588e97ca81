"""Half-precision weight files, which contain all that export and further training need."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from safetensors.torch import save as serialise

from pylonwatch_train.errors import InputError
from pylonwatch_train.networks.detector import Detector
from pylonwatch_train.networks.registry import build_network
from pylonwatch_train.recipes import RECIPES, Recipe


@dataclass(frozen=True)
class Checkpoint:
    recipe: Recipe
    network: Detector
    history: list[dict[str, Any]]
    """One entry for each training run that produced these weights."""


def average_checkpoints(checkpoints: Sequence[Checkpoint]) -> Checkpoint:
    """The mean is useful only if one was fine-tuned from another, or all from the same weights."""
    recipe = checkpoints[0].recipe
    if any(checkpoint.recipe != recipe for checkpoint in checkpoints):
        descriptions = [f"{c.recipe.name} ({', '.join(c.recipe.names)})" for c in checkpoints]
        raise InputError(f"weights to average must have one recipe, got {'; '.join(descriptions)}")
    states = [checkpoint.network.state_dict() for checkpoint in checkpoints]
    mean_state = {key: sum(state[key] for state in states) / len(states) for key in states[0]}
    network = build_network(recipe)
    network.load_state_dict(mean_state)
    history = max((checkpoint.history for checkpoint in checkpoints), key=len)
    return Checkpoint(recipe, network.eval(), [*history, {"averaged": len(checkpoints)}])


def add_classes(checkpoint: Checkpoint, names: Sequence[str]) -> Checkpoint:
    """A copy with an untrained output for each of `names` that it lacks."""
    class_names = tuple(dict.fromkeys([*checkpoint.recipe.names, *names]))
    return convert_checkpoint(checkpoint, replace(checkpoint.recipe, names=class_names))


def convert_checkpoint(checkpoint: Checkpoint, recipe: Recipe) -> Checkpoint:
    """A copy for `recipe`, which has the same architecture. Leading common classes stay trained."""
    network = build_network(recipe)
    name_pairs = zip(checkpoint.recipe.names, recipe.names, strict=False)
    common_count = len(list(takewhile(lambda pair: pair[0] == pair[1], name_pairs)))
    score_layers = network.get_score_layers()
    score_keys = {
        f"{name}.{parameter}"
        for name, layer in network.named_modules()
        if layer in score_layers
        for parameter in ("weight", "bias")
    }
    state = network.state_dict()
    for key, value in checkpoint.network.state_dict().items():
        if key in score_keys:
            state[key][:common_count] = value[:common_count]
        else:
            state[key].copy_(value)
    return Checkpoint(recipe, network.eval(), checkpoint.history)


def save(checkpoint: Checkpoint, file: Path) -> None:
    # Variances can be too small or too large for half precision.
    tensors = {
        key: (value.half() if value.ndim > 1 else value).cpu().contiguous()
        for key, value in checkpoint.network.state_dict().items()
    }
    metadata = {
        "recipe": checkpoint.recipe.name,
        "names": checkpoint.recipe.names,
        "history": checkpoint.history,
    }
    temporary_path = file.with_suffix(".partial")
    temporary_path.write_bytes(serialise(tensors, {"pylonwatch": json.dumps(metadata)}))
    temporary_path.replace(file)


def load(file: Path) -> Checkpoint:
    try:
        with safe_open(file, "pt") as reader:
            metadata = json.loads((reader.metadata() or {})["pylonwatch"])
        recipe = RECIPES[metadata["recipe"]]
        class_names = tuple(metadata.get("names", recipe.names))
        recipe = replace(recipe, names=class_names)
        history = metadata["history"]
        network = build_network(recipe)
        network.load_state_dict(load_file(file))
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read weights from {file}: {error}") from error
    except (KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{file} does not contain the weights of a pylonwatch-train network"
        ) from error
    return Checkpoint(recipe, network.eval(), history)
