"""The commands that produce weights."""

import shutil
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import torch

from pylonwatch_train import weights
from pylonwatch_train.data import split
from pylonwatch_train.data.batches import BatchDataset
from pylonwatch_train.errors import InputError
from pylonwatch_train.evaluation import calibration
from pylonwatch_train.labels import CLASSES, get_global_classes
from pylonwatch_train.networks import registry
from pylonwatch_train.networks.yolo import Yolo
from pylonwatch_train.onnx_tools import export, files
from pylonwatch_train.recipes import RECIPES
from pylonwatch_train.training import model_directory, weight_transfer
from pylonwatch_train.training.run import CHECKPOINT_FILE, WEIGHTS_FILE, Run, RunState

FINE_TUNING_LR_FACTOR = 0.3


def train_network(options: Namespace) -> None:
    """Train a new network. It gains an output for each new class in the data."""
    recipe = RECIPES[options.recipe]
    new_names = [name for name in split.list_class_names(options.data) if name not in CLASSES]
    recipe = replace(recipe, names=(*recipe.names, *new_names))
    checkpoint = weights.Checkpoint(
        recipe, registry.build_network(recipe, pretrained=True), history=[]
    )
    state = _create_run_state(checkpoint, recipe.learning_rate, options)
    _start_training(checkpoint, state, options)


def resume_run(options: Namespace) -> None:
    """Continue an interrupted run for the rest of its time budget."""
    run = Run.resume(options.run, _select_device(options.device))
    _complete_run(run, options)


def fine_tune_model(options: Namespace) -> None:
    """Fine-tune, export and calibrate a model directory, or fine-tune one network's weights."""
    if options.weights.is_dir():
        _fine_tune_directory(options)
        return
    new_names = [name for name in split.list_class_names(options.data) if name not in CLASSES]
    checkpoint = weights.add_classes(weights.load(options.weights), new_names)
    learning_rate = checkpoint.recipe.learning_rate * FINE_TUNING_LR_FACTOR
    state = _create_run_state(checkpoint, learning_rate, options)
    _start_training(checkpoint, state, options)


def transfer_backbone(options: Namespace) -> None:
    """Initialise a YOLO network from another one's trained backbone; fine-tune the result."""
    source = weights.load(options.weights)
    recipe = RECIPES[options.recipe]
    network = registry.build_network(recipe)
    if not (isinstance(source.network, Yolo) and isinstance(network, Yolo)):
        raise InputError(f"{source.recipe.name} and {recipe.name} are not both YOLO networks")
    batches = BatchDataset(split.load_data_sets(options.data), recipe, seed=0)
    errors = weight_transfer.transfer_backbone(source.network, network, batches, options.steps)
    history = [{"recipe": source.recipe.name} | entry for entry in source.history]
    _save_checkpoint(weights.Checkpoint(recipe, network, history), options.out)
    print("unexplained variance:", *(f"{error:.0%}" for error in errors))


def average_weights(options: Namespace) -> None:
    """Average weights from before and after fine-tuning, which can reduce overfitting."""
    checkpoints = [weights.load(file) for file in options.weights]
    _save_checkpoint(weights.average_checkpoints(checkpoints), options.out)


