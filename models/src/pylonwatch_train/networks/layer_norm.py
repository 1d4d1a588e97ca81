"""Layer normalisation from elementary operators, since TensorRT 8.5 has no LayerNormalization.

ONNX Runtime fuses the pattern again, and its TensorRT provider keeps the pattern in float32 when
`trt_layer_norm_fp32_fallback` is set.
"""

from timm.layers.norm import LayerNorm2d
from torch import Tensor, nn


def apply_layer_norm(values: Tensor, norm: nn.LayerNorm, gain: float = 1.0) -> Tensor:
    """Apply `norm` to the last axis. `gain` changes only the range of the intermediate values."""
    if gain != 1:
        values = values * gain
    centred = values - values.mean(-1, keepdim=True)
    deviation = (centred.pow(2).mean(-1, keepdim=True) + norm.eps * gain**2).sqrt()
    return centred / deviation * norm.weight + norm.bias


class DecomposedLayerNorm(nn.LayerNorm):
    def forward(self, values: Tensor) -> Tensor:
        return apply_layer_norm(values, self)


class DecomposedLayerNorm2d(LayerNorm2d):
    # Keeps a ConvNeXt's variances and epsilon within half precision's normal numbers.
    GAIN = 8.0

    def forward(self, maps: Tensor) -> Tensor:
        return apply_layer_norm(maps.permute(0, 2, 3, 1), self, self.GAIN).permute(0, 3, 1, 2)


def decompose_layer_norms(network: nn.Module) -> None:
    """Replace the layers in place. Their weights and results do not change."""
    for layer in network.modules():
        if isinstance(layer, LayerNorm2d):
            layer.__class__ = DecomposedLayerNorm2d
        elif isinstance(layer, nn.LayerNorm):
            layer.__class__ = DecomposedLayerNorm
