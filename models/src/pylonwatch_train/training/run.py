"""A training run: a network trained for a time budget, in a directory from which it can resume."""

import math
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
from timm.utils.model_ema import ModelEmaV3
from torch.utils.data import DataLoader

from pylonwatch_train import weights
from pylonwatch_train.data import split
from pylonwatch_train.data.batches import Batch, BatchDataset
from pylonwatch_train.errors import InputError
from pylonwatch_train.labels import get_global_indices, to_output_classes
from pylonwatch_train.networks.detector import Detector
from pylonwatch_train.networks.registry import build_network
from pylonwatch_train.recipes import RECIPES, Recipe
from pylonwatch_train.training.curves import write_curves
from pylonwatch_train.training.distillation import DistillationLoss
from pylonwatch_train.training.mining import mine_hard_negatives
from pylonwatch_train.training.pseudo_labels import add_pseudo_labels, write_contact_sheet
from pylonwatch_train.training.retention import RetentionLoss, freeze_batch_norm
from pylonwatch_train.training.trainer import Trainer
from pylonwatch_train.training.validation import Validator

CHECKPOINT_FILE, WEIGHTS_FILE = "checkpoint.pt", "weights.safetensors"
WARM_UP_FRACTION, MIN_LR_FACTOR = 0.03, 0.02
EMA_DECAY = 0.998
DEFAULT_REPORT_COUNT = 6
# Windows that are searched for hard negatives, for each multiple of the batch size.
MINED_WINDOW_COUNT = 128
MAX_REPORT_INTERVAL_SECONDS = 600
# A longer step was compiling or suspended; the excess is not counted against the budget.
MAX_STEP_SECONDS = 20.0


@dataclass
class RunState:
    """A run's settings and progress. The field names are stored in the checkpoint file."""

    recipe: str
    data: list[str]
    seconds: float
    learning_rate: float
    seed: int = 0
    batch_scale: int = 1
    frozen_stem: bool = False
    bfloat16: bool = False
    compiled: bool = False
    shares: list[float] = field(default_factory=list)
    teacher: str | None = None
    pseudo_labeller: str | None = None
    retained_weights: str | None = None
    """The original weights, whose classes are kept where the data has no labels of them."""
    cache_directory: str | None = None
    crop_side: int | None = None
    report_count: int = DEFAULT_REPORT_COUNT
    class_names: list[str] = field(default_factory=list)
    earlier_runs: list[dict[str, Any]] = field(default_factory=list)
    spent: float = 0.0
    steps: int = 0
    windows: int = 0
    reports: list[dict[str, float]] = field(default_factory=list)

    def get_recipe(self) -> Recipe:
        recipe = RECIPES[self.recipe]
        return replace(recipe, names=tuple(self.class_names) or recipe.names)


