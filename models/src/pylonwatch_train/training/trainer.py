"""One training step: the forward pass, the backward pass and the optimiser update."""

from typing import Any

import torch
from torch import Tensor

from pylonwatch_train.data.batches import Batch, to_network_input
from pylonwatch_train.networks.detector import Predictions
from pylonwatch_train.recipes import Recipe
from pylonwatch_train.training import depthwise
from pylonwatch_train.training.cuda_graph import CudaGraphRunner
from pylonwatch_train.training.distillation import DistillationLoss
from pylonwatch_train.training.loss import compute_detection_loss
from pylonwatch_train.training.optimisers import create_optimisers, set_learning_rate
from pylonwatch_train.training.retention import RetentionLoss

MAX_GRADIENT_NORM = 10.0


class Trainer:
    """`network`, `distillation` and `retention` must already be on `device`."""

    def __init__(
        self,
        network: Any,
        distillation: DistillationLoss | None,
        recipe: Recipe,
        device: torch.device,
        *,
        bfloat16: bool,
        compiled: bool,
        retention: RetentionLoss | None = None,
    ) -> None:
        self._network = network
        self._distillation = distillation
        self._retention = retention
        self._recipe = recipe
        self._device = device
        self._bfloat16 = bfloat16
        depthwise.replace_depthwise_layers(network, device)
        self.layers = torch.nn.ModuleList(
            [network, distillation.projections] if distillation else [network]
        )
        self.optimisers = create_optimisers(
            self.layers, recipe.weight_decay, network.get_lr_factors()
        )
        self._forward = torch.compile(self._predict) if compiled else self._predict
        self._step = (
            CudaGraphRunner(self._optimizer_step, device)
            if device.type == "cuda"
            else self._optimizer_step
        )

    def train_step(self, batch: Batch, learning_rate: float) -> float:
        """Returns the loss on the batch's labels."""
        set_learning_rate(self.optimisers, learning_rate)
        return self._step(*batch).item()

    def _optimizer_step(self, pixels: Tensor, labels: Tensor, class_mask: Tensor) -> Tensor:
        with self._create_autocast():
            predictions, auxiliary_loss = self._forward(pixels, class_mask)
        loss = compute_detection_loss(predictions, labels, class_mask, self._recipe.box_loss)
        self.layers.zero_grad()
        torch.autograd.backward(loss + auxiliary_loss)
        torch.nn.utils.clip_grad_norm_(self.layers.parameters(), MAX_GRADIENT_NORM)
        with self._create_autocast():
            for optimiser in self.optimisers:
                optimiser.step()
        return loss.detach()

    def _create_autocast(self) -> torch.autocast:
        return torch.autocast(
            self._device.type, torch.bfloat16, self._bfloat16, cache_enabled=False
        )

    def _predict(self, pixels: Tensor, class_mask: Tensor) -> tuple[Predictions, Tensor]:
        """Predictions for the labelled windows, and the distillation and retention losses."""
        images = to_network_input(pixels)
        if self._distillation:
            images = self._distillation.append_mixup(images)
        predictions = self._network(images)
        window_count = len(pixels)
        labelled = predictions._replace(
            distances=predictions.distances[:window_count],
            logits=predictions.logits[:window_count],
            features=tuple(level[:window_count] for level in predictions.features),
        )
        loss = images.new_zeros(())
        if self._distillation:
            loss = loss + self._distillation(images, predictions)
        if self._retention:
            loss = loss + self._retention(images[:window_count], labelled, class_mask)
        return labelled._replace(features=()), loss
