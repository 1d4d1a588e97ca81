"""Compares recall and time on 4K frames: the tiled pass, its defect detector on the downscaled frame, and SAHI."""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from sahi_baseline import SahiDetector, ScoredBox

ROOT = Path(__file__).resolve().parents[1]
BINARY = ROOT / "target/release/pylonwatch"
DEFECT_DETECTOR = ROOT / "models/shipped/fast/inspector.onnx"
FRAME_WIDTH = 3840
FRAME_HEIGHT = 2160
# Labels of a few dozen pixels are imprecise, and a repair crew only needs to identify the disc.
MIN_IOU = 0.3
MIN_SCORE = 0.05

GroundTruth = dict[Path, list[list[float]]]
"""The labeled defect boxes of each image, as [left, top, right, bottom]."""
Detections = dict[Path, list[ScoredBox]]


@dataclass
class Result:
    name: str
    elapsed_s: float
    matches: list[tuple[float, bool]]
    """Each detection's score and whether it is a true positive, by descending score."""

    @property
    def false_positive_count(self) -> int:
        return sum(not is_true_positive for _, is_true_positive in self.matches)

    def count_true_positives(self, max_false_positives: int) -> int:
        """Uses the lowest score threshold that gives at most `max_false_positives`."""
        true_positives = 0
        false_positives = 0
        for _, is_true_positive in self.matches:
            if is_true_positive:
                true_positives += 1
            else:
                false_positives += 1
            if false_positives > max_false_positives:
                break
        return true_positives


def write_composited_frames(dataset_dir: Path, output_dir: Path) -> GroundTruth:
    """Pastes each test image, at a quarter of the frame's width, onto a blurred enlargement of itself."""
    ground_truth = {}
    random_generator = random.Random(0)
    for path in sorted((dataset_dir / "images/test").iterdir()):
        image = cv2.imread(str(path))
        assert image is not None
        width = FRAME_WIDTH // 4
        height = round(width * image.shape[0] / image.shape[1])
        left = random_generator.randrange(FRAME_WIDTH - width)
        top = random_generator.randrange(FRAME_HEIGHT - height)
        thumbnail = cv2.resize(image, (8, 6), interpolation=cv2.INTER_AREA)
        frame = cv2.resize(thumbnail, (FRAME_WIDTH, FRAME_HEIGHT))
        frame[top : top + height, left : left + width] = cv2.resize(
            image, (width, height), interpolation=cv2.INTER_AREA
        )
        frame_path = output_dir / f"{path.stem}.jpg"
        cv2.imwrite(str(frame_path), frame)
        boxes = []
        for label in np.loadtxt(dataset_dir / f"labels/test/{path.stem}.txt", ndmin=2):
            is_defect = label[0] != 0
            if is_defect:
                center = label[1:3] * (width, height) + (left, top)
                half_size = label[3:] * (width, height) / 2
                boxes.append(np.r_[center - half_size, center + half_size].tolist())
        ground_truth[frame_path] = boxes
    return ground_truth


