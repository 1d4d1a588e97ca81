"""Run a training step on a GPU as one CUDA graph.

These networks are so small that Python takes longer to launch their kernels than a GPU to run them.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

# Compiling and the optimisers' first allocations cannot be captured.
WARM_UP_STEP_COUNT = 3


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class CudaGraphRunner:
    """Calls `step`, which must not copy values to the host, or replays it for known shapes."""

    def __init__(self, step: Callable[..., Tensor], device: torch.device) -> None:
        self._step = step
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._memory_pool = torch.cuda.graph_pool_handle()
        self._captures: dict[tuple[torch.Size, ...], _Capture] = {}
        self._call_count = 0

    def __call__(self, *inputs: Tensor) -> Tensor:
        self._call_count += 1
        self._stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(self._stream):
            if self._call_count <= WARM_UP_STEP_COUNT:
                output = self._step(*(tensor.to(self._device) for tensor in inputs))
            else:
                output = self._replay(inputs)
        # A non-blocking event would busy-wait on a core that could be preparing batches.
        self._stream.record_event(torch.cuda.Event(blocking=True)).synchronize()
        return output

    def _replay(self, inputs: tuple[Tensor, ...]) -> Tensor:
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in self._captures:
            graph = torch.cuda.CUDAGraph()
            static_inputs = [tensor.to(self._device) for tensor in inputs]
            with torch.cuda.graph(graph, self._memory_pool, self._stream):
                self._captures[shapes] = _Capture(graph, static_inputs, self._step(*static_inputs))
        capture = self._captures[shapes]
        for static_input, tensor in zip(capture.inputs, inputs, strict=True):
            static_input.copy_(tensor)
        capture.graph.replay()
        return capture.output
