"""Run and benchmark ONNX models on ONNX Runtime's CPU provider."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime

from pylonwatch_train.labels import Floats
from pylonwatch_train.onnx_tools import files

BENCHMARK_ROUND_COUNT = 60


class Session:
    def __init__(self, file: Path, thread_count: int = 1) -> None:
        self.input_size = files.get_input_size(files.read(file))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = thread_count
        # A spinning pool would slow whichever session is timed next.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])

    def run(self, images: Floats) -> Floats:
        output: Floats = self._session.run(None, {self._session.get_inputs()[0].name: images})[0]
        return output


def measure_median_ms(model_paths: Sequence[Path], thread_count: int) -> list[float]:
    """Runs are interleaved, so that a change in system load affects all models equally."""
    sessions = [Session(path, thread_count) for path in model_paths]
    rng = np.random.default_rng(0)
    inputs = [rng.random((1, 3, *session.input_size[::-1]), np.float32) for session in sessions]
    seconds = np.empty((BENCHMARK_ROUND_COUNT, len(sessions)))
    for round_index, index in np.ndindex(seconds.shape):
        start_time = time.perf_counter()
        sessions[index].run(inputs[index])
        seconds[round_index, index] = time.perf_counter() - start_time
    return [float(median) for median in 1000 * np.median(seconds, axis=0)]
