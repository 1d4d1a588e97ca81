"""Latency of `run` on an RTP stream, from a frame's arrival to its tracks, at normal frame rates and under overload."""

import contextlib
import io
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from typing import Any

from inputs import Clip, Inputs
from support.autopilot import FakeAutopilot
from support.binary import get_status, write_config
from support.ports import find_free_port
from support.process import BackgroundProcess
from table import print_header, print_row

# The period over which `status` computes its rates and latencies.
STATUS_WINDOW_S = 5
# (resolution, frame rate)
STREAMS = [((1280, 720), 30), ((1920, 1080), 30), ((3840, 2160), 30), ((1920, 1080), 120), ((3840, 2160), 240)]


def format_latency(sample: dict[str, Any], stage_name: str, statistic: str) -> str:
    stages = {stage["stage"]: stage for stage in sample["latency_ms"]}
    return f"{stages[stage_name][statistic]:.0f}" if stages else "-"


def measure_stream(clip: Clip, frame_rate: int, window_count: int) -> list[str]:
    """Streams `clip` to the daemon in a loop and returns the cells of one table row."""
    port = find_free_port()
    config_flag = write_config("camera.horizontal_fov_deg = 70")
    ffmpeg = "ffmpeg -nostdin -v error -y"
    # A transport stream repeats the codec parameter sets, as a camera does.
    subprocess.run(f"{ffmpeg} -itsscale {30 / frame_rate} -i {clip.path} -c copy camera.ts".split(), check=True)
    send_command = f"{ffmpeg} -re -stream_loop -1 -i camera.ts -c copy -f rtp rtp://127.0.0.1:{port}"
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        data_dir = stack.enter_context(tempfile.TemporaryDirectory())
        data_dir_flag = f"--data-dir={data_dir}"
        autopilot = stack.enter_context(closing(FakeAutopilot()))
        link_flags = (f"--source=rtp://127.0.0.1:{port}", f"--mavlink={autopilot.address}")
        daemon = stack.enter_context(closing(BackgroundProcess("run", config_flag, data_dir_flag, *link_flags)))
        sender = stack.enter_context(subprocess.Popen(send_command.split(), stdout=subprocess.DEVNULL))
        stack.callback(sender.kill)
        daemon.wait_for_log("Inspection ready")
        samples = []
        for _ in range(window_count):
            time.sleep(STATUS_WINDOW_S)
            samples.append(get_status(data_dir_flag)["frames"])
        peak_mb = daemon.get_peak_resident_mb()
        restart_count = len(daemon.search_log("is down"))

    cells = []
    for key in ("arriving_per_s", "analysed_per_s"):
        median_rate = statistics.median(sample[key] for sample in samples)
        cells.append(f"{median_rate:.1f}")
    for stage_name in ("all after decoding", "whole"):
        for statistic in ("median", "p99"):
            cells.append(", ".join(format_latency(sample, stage_name, statistic) for sample in samples))
    return [*cells, str(restart_count), f"{peak_mb:.0f}"]


def measure_latency(inputs: Inputs) -> None:
    latency_columns = ("From decoded, median ms", "99th percentile", "From received, median ms", "99th percentile")
    title = f"`run`, in successive {STATUS_WINDOW_S} s"
    print_header(title, "Arriving/s", "Analysed/s", *latency_columns, "Restarts", "Peak MB")
    for size, frame_rate in STREAMS:
        cells = measure_stream(inputs.make_clip(size), frame_rate, inputs.round_count + 1)
        print_row(f"{size[1]}p at {frame_rate} frames/s", *cells)
