"""Decide what each network of a model directory learns from a user's data."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pylonwatch_train import weights
from pylonwatch_train.data.split import DataSet
from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import CLASSES, INSULATOR
from pylonwatch_train.recipes import OBJECT_STEM, RECIPES, STRING_STEMS
from pylonwatch_train.training.pseudo_labels import add_pseudo_labels

TILE_STEMS = ("inspector", "reviewer", "model")
# A new class goes to the tiled pass if at least this fraction of its objects lie on a string.
MIN_ON_STRING_FRACTION = 0.8
# A defect network needs more of the time budget than a string network.
TIME_WEIGHTS = {"scout": 1, "inspector": 2, "reviewer": 1, "model": 1, OBJECT_STEM: 2}


class Stage(NamedTuple):
    file: Path
    checkpoint: weights.Checkpoint
    """With an output for each new class that it is to learn."""
    labelled_names: list[str]
    """Its classes that have training labels. Without any, the network is left unchanged."""
    is_new: bool = False
    """Whether `file` is absent from the original directory, so that it has nothing to retain."""


def load_checkpoints(directory: Path) -> dict[Path, weights.Checkpoint]:
    """The network that finds strings comes first."""
    stems = dict.fromkeys([*STRING_STEMS, *TILE_STEMS, OBJECT_STEM])
    candidate_paths = [directory / f"{stem}.onnx" for stem in stems]
    onnx_paths = [path for path in candidate_paths if path.exists()]
    if not any(path.stem in STRING_STEMS for path in onnx_paths):
        raise InputError(f"{directory} contains neither scout.onnx nor model.onnx")
    files = [path.with_suffix(".safetensors") for path in onnx_paths]
    return {file: weights.load(file) for file in files}


def plan_stages(
    checkpoints: dict[Path, weights.Checkpoint],
    data_sets: Sequence[DataSet],
    global_classes: Sequence[str],
) -> list[Stage]:
    """`global_classes` names the label indices of `data_sets`, whose images gain pseudo-labels."""
    images = [image for data_set in data_sets for image in data_set.training]
    labelled_indices = sorted({int(row[4]) for image in images for row in image.labels})
    labelled_names = [global_classes[index] for index in labelled_indices]
    known_names = {name for checkpoint in checkpoints.values() for name in checkpoint.recipe.names}
    new_names = [name for name in labelled_names if name not in known_names]

    if new_names:
        add_pseudo_labels(next(iter(checkpoints.values())), data_sets)
    stems_by_name = {}
    for name in new_names:
        index = global_classes.index(name)
        boxes = [(image, row) for image in images for row in image.labels if row[4] == index]
        on_string_count = sum(image.find_string(row) is not None for image, row in boxes)
        is_on_strings = on_string_count >= MIN_ON_STRING_FRACTION * len(boxes)
        stems_by_name[name] = TILE_STEMS if is_on_strings else (OBJECT_STEM, "model")

    stages = []
    for file, checkpoint in checkpoints.items():
        added_names = [name for name in new_names if file.stem in stems_by_name[name]]
        extended = weights.add_classes(checkpoint, added_names)
        stage_names = [name for name in extended.recipe.exported_names if name in labelled_names]
        stages.append(Stage(file, extended, stage_names))

    assigned_names = {name for stage in stages for name in stage.labelled_names}
    object_names = [name for name in new_names if name not in assigned_names]
    if object_names:
        stages.append(_create_object_stage(checkpoints, object_names))
    return stages


def _create_object_stage(checkpoints: dict[Path, weights.Checkpoint], names: list[str]) -> Stage:
    """A separate full-frame network for classes that are not on strings.

    The string detector is too small to learn them while it retains its strings.
    """
    by_recipe = {checkpoint.recipe.name: checkpoint for checkpoint in checkpoints.values()}
    if "teacher" in by_recipe:
        source, recipe = by_recipe["teacher"], RECIPES["objects-transformer"]
    else:
        source, recipe = by_recipe["scout"], RECIPES["objects"]
    recipe = replace(recipe, names=(*recipe.names, *names))
    file = next(iter(checkpoints)).with_stem(OBJECT_STEM)
    return Stage(file, weights.convert_checkpoint(source, recipe), names, is_new=True)


def divide_minutes(stages: Sequence[Stage], total_minutes: float) -> list[float]:
    time_weights = [TIME_WEIGHTS[stage.file.stem] * bool(stage.labelled_names) for stage in stages]
    return [total_minutes * weight / sum(time_weights) for weight in time_weights]


def list_labelled_defects(stages: Sequence[Stage]) -> list[str]:
    names = dict.fromkeys(name for stage in stages for name in stage.labelled_names)
    return [name for name in names if name != CLASSES[INSULATOR]]
