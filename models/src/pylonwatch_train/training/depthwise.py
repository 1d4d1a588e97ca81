"""Faster gradients for depthwise convolutions.

oneDNN has no fast kernel for the gradient of a filter wider than 3, nor for that of a strided
input in bfloat16. Its fallbacks take more time than all the rest of a MobileNet's step.
It also has no fast kernel for a depth multiplier above 1, which RFCAConv uses.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# In input channels. Beyond this, multiplying by the zeros costs a CPU more than it saves.
MAX_DENSE_CHANNELS = 64


class _DepthwiseConvFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, filters: Tensor, stride: int) -> Tensor:
        context.save_for_backward(inputs, filters)
        context.stride = stride
        channel_count, _, kernel_size, _ = filters.shape
        return functional.conv2d(
            inputs, filters, None, stride, kernel_size // 2, groups=channel_count
        )

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        inputs, filters = context.saved_tensors
        stride = context.stride
        channel_count, _, kernel_size, _ = filters.shape
        dtype = inputs.dtype if stride == 1 else torch.float32
        input_gradient = torch.ops.aten.convolution_backward(
            gradient.to(dtype),
            inputs.to(dtype),
            filters.to(dtype),
            bias_sizes=None,
            stride=[stride] * 2,
            padding=[kernel_size // 2] * 2,
            dilation=[1, 1],
            transposed=False,
            output_padding=[0, 0],
            groups=channel_count,
            output_mask=[True, False, False],
        )[0]
        # A filter's gradient is itself a depthwise convolution: of the input, by the gradient.
        padded = functional.pad(inputs, [kernel_size // 2] * 4).permute(2, 3, 0, 1)
        maps = padded.flatten(2).contiguous()[None].permute(0, 3, 1, 2)
        kernels = gradient.flatten(0, 1)[:, None]
        correlations = functional.conv2d(maps, kernels, dilation=stride, groups=len(kernels))
        per_sample_gradients = correlations[0, :, :kernel_size, :kernel_size].reshape(
            -1, *filters.shape
        )
        return input_gradient, per_sample_gradients.sum(dim=0), None


class _DepthwiseConv2d(nn.Conv2d):
    def _conv_forward(self, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        output: Tensor = _DepthwiseConvFunction.apply(
            inputs, weight.to(inputs.dtype), self.stride[0]
        )
        return output if bias is None else output + bias.to(output.dtype)[:, None, None]


class _DepthMultiplierConv2d(nn.Conv2d):
    """Several filters for each channel, run as a dense convolution that is mostly zeros."""

    def _conv_forward(self, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        group_mask = torch.eye(self.groups, device=weight.device)[:, None]
        group_mask = group_mask.expand(-1, self.out_channels // self.groups, -1).flatten(0, 1)
        dense_weight = weight * group_mask[..., None, None]
        return functional.conv2d(inputs, dense_weight, bias, self.stride, self.padding)


def replace_depthwise_layers(network: nn.Module, device: torch.device) -> None:
    """Replace the layers in place with faster ones. Their weights and results do not change."""
    for layer in network.modules():
        if not isinstance(layer, nn.Conv2d) or not 1 < layer.groups == layer.in_channels:
            continue
        if layer.out_channels > layer.groups:
            if layer.groups <= MAX_DENSE_CHANNELS or device.type == "cuda":
                layer.__class__ = _DepthMultiplierConv2d
        elif device.type == "cpu" and (layer.kernel_size[0] > 3 or layer.stride[0] > 1):
            layer.__class__ = _DepthwiseConv2d
