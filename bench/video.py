"""`replay` and `detect` on H.264 clips, compared with the baselines and with decoding and inference alone."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from inputs import FRAMES_PER_IMAGE, PAN_X_PX_PER_FRAME, PAN_Y_PX_PER_FRAME, Clip, Inputs, LabeledDefect
from runner import BenchmarkCase, Command, find_fastest, run_comparison
from support.binary import BINARY, export_findings

FULL_HD = (1920, 1080)
OTHER_RESOLUTIONS = [(1280, 720), (3840, 2160)]


def make_replay_case(inputs: Inputs, clip: Clip, name: str, *flags: str | Path) -> BenchmarkCase:
    command: Command = [BINARY, "replay", clip.path, *inputs.write_telemetry(clip), *flags]
    return BenchmarkCase(f"`replay`, {name}", command, clip.frame_count)


def make_baselines(inputs: Inputs, clip: Clip, model: Path) -> list[BenchmarkCase]:
    openvino_command = inputs.make_python_baseline_command("track", inputs.convert_to_openvino(model), clip.path)
    onnx_command = inputs.make_python_baseline_command("track", model, clip.path)
    return [
        BenchmarkCase("Ultralytics, OpenVINO", openvino_command, clip.frame_count, prints_rate=True),
        BenchmarkCase("Ultralytics, ONNX Runtime", onnx_command, clip.frame_count, prints_rate=True),
        BenchmarkCase("ultralytics-inference", inputs.make_rust_baseline_command(model, clip.path), clip.frame_count),
    ]


def add_openvino_variant(inputs: Inputs, case: BenchmarkCase) -> list[BenchmarkCase]:
    """Returns `case`, and a copy that uses the OpenVINO build of ONNX Runtime if it is installed (x86-64 only)."""
    cases = [case]
    for library in inputs.baselines_dir.glob("openvino-runtime/onnxruntime/capi/libonnxruntime.so.*"):
        command = ["env", f"ORT_DYLIB_PATH={library}", *case.command, "--provider=openvino"]
        cases.append(BenchmarkCase(f"{case.name}, on OpenVINO", command, case.image_count))
    return cases


def make_decoding_case(clip: Clip) -> BenchmarkCase:
    command: Command = ["gst-launch-1.0", "-q", "filesrc", f"location={clip.path}", "!", "decodebin", "!", "fakesink"]
    return BenchmarkCase("Decoding alone", command, clip.frame_count)


def measure_yolov8n(inputs: Inputs) -> None:
    clip = inputs.make_clip(FULL_HD)
    model = inputs.get_reference_model("yolov8n")
    default_case = make_replay_case(inputs, clip, "default model")
    yolo_case = make_replay_case(inputs, clip, "YOLOv8n, no close look", "--model", model, "--no-close-look")
    detect_case = BenchmarkCase("`detect`, default model", [BINARY, "detect", "--json", clip.path], clip.frame_count)
    cases = [*add_openvino_variant(inputs, default_case), *add_openvino_variant(inputs, yolo_case), detect_case]
    baselines = make_baselines(inputs, clip, model)
    decoding_case = make_decoding_case(clip)
    inference_case = BenchmarkCase("YOLOv8n alone", inputs.make_onnx_tool_command("time", model), 0, prints_rate=True)
    run_comparison(
        "1080p; the baselines run YOLOv8n", inputs.round_count, cases, baselines, decoding_case, inference_case
    )
    max_rate = 1e3 / (decoding_case.ms_per_image + inference_case.ms_per_image)
    efficiency = yolo_case.median_rate / max_rate
    print(f"\nDecoding and inference allow {max_rate:.1f} frames/s, and `replay` reaches {efficiency:.0%} of that.")
    print_recall(default_case, clip)


def measure_empty_model(inputs: Inputs) -> None:
    """Measures the overhead per frame, with a model that computes nothing."""
    # With a shorter clip, start-up would dominate.
    clip = inputs.make_clip(FULL_HD, duration_s=30)
    model = inputs.get_reference_model("empty")
    case = make_replay_case(inputs, clip, "no close look", "--model", model, "--no-close-look")
    baselines = make_baselines(inputs, clip, model)
    decoding_case = make_decoding_case(clip)
    run_comparison("1080p, an empty model", inputs.round_count, [case], baselines, decoding_case)
    overhead_ms = case.ms_per_image - decoding_case.ms_per_image
    baseline_ms = find_fastest(baselines).ms_per_image - decoding_case.ms_per_image
    ratio = overhead_ms / baseline_ms
    print(f"\nAbove decoding: {overhead_ms:.2f} ms per frame, {ratio:.2f} of the best baseline's {baseline_ms:.2f} ms.")


def measure_other_resolutions(inputs: Inputs) -> None:
    for size in OTHER_RESOLUTIONS:
        clip = inputs.make_clip(size)
        case = make_replay_case(inputs, clip, "default model")
        baselines = make_baselines(inputs, clip, inputs.get_reference_model("yolov8n"))
        title = f"{size[1]}p; the baselines run YOLOv8n"
        run_comparison(
            title, inputs.round_count, add_openvino_variant(inputs, case), baselines, make_decoding_case(clip)
        )
        print_recall(case, clip)


def measure_built_in_models(inputs: Inputs) -> None:
    clip = inputs.make_clip(FULL_HD)
    model_names = ("fast", "accurate", "insu-yolo", "rml-yolo")
    cases = [make_replay_case(inputs, clip, name, "--model", name) for name in model_names]
    run_comparison("1080p, the built-in models with the tiled pass", inputs.round_count, cases, [])


def measure_long_video(inputs: Inputs) -> None:
    clips = [inputs.make_clip(FULL_HD, duration_s) for duration_s in (10, 100)]
    cases = [make_replay_case(inputs, clip, f"{clip.frame_count} frames") for clip in clips]
    run_comparison("1080p, default model", inputs.round_count, cases, [])
    print_recall(cases[1], clips[1])


def contains_defect(finding: dict[str, Any], defect: LabeledDefect) -> bool:
    image_index, frame_offset = divmod(int(finding["frame"]), FRAMES_PER_IMAGE)
    left, top, right, bottom = map(float, finding["box"])
    x = defect.x - PAN_X_PX_PER_FRAME * frame_offset
    y = defect.y - PAN_Y_PX_PER_FRAME * frame_offset
    return image_index == defect.image_index and left < x < right and top < y < bottom


def print_recall(case: BenchmarkCase, clip: Clip) -> None:
    """Runs `case` again and prints how many of the labeled defects in `clip` it reports."""
    with tempfile.TemporaryDirectory() as data_dir:
        subprocess.run([*case.command, "--data-dir", data_dir], check=True, capture_output=True)
        findings = [feature["properties"] for feature in export_findings(data_dir)]
    located_count = sum(finding["method"] is not None for finding in findings)
    defects = clip.find_visible_defects()
    reported_count = sum(any(contains_defect(finding, defect) for finding in findings) for defect in defects)
    print(
        f"\nReported: {reported_count} of {len(defects)} defects, "
        f"in {len(findings)} findings, of which {located_count} located."
    )
