"""Defect positions and camera calibration, from synthetic flights and from real DJI images and subtitles."""

import json
import math
import shutil
import tomllib
from pathlib import Path

import cv2
import numpy as np
import pytest

from support.binary import export_findings, parse_json_lines, run_cli, run_expecting_error, write_config
from support.geometry import get_offset_m
from support.scenes import CENTERED_DEFECT_BOX, draw_scene, get_defect_mask, save_video
from support.synthetic_flight import FOCAL_LENGTH_PX, IMAGE_SIZE, save_flight
from support.telemetry import HOME

# Meters north, east and down from home.
DEFECT_NED = (6.0, 14.0, 3.0)


def get_northbound_pose(time_s):
    return 2 * time_s, 0, -5, 0.1, -0.4, math.pi / 2


def test_replay_triangulates_defect_below_home_in_both_altitude_datums(stub_model):
    flight = save_flight("pass", get_northbound_pose, 6, DEFECT_NED, distortion=(-0.1, 0, 0, 0))
    config_flag = write_config("camera = { horizontal_fov_deg = 70, distortion = [-0.1, 0] }")
    assert run_cli("replay", config_flag, *flight, "--model", stub_model).stdout.count("Defect") == 1

    [finding] = export_findings()
    properties = finding["properties"]
    assert properties["method"] == "triangulated"
    assert properties["revision"] > 1
    assert properties["error_m"] < 3
    assert get_offset_m(finding, *HOME) == pytest.approx(DEFECT_NED[:2], abs=0.2)
    assert properties["altitude_msl_m"] == pytest.approx(497, abs=0.2)
    assert properties["height_above_home_m"] == pytest.approx(-3, abs=0.2)


def save_calibration(path, distortion, principal_point_offset=(0, 0), **extra_fields):
    """Writes an OpenCV calibration at twice the video's resolution, and returns a --config flag that selects it."""
    # OpenCV's origin is the center of the first pixel, hence the 0.5.
    center_x, center_y = np.add(IMAGE_SIZE, np.multiply(principal_point_offset, 2)) - 0.5
    fields = {
        "image_width": 2 * IMAGE_SIZE[0],
        "image_height": 2 * IMAGE_SIZE[1],
        "camera_matrix": np.array([[2 * FOCAL_LENGTH_PX, 0, center_x], [0, 2 * FOCAL_LENGTH_PX, center_y], [0, 0, 1]]),
        **extra_fields,
        "distortion_coefficients": np.array([distortion], float),
    }
    storage = cv2.FileStorage(path, cv2.FILE_STORAGE_WRITE)
    for key, value in fields.items():
        storage.write(key, value)
    storage.release()
    return write_config(f"camera.calibration = '{path}'")


def test_every_opencv_calibration_format_gives_the_true_position(stub_model):
    intrinsics = {"distortion": (0.3, 0.1, 0.02, -0.03, 0.05, 0.6, 0, 0), "principal_point_offset": (25, -18)}
    flight = save_flight("pass", get_northbound_pose, 6, DEFECT_NED, **intrinsics)
    for extension in ("yaml", "xml", "json"):
        config_flag = save_calibration(f"calibration.{extension}", **intrinsics)
        run_cli("replay", config_flag, *flight, "--model", stub_model, "--data-dir", extension)
        [finding] = export_findings(extension)
        assert get_offset_m(finding, *HOME) == pytest.approx(DEFECT_NED[:2], abs=0.15)
        assert finding["properties"]["height_above_home_m"] == pytest.approx(-3, abs=0.15)
    config_flag = save_calibration("fisheye.yaml", (0.1, 0, 0, 0), fisheye_model=1)
    assert "fisheye model" in run_expecting_error("replay", config_flag, *flight, "--model", stub_model)


def test_calibrate_estimates_delay_field_of_view_and_mount_angles_from_orbit(stub_model):
    def get_orbit_pose(time_s):
        orbit_angle = time_s / 4
        pitch = -0.3 + 0.1 * math.sin(time_s)
        yaw = orbit_angle + 0.3 * math.sin(1.3 * time_s)
        return -15 * math.cos(orbit_angle), -15 * math.sin(orbit_angle), -8, 0, pitch, yaw

    flight = save_flight("orbit", get_orbit_pose, 25, (0, 0, -3), video_delay_s=0.2, pitch_bias_rad=math.radians(3))
    run_cli("replay", write_config("camera.horizontal_fov_deg = 74"), *flight, "--model", stub_model)
    calibration_toml = run_cli("calibrate", "pylonwatch-data/events/000001.jsonl").stdout
    camera = tomllib.loads(calibration_toml)["camera"]
    assert camera["delay_s"] == pytest.approx(0.2, abs=0.02)
    assert camera["horizontal_fov_deg"] == pytest.approx(70, abs=1)
    assert camera["mount_roll_pitch_yaw_deg"] == pytest.approx([0, 3, 0], abs=1)
    # This error comes after the configuration is loaded, so the printed TOML is valid.
    result = run_cli("coverage", write_config(calibration_toml), exit_code=1)
    assert result.stderr.startswith("error: no tower results in")


def test_calibrate_rejects_hover(stub_model):
    flight = save_flight("hover", lambda _: get_northbound_pose(3), 5, DEFECT_NED)
    run_cli("replay", write_config("camera.horizontal_fov_deg = 70"), *flight, "--model", stub_model)
    assert "orbit a tower" in run_expecting_error("calibrate", "pylonwatch-data/events/000001.jsonl")