def extract_rendered_frames(flight_dir: Path, count: int, output_dir: Path) -> GroundTruth:
    """Extracts `count` evenly spaced frames from those that show a defect."""
    defects_by_frame = json.loads((flight_dir / "truth.json").read_text())["frames"]
    candidate_indices = [index for index, defects in enumerate(defects_by_frame) if defects]
    stride = max(1, len(candidate_indices) // count)
    selected_indices = set(candidate_indices[::stride][:count])
    video = cv2.VideoCapture(str(flight_dir / "flight.mp4"))
    ground_truth = {}
    for index in range(max(selected_indices) + 1):
        video.grab()
        if index in selected_indices:
            frame_path = output_dir / f"{index}.jpg"
            cv2.imwrite(str(frame_path), video.retrieve()[1])
            ground_truth[frame_path] = [defect["box"] for defect in defects_by_frame[index]]
    return ground_truth


def detect_defects(image_dir: Path, *flags: str | Path) -> Detections:
    stdout = subprocess.run([BINARY, "detect", "--json", *flags, image_dir], capture_output=True, check=True).stdout
    detections = {}
    for frame in map(json.loads, stdout.splitlines()):
        defects = [detection for detection in frame["detections"] if detection["class"] != "insulator"]
        detections[Path(frame["source"])] = [(defect["score"], defect["box"]) for defect in defects]
    return detections


def compute_iou(first: list[float], second: list[float]) -> float:
    overlap_width = max(0, min(first[2], second[2]) - max(first[0], second[0]))
    overlap_height = max(0, min(first[3], second[3]) - max(first[1], second[1]))
    intersection = overlap_width * overlap_height
    total_area = sum((right - left) * (bottom - top) for left, top, right, bottom in (first, second))
    return intersection / (total_area - intersection)


def evaluate_detector(name: str, detect: Callable[[], Detections], ground_truth: GroundTruth) -> Result:
    started_at = time.perf_counter()
    detections = detect()
    elapsed_s = time.perf_counter() - started_at
    matches = []
    for path, labels in ground_truth.items():
        unmatched_labels = list(labels)
        for score, box in sorted(detections[path], reverse=True):
            matched_label = next((label for label in unmatched_labels if compute_iou(box, label) >= MIN_IOU), None)
            matches.append((score, matched_label is not None))
            if matched_label is not None:
                unmatched_labels.remove(matched_label)
    return Result(name, elapsed_s, sorted(matches, reverse=True))


def compare_detectors(title: str, ground_truth: GroundTruth, image_dir: Path, slice_sizes_px: list[int]) -> None:
    """Prints each detector's recall at the false-positive count of the tiled pass."""
    full_frame_flags = ("--model", DEFECT_DETECTOR, "--no-close-look", f"--conf={MIN_SCORE}")
    tiled_result = evaluate_detector("Tiled pass", lambda: detect_defects(image_dir, "--model=fast"), ground_truth)
    full_frame_result = evaluate_detector(
        "Full frame", lambda: detect_defects(image_dir, *full_frame_flags), ground_truth
    )
    results = [tiled_result, full_frame_result]
    for slice_size_px in slice_sizes_px:
        detector = SahiDetector(DEFECT_DETECTOR, slice_size_px, MIN_SCORE)
        detect = partial(detector.detect_in_images, list(ground_truth))
        results.append(evaluate_detector(f"SAHI, {slice_size_px} px slices", detect, ground_truth))
    defect_count = sum(map(len, ground_truth.values()))
    max_false_positives = tiled_result.false_positive_count
    print(f"\n{title}: {len(ground_truth)} frames, {defect_count} defects, at {max_false_positives} false positives")
    for result in results:
        recall = result.count_true_positives(max_false_positives) / defect_count
        seconds_per_frame = result.elapsed_s / len(ground_truth)
        time_ratio = result.elapsed_s / tiled_result.elapsed_s
        print(
            f"{result.name:24}{recall:7.1%} recall{seconds_per_frame:8.3f} s/frame{time_ratio:7.2f} times", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=ROOT.parent / "shared")
    parser.add_argument("--flight", type=Path, help="a directory written by `simulate --out` (default: render one)")
    parser.add_argument("--frames", type=int, default=60, help="number of frames to take from the rendered flight")
    parser.add_argument("--slices", type=int, nargs="+", default=[320, 640], help="SAHI slice sizes in pixels")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_dir:
        composited_dir = Path(temp_dir, "composited")
        composited_dir.mkdir()
        ground_truth = write_composited_frames(options.shared / "data/idd", composited_dir)
        compare_detectors("IDD test images", ground_truth, composited_dir, options.slices)

        flight_dir = options.flight or Path(temp_dir, "flight")
        if not options.flight:
            subprocess.run([BINARY, "simulate", "--out", flight_dir, "--line-length=60", "--seed=40000"], check=True)
        rendered_dir = Path(temp_dir, "rendered")
        rendered_dir.mkdir()
        ground_truth = extract_rendered_frames(flight_dir, options.frames, rendered_dir)
        compare_detectors("Rendered flight", ground_truth, rendered_dir, options.slices)


if __name__ == "__main__":
    main()