class Run:
    def __init__(
        self, directory: Path, state: RunState, network: Any, device: torch.device
    ) -> None:
        self.directory = directory
        self.state = state
        self.device = device
        recipe = state.get_recipe()
        batch_spec = recipe.batch_spec.with_batch_scale(state.batch_scale)
        if state.crop_side and recipe.file_stem == "inspector":
            batch_spec = batch_spec.with_single_crops(state.crop_side)
        self.recipe = replace(recipe, batch_spec=batch_spec)
        locations = [Path(location) for location in state.data]
        cache_directory = Path(state.cache_directory) if state.cache_directory else None
        self.data_sets = split.load_data_sets(
            locations, recipe.names, state.shares, cache_directory
        )
        _require_labels(self.data_sets, self.recipe)
        distillation: Any = None
        if state.teacher:
            distillation = DistillationLoss(Path(state.teacher), network, recipe)
        self.network = network.train()
        retention: Any = None
        if state.retained_weights:
            retention = RetentionLoss(Path(state.retained_weights))
            freeze_batch_norm(network)
            _mask_absent_classes(self.data_sets, recipe)
        for component in filter(None, (network, distillation, retention)):
            component.to(device, memory_format=torch.channels_last)
        if state.frozen_stem:
            for layer in network.get_early_layers():
                layer.requires_grad_(False).eval()
        self.ema: Any = ModelEmaV3(network, EMA_DECAY, use_warmup=True, warmup_power=0.75)
        self.trainer = Trainer(
            network,
            distillation,
            recipe,
            device,
            bfloat16=state.bfloat16,
            compiled=state.compiled,
            retention=retention,
        )

    @classmethod
    def start(
        cls, directory: Path, state: RunState, network: Detector, device: torch.device
    ) -> "Run":
        if (directory / CHECKPOINT_FILE).exists():
            raise InputError(
                f"{directory} already contains a run; resume it, or choose another --out"
            )
        return cls(directory, state, network, device)

    @classmethod
    def resume(cls, directory: Path, device: torch.device) -> "Run":
        if not (directory / CHECKPOINT_FILE).is_file():
            raise InputError(f"{directory} contains no {CHECKPOINT_FILE} to resume from")
        try:
            checkpoint = torch.load(directory / CHECKPOINT_FILE, map_location=device)
            state = RunState(**checkpoint["plan"])
        except (OSError, EOFError, RuntimeError, UnpicklingError, KeyError, TypeError) as error:
            raise InputError(
                f"{directory / CHECKPOINT_FILE} is corrupt, or not from pylonwatch-train"
            ) from error
        run = cls(directory, state, build_network(state.get_recipe()), device)
        for component, state_dict in zip(
            run._get_stateful_components(), checkpoint["parts"], strict=True
        ):
            component.load_state_dict(state_dict)
        return run

    def train(self, worker_count: int = 0) -> None:
        """Train for the rest of the time budget, validating and saving at intervals."""
        state = self.state
        self.directory.mkdir(parents=True, exist_ok=True)
        validator = Validator(self.data_sets, self.recipe)
        if state.pseudo_labeller:
            labeller = weights.load(Path(state.pseudo_labeller))
            labeller.network.to(self.device)
            images = add_pseudo_labels(labeller, self.data_sets)
            write_contact_sheet(images, self.directory / "pseudo-labels.jpg")
        report_interval = min(state.seconds / state.report_count, MAX_REPORT_INTERVAL_SECONDS)
        # With wall-clock time, CPU contention would decay the learning rate over too few steps.
        clock = time.thread_time if self.device.type == "cpu" else time.monotonic
        while state.spent < state.seconds:
            loader = DataLoader(
                self._create_batch_dataset(), batch_size=None, num_workers=worker_count
            )
            batches = iter(loader)
            next_report_time = min(state.spent + report_interval, state.seconds)
            losses = []
            while state.spent < next_report_time:
                start_time = clock()
                losses.append(self.train_batch(next(batches)))
                state.spent += min(clock() - start_time, MAX_STEP_SECONDS)
            mean_loss = sum(losses) / len(losses)
            self._report_progress(mean_loss, validator.compute_ap50(self.ema.module))

    def _create_batch_dataset(self) -> BatchDataset:
        state = self.state
        hard_negatives = []
        seed = state.seed + state.steps
        if state.steps:
            window_count = MINED_WINDOW_COUNT * state.batch_scale
            hard_negatives = mine_hard_negatives(
                self.ema.module, self.data_sets, self.recipe, window_count, seed
            )
        return BatchDataset(self.data_sets, self.recipe, seed, hard_negatives)

    def train_batch(self, batch: Batch) -> float:
        state = self.state
        learning_rate = state.learning_rate * compute_lr_factor(state.spent / state.seconds)
        loss = self.trainer.train_step(batch, learning_rate)
        if not math.isfinite(loss):
            raise InputError(
                f"the loss diverged to {loss} at step {state.steps}; "
                f"use a --learning-rate below {state.learning_rate:g}"
            )
        state.steps += 1
        state.windows += len(batch.pixels)
        self.ema.update(self.network, step=state.steps)
        return loss

    def _report_progress(self, loss: float, scores: dict[str, float]) -> None:
        state = self.state
        state.reports.append({"minutes": state.spent / 60, "loss": loss, **scores})
        self._save_checkpoint()
        write_curves(state.reports, self.directory)
        print(
            f"{state.spent / 60:5.1f}/{state.seconds / 60:g} min  "
            f"{state.windows / state.spent:.0f} windows/s  loss {loss:.3f}  AP50",
            *(f"{name} {score:.1f}" for name, score in scores.items()),
            flush=True,
        )

    def _get_stateful_components(self) -> list[Any]:
        return [self.trainer.layers, self.ema, *self.trainer.optimisers]

    def _save_checkpoint(self) -> None:
        state = self.state
        state_dicts = [component.state_dict() for component in self._get_stateful_components()]
        temporary_path = self.directory / f"{CHECKPOINT_FILE}.partial"
        torch.save({"plan": asdict(state), "parts": state_dicts}, temporary_path)
        temporary_path.replace(self.directory / CHECKPOINT_FILE)
        summary = {
            "data": [data_set.name for data_set in self.data_sets],
            "minutes": round(state.spent / 60, 1),
            "windows": state.windows,
            "distilled": state.teacher is not None,
            "device": self.device.type,
            "threads": torch.get_num_threads(),
        }
        checkpoint = weights.Checkpoint(
            self.recipe, self.ema.module, [*state.earlier_runs, summary]
        )
        weights.save(checkpoint, self.directory / WEIGHTS_FILE)


def _mask_absent_classes(data_sets: list[split.DataSet], recipe: Recipe) -> None:
    """A class with negatives but no positives would be forgotten."""
    images = [image for data_set in data_sets for image in data_set.training]
    labelled = {int(row[4]) for image in images for row in image.labels}
    absent = set(get_global_indices(recipe.names)) - labelled
    for image in images:
        image.unlabelled_classes |= absent


def _require_labels(data_sets: list[split.DataSet], recipe: Recipe) -> None:
    images = (image for data_set in data_sets for image in data_set.training)
    if not any(len(to_output_classes(image.labels, recipe.names)) for image in images):
        raise InputError(
            f"no training image has a label that {recipe.name} learns: {', '.join(recipe.names)}"
        )


def compute_lr_factor(progress: float) -> float:
    """Linear warm-up and cosine decay, where `progress` is the elapsed fraction of the budget."""
    cosine = (1 + math.cos(math.pi * min(progress, 1))) / 2
    return min(1, 0.01 + progress / WARM_UP_FRACTION) * max(cosine, MIN_LR_FACTOR)
