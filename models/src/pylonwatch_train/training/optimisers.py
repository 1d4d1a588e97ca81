"""Muon (Jordan et al. 2024) for dense convolutions, and AdamW for everything else."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
# Updates are scaled to the RMS of AdamW's, so that one learning rate serves both.
UPDATE_RMS = 0.2
# Narrower layers are the networks' outputs, whose rows should not be orthogonalised.
MIN_MUON_CHANNELS = 8


class Muon(torch.optim.Optimizer):
    """Momentum, orthogonalised. PyTorch's and timm's always use bfloat16, which many CPUs lack."""

    def __init__(self, groups: list[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            weights = [weight for weight in group["params"] if weight.grad is not None]
            if not weights:
                continue
            # A group's filters have one shape, so they are updated in batched operations.
            gradients = torch.stack([weight.grad for weight in weights]).flatten(2)
            velocity = self.state[weights[0]].setdefault("velocity", torch.zeros_like(gradients))
            velocity.lerp_(gradients, 1 - MOMENTUM)
            updates = orthogonalise_matrices(gradients.lerp(velocity, MOMENTUM)).float()
            updates = updates * (group["lr"] * UPDATE_RMS * max(updates.shape[1:]) ** 0.5)
            decay_factor = 1 - group["lr"] * group["weight_decay"]
            for weight, update in zip(weights, updates, strict=True):
                weight.mul_(decay_factor).sub_(update.reshape(weight.shape))


def orthogonalise_matrices(matrices: Tensor) -> Tensor:
    """Bring every singular value of each matrix in a stack near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise_matrices(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


def create_optimisers(
    network: nn.Module, weight_decay: float, lr_factors: dict[nn.Parameter, float]
) -> list[torch.optim.Optimizer]:
    muon_by_shape = defaultdict(list)
    adamw_by_settings = defaultdict(list)
    for parameter in network.parameters():
        if not parameter.requires_grad:
            continue
        is_filter = parameter.ndim > 1
        is_dense_filter = is_filter and min(parameter.shape[:2]) >= MIN_MUON_CHANNELS
        if is_dense_filter and parameter not in lr_factors:
            muon_by_shape[parameter.shape].append(parameter)
        else:
            settings = (lr_factors.get(parameter, 1.0), weight_decay * is_filter)
            adamw_by_settings[settings].append(parameter)
    muon_groups = [_create_param_group(parameters, 1.0) for parameters in muon_by_shape.values()]
    adamw_groups = [
        _create_param_group(parameters, lr_factor) | {"weight_decay": decay}
        for (lr_factor, decay), parameters in adamw_by_settings.items()
    ]
    return [
        Muon(muon_groups, weight_decay),
        torch.optim.AdamW(adamw_groups, betas=(0.9, 0.99), fused=True, capturable=True),
    ]


def _create_param_group(parameters: list[nn.Parameter], lr_factor: float) -> dict[str, Any]:
    # "lr" is a tensor, since a CUDA graph would capture a float as a constant.
    # "share" is the key under which checkpoints store `lr_factor`.
    return {"params": parameters, "lr": parameters[0].new_zeros(()), "share": lr_factor}


def set_learning_rate(optimisers: list[torch.optim.Optimizer], learning_rate: float) -> None:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"].fill_(learning_rate * group["share"])
