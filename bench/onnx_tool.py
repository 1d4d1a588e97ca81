"""Runs in the baselines' Python environment.

`onnx_tool.py time MODEL` prints the throughput of inference alone.
`onnx_tool.py convert MODEL OUTPUT_DIR` converts a model for Ultralytics' OpenVINO backend.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime

RUNS_PER_SESSION = 80
PROVIDER_OPTIONS = {
    "TensorrtExecutionProvider": {"trt_fp16_enable": True, "trt_engine_cache_enable": True},
    "CUDAExecutionProvider": {},
    "CPUExecutionProvider": {},
}


def time_inference(model: str) -> None:
    """Uses one single-threaded session per CPU core, which maximizes throughput, or two sessions on a GPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    providers = [name for name in onnxruntime.get_available_providers() if name in PROVIDER_OPTIONS]
    is_cpu_only = len(providers) == 1
    session_count = len(os.sched_getaffinity(0)) if is_cpu_only else 2
    sessions = [
        onnxruntime.InferenceSession(model, options, [(name, PROVIDER_OPTIONS[name]) for name in providers])
        for _ in range(session_count)
    ]
    [model_input] = sessions[0].get_inputs()
    input_feed = {model_input.name: np.random.default_rng(0).random(model_input.shape, np.float32)}
    for session in sessions:
        session.run(None, input_feed)

    def run_session(session: onnxruntime.InferenceSession) -> None:
        for _ in range(RUNS_PER_SESSION):
            session.run(None, input_feed)

    started_at = time.perf_counter()
    with ThreadPoolExecutor(len(sessions)) as pool:
        list(pool.map(run_session, sessions))
    elapsed_s = time.perf_counter() - started_at
    print(f"{session_count * RUNS_PER_SESSION / elapsed_s:.1f} frames/s")


def convert_to_openvino(model: str, output_dir: Path) -> None:
    # Without its telemetry package, OpenVINO falls back on a stub that sends nothing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    openvino.save_model(openvino.Core().read_model(model), output_dir / "model.xml", compress_to_fp16=False)
    metadata = onnxruntime.InferenceSession(model).get_modelmeta().custom_metadata_map
    keys = ("stride", "task", "batch", "imgsz", "names")
    (output_dir / "metadata.yaml").write_text("".join(f"{key}: {metadata[key]}\n" for key in keys))


if __name__ == "__main__":
    if sys.argv[1] == "time":
        time_inference(sys.argv[2])
    else:
        convert_to_openvino(sys.argv[2], Path(sys.argv[3]))