def test_evidence_image_is_replaced_when_defect_appears_much_larger(stub_model):
    half_sizes = np.linspace(10, 40, 40).round()
    defect_boxes = [(320 - half_size, 180 - half_size, 320 + half_size, 180 + half_size) for half_size in half_sizes]
    images = [draw_scene(strings=[(270, 40, 370, 320)], defects=[box]) for box in defect_boxes]
    run_cli("replay", save_video("approach.mp4", images, frame_rate=10), "--model", stub_model)
    [finding] = export_findings()
    defect_mask = get_defect_mask(Path("pylonwatch-data", finding["properties"]["crop"]))
    defect_size_px = math.sqrt(defect_mask.sum())
    assert defect_size_px > 50
    assert defect_size_px == pytest.approx(2 * half_sizes[finding["properties"]["frame"]], abs=2)


@pytest.mark.parametrize(
    ("file_name", "video_start_s", "position", "height_m", "bearing_deg"),
    [
        ("matrice_300.srt", 2, (36.6146, -6.1120), 0.8, None),
        ("mavic_air2.srt", 0, (41.420685, 2.162162), None, None),
        ("mavic_pro.SRT", 1, (-20.2533, 149.0251), 1.9, None),
        ("p4_rtk.SRT", 1, (-34.2379047, -58.8517372), 85.83, 110.5),
    ],
)
def test_each_dji_subtitle_format_gives_its_position(
    file_name, video_start_s, position, height_m, bearing_deg, shared_dir, stub_model
):
    video = save_video("DJI_0001.MP4", [draw_scene(strings=[], defects=[CENTERED_DEFECT_BOX])] * 10)
    subtitles = shared_dir / "data/telemetry" / file_name
    run_cli("replay", video, "--model", stub_model, "--telemetry", subtitles, "--video-start", video_start_s)
    shutil.copy(subtitles, "DJI_0001.SRT")
    run_cli("replay", ".", "--model", stub_model, "--data-dir=.sidecar")
    [finding] = export_findings()
    [sidecar_finding] = export_findings(".sidecar")
    assert get_offset_m(finding, *position) == pytest.approx((0, 0), abs=0.2)
    assert get_offset_m(sidecar_finding, *position) == pytest.approx((0, 0), abs=2)
    assert finding["properties"]["height_above_home_m"] == pytest.approx(height_m, abs=0.1)
    assert finding["properties"]["bearing_deg"] == pytest.approx(bearing_deg, abs=0.3)


def test_subtitles_without_position_are_rejected(defect_video, stub_model):
    Path("video.srt").write_text("1\n00:00:01,000 --> 00:00:02,000\nGPS(0.0000,0.0000,0) BAROMETER:0\n")
    assert "no subtitle has a valid position" in run_expecting_error(
        "replay", defect_video, "--model", stub_model, "--telemetry=video.srt"
    )


def read_labels_as_detections(label_path):
    """Converts the YOLO labels of a 4000x2250 image to defect detections in the event log's format."""
    boxes = np.loadtxt(label_path)[:, 1:] * (4000, 2250, 4000, 2250)
    detections = []
    for center_x, center_y, width, height in boxes:
        rect = {
            "left": center_x - width / 2,
            "top": center_y - height / 2,
            "right": center_x + width / 2,
            "bottom": center_y + height / 2,
        }
        detections.append({"class": 1, "score": 0.9, "rect": rect})
    return detections


def test_labeled_boxes_in_real_images_triangulate_to_exactly_two_defects(shared_dir, stub_model):
    """Replaces the model's detections in a recorded event log with the ground-truth labels."""
    dataset_dir = shared_dir / "data/glass"
    run_cli("replay", dataset_dir / "images/test", "--model", stub_model, "--data-dir=recorded")
    header, *events = parse_json_lines(Path("recorded/events/000001.jsonl").read_text())
    for event in events:
        if isinstance(event, str):
            continue
        if frame := event.get("frame"):
            image_stem = Path(frame["source"]).stem
            frame["detections"] = read_labels_as_detections(dataset_dir / f"labels/test/{image_stem}.txt")
            frame["clarities"] = []
        elif "close_look" in event:
            event["close_look"] = []
    Path("labels.jsonl").write_text("".join(json.dumps(record) + "\n" for record in [header, *events]))
    run_cli("replay", "labels.jsonl")

    findings = export_findings()
    triangulated = [finding for finding in findings if finding["properties"]["method"] == "triangulated"]
    assert len(triangulated) == 2
    assert len(findings) <= 6
    # Obtained by intersecting the rays through the labeled boxes.
    true_positions = [(55.872760, 48.783749, 13.1), (55.872717, 48.783816, 10.9)]
    for latitude, longitude, height_m in true_positions:
        errors_m = []
        for finding in triangulated:
            north_m, east_m = get_offset_m(finding, latitude, longitude)
            up_m = finding["properties"]["height_above_home_m"] - height_m
            errors_m.append(math.hypot(north_m, east_m, up_m))
        print(f"position error: {min(errors_m):.2f} m")
        assert min(errors_m) < 2
    # The other findings are a third defect, visible from one viewpoint only, and boxes whose rays do not intersect.
    assert all(finding["properties"]["possible_duplicates"] for finding in findings if finding not in triangulated)
