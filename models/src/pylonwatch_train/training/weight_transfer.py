"""Initialise a YOLO network's backbone from another one's trained backbone."""

from collections.abc import Iterable
from itertools import islice

import torch
from torch import nn
from torch.nn import functional

from pylonwatch_train.data.batches import Batch, to_network_input
from pylonwatch_train.networks.yolo import Yolo
from pylonwatch_train.training import depthwise
from pylonwatch_train.training.optimisers import create_optimisers, set_learning_rate

LEARNING_RATE = 0.02


def transfer_backbone(
    source: Yolo, target: Yolo, batches: Iterable[Batch], step_count: int
) -> list[float]:
    """Copy the layers with equal shapes, and fit each other layer to its source layer's outputs.

    Returns the fraction of its source layer's variance that each fitted layer leaves unexplained.
    """
    source_layers = _list_backbone_layers(source.eval())
    target_layers = _list_backbone_layers(target.train())
    pairs = list(zip(source_layers, target_layers, strict=True))
    fitted_layers = nn.ModuleList(
        target_layer
        for source_layer, target_layer in pairs
        if _get_tensor_shapes(target_layer) != _get_tensor_shapes(source_layer)
    )
    for source_layer, target_layer in pairs:
        if target_layer not in fitted_layers:
            target_layer.load_state_dict(source_layer.state_dict())
    if not fitted_layers:
        return []

    depthwise.replace_depthwise_layers(fitted_layers, torch.device("cpu"))
    optimisers = create_optimisers(fitted_layers, weight_decay=0, lr_factors={})
    errors: list[torch.Tensor] = []
    for step, batch in enumerate(islice(batches, step_count)):
        features = to_network_input(batch.pixels)
        errors = []
        for source_layer, target_layer in pairs:
            inputs = features
            with torch.no_grad():
                features = source_layer(inputs)
            if target_layer in fitted_layers:
                errors.append(functional.mse_loss(target_layer(inputs), features) / features.var())
        torch.autograd.backward(errors)
        set_learning_rate(optimisers, LEARNING_RATE * (1 - step / step_count))
        for optimiser in optimisers:
            optimiser.step()
            optimiser.zero_grad()
    return [error.item() for error in errors]


def _list_backbone_layers(network: Yolo) -> list[nn.Module]:
    layers = (layer for stage in network.stages for layer in stage.children())
    return [network.stem, *layers, network.pyramid]


def _get_tensor_shapes(layer: nn.Module) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in layer.state_dict().items()}
