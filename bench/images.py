"""`detect` and `eval` on still images, compared with the baselines: start-up time, throughput and mAP."""

import shutil
import subprocess
import sys
from pathlib import Path

from inputs import Inputs
from runner import BenchmarkCase, Command, run_comparison
from support.binary import BINARY
from table import print_header, print_row


def compare_with_baselines(
    inputs: Inputs, title: str, source: Path, round_count: int, *extra_cases: BenchmarkCase
) -> None:
    """`source` is an image or a directory of images."""
    image_count = len(list(source.glob("*.jpg"))) if source.is_dir() else 1
    model = inputs.get_reference_model("yolov8n")
    full_frame_command: Command = [BINARY, "detect", "--json", source, "--model", model, "--no-close-look"]
    cases = [
        BenchmarkCase("`detect`, fast", [BINARY, "detect", "--json", "--model=fast", source], image_count),
        BenchmarkCase("`detect`, YOLOv8n, no close look", full_frame_command, image_count),
    ]
    baselines = [BenchmarkCase("ultralytics-inference", inputs.make_rust_baseline_command(model, source), image_count)]
    # For a single image, Python's start-up alone takes many times as long as the other commands.
    if image_count > 1:
        command = inputs.make_python_baseline_command("detect", inputs.convert_to_openvino(model), source)
        baselines.append(BenchmarkCase("Ultralytics, OpenVINO", command, image_count))
    run_comparison(f"{title}, start-up included", round_count, cases, baselines, *extra_cases)


def measure_single_image(inputs: Inputs) -> None:
    [image] = inputs.select_images(1)
    accurate_case = BenchmarkCase("`detect`, accurate", [BINARY, "detect", "--json", "--model=accurate", image], 1)
    compare_with_baselines(inputs, "One image", image, 5 * inputs.round_count, accurate_case)


def measure_directory(inputs: Inputs) -> None:
    image_count = len(list(inputs.image_dir.iterdir()))
    copies_dir = inputs.temp_dir / "copies"
    for copy_index in range(10):
        shutil.copytree(inputs.image_dir, copies_dir / str(copy_index))
    manifest = inputs.image_dir.parents[1] / "data.yaml"
    extra_cases = (
        BenchmarkCase(
            "`detect`, ten times as many", [BINARY, "detect", "--json", "--model=fast", copies_dir], 10 * image_count
        ),
        BenchmarkCase("`eval`", [BINARY, "eval", "--model=fast", manifest], image_count),
    )
    compare_with_baselines(inputs, f"{image_count} images", inputs.image_dir, inputs.round_count, *extra_cases)


def measure_large_images(inputs: Inputs) -> None:
    image_dir = inputs.make_large_images(20)
    replay_case = BenchmarkCase("`replay`", [BINARY, "replay", "--model=fast", image_dir], 20)
    compare_with_baselines(inputs, "20 stills of 24 megapixels", image_dir, inputs.round_count, replay_case)


def measure_map_agreement(inputs: Inputs) -> None:
    def compute_map50(detect_command: Command, image_dir: Path) -> str:
        stdout = subprocess.run(detect_command, capture_output=True, text=True, check=True).stdout
        json_lines = "\n".join(line for line in stdout.splitlines() if line.startswith("{"))
        score_command: Command = [sys.executable, inputs.shared_dir / "tools/score-boxes", image_dir]
        scores = subprocess.run(score_command, input=json_lines, capture_output=True, text=True, check=True).stdout
        return scores.split()[1]

    model = inputs.get_reference_model("yolov8n")
    print_header("mAP50 of YOLOv8n on full frames", "`detect --no-close-look`", "Ultralytics")
    for image_dir in sorted(inputs.shared_dir.glob("data/*/images/test")):
        command: Command = [BINARY, "detect", "--json", "--conf=0.001", "--no-close-look", "--model", model, image_dir]
        baseline_command = inputs.make_python_baseline_command("detect", model, image_dir, "0.001")
        dataset_name = image_dir.parents[1].name
        print_row(dataset_name, compute_map50(command, image_dir), compute_map50(baseline_command, image_dir))