def _save_checkpoint(checkpoint: weights.Checkpoint, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    weights.save(checkpoint, directory / WEIGHTS_FILE)
    print(directory / WEIGHTS_FILE)


def _create_run_state(
    checkpoint: weights.Checkpoint, default_learning_rate: float, options: Namespace
) -> RunState:
    return RunState(
        recipe=checkpoint.recipe.name,
        data=[str(Path.resolve(location)) for location in options.data],
        seconds=60 * options.minutes,
        learning_rate=options.learning_rate or default_learning_rate,
        seed=options.seed,
        batch_scale=options.batch_scale,
        frozen_stem=options.freeze_stem,
        bfloat16=options.bfloat16,
        compiled=options.compile,
        shares=options.shares,
        teacher=_resolve_path(options.teacher),
        pseudo_labeller=_resolve_path(options.pseudo_labeller),
        cache_directory=_resolve_path(options.cache),
        crop_side=options.crop_side,
        report_count=options.reports,
        class_names=list(checkpoint.recipe.names),
        earlier_runs=checkpoint.history,
    )


def _start_training(checkpoint: weights.Checkpoint, state: RunState, options: Namespace) -> None:
    run = Run.start(options.out, state, checkpoint.network, _select_device(options.device))
    _complete_run(run, options)


def _fine_tune_directory(options: Namespace) -> None:
    """Running it again with the same `--out` resumes an interrupted job."""
    if options.out.resolve() == options.weights.resolve():
        raise InputError(f"--out {options.out} is the model itself; choose another directory")
    checkpoints = model_directory.load_checkpoints(options.weights)
    if shutil.which(options.binary) is None:
        raise InputError(
            f"calibration needs pylonwatch, but --binary {options.binary} is not found"
        )
    known_names = [name for checkpoint in checkpoints.values() for name in checkpoint.recipe.names]
    global_classes = get_global_classes([*known_names, *split.list_class_names(options.data)])
    data_sets = split.load_data_sets(options.data, global_classes, cache_directory=options.cache)
    stages = model_directory.plan_stages(checkpoints, data_sets, global_classes)

    options.out.mkdir(parents=True, exist_ok=True)
    budgets = model_directory.divide_minutes(stages, options.minutes)
    for stage, minutes in zip(stages, budgets, strict=True):
        if stage.labelled_names:
            _fine_tune_stage(stage, minutes, options)
        else:
            print(f"{stage.file.stem}: unchanged, as the data labels none of its classes")
            for file in (stage.file, stage.file.with_suffix(".onnx")):
                shutil.copyfile(file, options.out / file.name)
    if names := model_directory.list_labelled_defects(stages):
        thresholds = calibration.calibrate_thresholds(
            options.binary, options.out, options.data, names
        )
        print("thresholds", thresholds)
    print(f"finished: {options.out}")


def _fine_tune_stage(stage: model_directory.Stage, minutes: float, options: Namespace) -> None:
    checkpoint = stage.checkpoint
    device = _select_device(options.device)
    run_directory = options.out / "runs" / stage.file.stem
    print(
        f"{stage.file.stem}: learning {', '.join(stage.labelled_names)} for {minutes:.3g} minutes"
    )
    lr_factor = 1 if stage.is_new else FINE_TUNING_LR_FACTOR
    state = _create_run_state(checkpoint, checkpoint.recipe.learning_rate * lr_factor, options)
    state.seconds = 60 * minutes
    thresholds = {}
    if stage.is_new:
        state.frozen_stem = True
    else:
        state.retained_weights = _resolve_path(stage.file)
        thresholds = files.metadata(files.read(stage.file.with_suffix(".onnx")), "thresholds")
    if stage.file.stem in ("inspector", "reviewer") and not state.pseudo_labeller:
        # Crops take their scale from strings, which the user need not label.
        state.pseudo_labeller = _resolve_path(stage.file.with_stem("scout"))
    if (run_directory / CHECKPOINT_FILE).exists():
        run = Run.resume(run_directory, device)
        if (run.state.data, run.state.retained_weights) != (state.data, state.retained_weights):
            raise InputError(
                f"{run_directory} contains a run with data={run.state.data} and "
                f"weights={run.state.retained_weights}; choose another --out"
            )
    else:
        run = Run.start(run_directory, state, checkpoint.network, device)
    _complete_run(run, options)
    # Calibration then replaces the thresholds of the defect classes that have labels.
    export.export(weights.load(run_directory / WEIGHTS_FILE), thresholds, options.out)


def _resolve_path(path: Path | None) -> str | None:
    return str(path.resolve()) if path else None


def _complete_run(run: Run, options: Namespace) -> None:
    for data_set in run.data_sets:
        training_count, validation_count = len(data_set.training), len(data_set.validation)
        print(f"{data_set.name}: {training_count} images, {validation_count} for validation")
    print(f"training {run.recipe.name} on {run.device}", flush=True)
    run.train(options.workers)
    print(f"finished: {run.directory / WEIGHTS_FILE}")


def _select_device(name: str | None) -> torch.device:
    available = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    if name not in available and f"{name}:0" not in available:
        raise InputError(f"no device '{name}'; --device accepts {', '.join(available)}")
    return torch.device(name)
