"""Times each command, its baselines and its lower bounds in interleaved rounds, and prints the ratios."""

import argparse
import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import ground
import images
import large_store
import live
import video
from inputs import Inputs
from support.binary import ROOT, run_cli


def measure_tracking(_inputs: Inputs) -> None:
    print(flush=True)
    subprocess.run(["cargo", "run", "--quiet", "--release", "--example=tracking_time"], check=True, cwd=ROOT)


BENCHMARKS: dict[str, Callable[[Inputs], None]] = {
    "video": video.measure_yolov8n,
    "empty": video.measure_empty_model,
    "sizes": video.measure_other_resolutions,
    "models": video.measure_built_in_models,
    "long": video.measure_long_video,
    "photo": images.measure_single_image,
    "folder": images.measure_directory,
    "stills": images.measure_large_images,
    "agreement": images.measure_map_agreement,
    "live": live.measure_latency,
    "tracking": measure_tracking,
    "ground": ground.measure_scaling,
    "store": lambda inputs: large_store.measure_large_store(inputs.temp_dir, inputs.round_count),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, help="the directory given to install-baselines.sh")
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared", help="test images, models and tools")
    parser.add_argument("--parts", nargs="+", choices=BENCHMARKS, default=list(BENCHMARKS), help="benchmarks to run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--first-photo", type=int, default=0, help="index of the first test image in a clip, 0 to 9")
    options = parser.parse_args()
    if not options.shared.is_dir():
        raise SystemExit(f"--shared: {options.shared} is not a directory; it must hold the test images and models")

    with tempfile.TemporaryDirectory() as temp_dir:
        inputs = Inputs(
            options.peers.resolve(), options.shared.resolve(), Path(temp_dir), options.rounds, options.first_photo
        )
        os.chdir(temp_dir)
        # The Rust baseline uses the ONNX Runtime library that pylonwatch selects, which on a Jetson is a GPU build.
        log = run_cli("detect", inputs.select_images(1)[0]).stderr
        provider_line = re.search(r"provider: .* at (\S+) has .*", log)
        assert provider_line, "the log of `detect` does not name the ONNX Runtime library"
        os.environ.update(ORT_DYLIB_PATH=provider_line[1], ORT_DISABLE_TELEMETRY="1")
        print(provider_line[0])
        for name in options.parts:
            BENCHMARKS[name](inputs)


if __name__ == "__main__":
    main()
