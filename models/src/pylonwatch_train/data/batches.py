"""An infinite stream of augmented training batches."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import IterableDataset, get_worker_info

from pylonwatch_train.augment.mosaic import build_mosaic
from pylonwatch_train.augment.photometric import apply_photometric
from pylonwatch_train.data.crops import CropSampler, Target
from pylonwatch_train.data.frames import FrameSampler
from pylonwatch_train.data.split import DataSet
from pylonwatch_train.labels import IGNORED, Image, Sample, get_global_indices, to_output_classes
from pylonwatch_train.recipes import Recipe

# Otherwise the window is one crop, which can contain a large defect.
MOSAIC_PROBABILITY = 0.6


class Batch(NamedTuple):
    """Tensors, which pass between processes without a copy."""

    pixels: Tensor
    """Windows x height x width x 3, as uint8."""
    labels: Tensor
    class_mask: Tensor
    """For each window and class, whether it is labelled. Crops do not label strings."""


class BatchDataset(IterableDataset[Batch]):
    def __init__(
        self,
        data_sets: Sequence[DataSet],
        recipe: Recipe,
        seed: int,
        hard_negatives: Sequence[Target] = (),
    ) -> None:
        self._data_sets = data_sets
        self._recipe = recipe
        self._seed = seed
        self._hard_negatives = hard_negatives

    def __iter__(self) -> Iterator[Batch]:
        recipe = self._recipe
        worker = get_worker_info()
        rng = np.random.default_rng([self._seed, worker.id if worker else 0])
        spec = recipe.batch_spec
        class_indices = get_global_indices(recipe.names)

        def draw_augmented(sampler: FrameSampler | CropSampler, size: tuple[int, int]) -> Sample:
            sample = sampler.draw(size)
            labels = to_output_classes(sample.labels, recipe.names)
            return sample._replace(image=apply_photometric(sample.image, rng), labels=labels)

        frame_sampler = FrameSampler(self._data_sets, recipe.frame_size, rng)
        if recipe.tile_scale:
            crop_sampler = CropSampler(
                self._data_sets, recipe.tile_scale, rng, self._hard_negatives
            )
        while True:
            samples = [
                draw_augmented(frame_sampler, spec.window_size) for _ in range(spec.frame_count)
            ]
            for _ in range(spec.mosaic_count):
                grid = (1, 1)
                if rng.random() < MOSAIC_PROBABILITY:
                    grid = rng.integers(1, spec.mosaic_grid, endpoint=True).tolist()
                samples.append(
                    build_mosaic(partial(draw_augmented, crop_sampler), spec.window_size, grid, rng)
                )
            pixels = torch.from_numpy(np.stack([sample.image for sample in samples]))
            class_mask = [
                [index not in sample.unlabelled_classes for index in class_indices]
                for sample in samples
            ]
            yield Batch(pixels, to_label_tensor(samples), torch.tensor(class_mask))


def to_network_input(pixels: Tensor) -> Tensor:
    """NCHW from 0 to 1, channels-last in memory, which is the faster layout on CPU and GPU."""
    return pixels.permute(0, 3, 1, 2) / 255


def to_image_tensor(images: Sequence[Image], device: torch.device) -> Tensor:
    return to_network_input(torch.from_numpy(np.stack(images)).to(device))


def to_label_tensor(samples: Sequence[Sample]) -> Tensor:
    """Batch x objects x 5, padded to a power of two with ignored boxes that have no area."""
    max_label_count = max(len(sample.labels) for sample in samples)
    row_count = 2 ** max(0, max_label_count - 1).bit_length()
    padding_row = np.array([0, 0, 0, 0, IGNORED], np.float32)
    padded = np.tile(padding_row, (len(samples), row_count, 1))
    for rows, sample in zip(padded, samples, strict=True):
        rows[: len(sample.labels)] = sample.labels
    return torch.from_numpy(padded)
