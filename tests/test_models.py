"""Custom ONNX models: output layouts, metadata, and the stages of the detection pipeline."""

from pathlib import Path

import pytest
from onnx import TensorProto
from PIL import ImageDraw

from support.binary import export_findings, run_cli, run_detect, run_expecting_error, write_config
from support.records import filter_defects, get_sorted_boxes
from support.scenes import DEFECT_BOX, DEFECT_COLOR, STRING_BOX, draw_scene, save_video
from support.stub_model import replace_with_nan, save_stub_model, scale_defect_score

EXPECTED_BOXES = [("insulator", STRING_BOX), ("missing", DEFECT_BOX)]
LOSSLESS_VIDEO_OPTIONS = "-pix_fmt yuv444p -qp 0 -colorspace smpte170m"


@pytest.fixture
def image_path():
    draw_scene().save("photo.png")
    return "photo.png"


def detect_boxes(*arguments):
    [frame] = run_detect(*arguments)
    return get_sorted_boxes(frame)


@pytest.mark.parametrize(
    "model_options",
    [
        *({"layout": layout} for layout in ("v5", "v8", "end2end", "nms")),
        {"layout": "end2end", "end2end": None},
        {"dynamic": True},
        {"dynamic": True, "imgsz": None},
        {"input_type": "FLOAT16"},
        {"input_type": "UINT8"},
        {"input_type": "UINT8", "channels_last": True},
        {"names": '["insulator", "missing"]'},
        {"names": '{"0": "insulator", "1": "missing"}'},
    ],
    ids=str,
)
def test_every_export_variant_gives_the_same_boxes(model_options, image_path):
    model = save_stub_model("model.onnx", **model_options)
    [frame] = run_detect("--model", model, image_path)
    assert get_sorted_boxes(frame) == EXPECTED_BOXES
    assert [detection["score"] for detection in frame["detections"]] == pytest.approx([210 / 255] * 2, abs=0.03)


def test_nan_output_is_an_error(image_path):
    model = save_stub_model("nan.onnx", postprocess=replace_with_nan)
    assert "NaN" in run_expecting_error("detect", "--model", model, image_path)


def test_defect_classes_are_configurable(image_path):
    replay_arguments = ("replay", image_path, "--model", save_stub_model("model.onnx", names=None))
    assert "model.defects" in run_expecting_error(*replay_arguments)
    run_cli(*replay_arguments, write_config('[model]\nnames = ["crack", "nest"]\ndefects = ["Nest"]'))
    assert [finding["properties"]["class"] for finding in export_findings()] == ["nest"]
    assert "choose from: 0, 1" in run_expecting_error(*replay_arguments, write_config('model.defects = ["nest"]'))


def test_conf_flag_overrides_thresholds_in_model_metadata(image_path):
    model = save_stub_model("model.onnx", thresholds='{"missing": 0.9}')
    assert detect_boxes("--model", model, image_path) == EXPECTED_BOXES[:1]
    assert detect_boxes("--model", model, "--conf", 0.5, image_path) == EXPECTED_BOXES


@pytest.mark.parametrize("flags", [[], ["--no-close-look"]], ids=["tiled pass", "full frame"])
def test_twin_discount_lowers_score_of_pattern_that_repeats_along_string(flags):
    image = draw_scene(defects=[])
    ImageDraw.Draw(image).ellipse(DEFECT_BOX, outline=DEFECT_COLOR, width=8)
    image.save("single.png")
    # The repetition is gray, so that the stub model does not detect it.
    ImageDraw.Draw(image).ellipse((110, 180, 150, 210), outline=(83, 83, 83), width=8)
    image.save("repeated.png")

    def get_defect_scores(**metadata):
        frames = run_detect("--model", save_stub_model("model.onnx", **metadata), *flags, "single.png", "repeated.png")
        return [defect["score"] for frame in frames for defect in filter_defects(frame)]

    single_score, repeated_score = get_defect_scores()
    assert repeated_score == pytest.approx(single_score, abs=0.01)
    discounts = '{"missing": 0.5}'
    assert get_defect_scores(twin_discounts=discounts) == [single_score, pytest.approx(single_score / 2, abs=0.06)]
    assert get_defect_scores(twin_discounts=discounts, thresholds='{"missing": 0.6}') == [single_score]


def save_two_stage_model(**defect_detector_options):
    """Writes a string detector (scout.onnx) and a defect detector (inspector.onnx), and returns their directory."""
    directory = Path("two-stage")
    directory.mkdir(exist_ok=True)
    save_stub_model(directory / "scout.onnx", postprocess=scale_defect_score(0.0))
    save_stub_model(directory / "inspector.onnx", **defect_detector_options)
    return directory


@pytest.mark.parametrize("has_verifier", [False, True])
def test_object_detector_adds_its_class_without_suppressing_a_defect_inside_it(image_path, has_verifier):
    model = save_two_stage_model(string_thickness="60")
    if has_verifier:
        save_stub_model(model / "reviewer.onnx", string_thickness="120")
    save_stub_model(model / "objects.onnx", names="['nest', 'unused']", postprocess=scale_defect_score(0.0))
    boxes = dict(detect_boxes("--model", model, image_path))
    assert boxes.keys() == {"insulator", "missing", "nest"}
    assert boxes["nest"] == STRING_BOX
    assert dict(detect_boxes("--model", model, "--no-close-look", image_path)).keys() == {"insulator", "nest"}

    run_cli("replay", save_video("clip.mp4", [draw_scene(defects=[])] * 20), "--model", model)
    assert [finding["properties"]["class"] for finding in export_findings()] == ["nest"]


@pytest.mark.parametrize("log_level", ["info", "error"])
def test_replay_rejects_a_model_without_defect_classes_at_any_log_level(image_path, monkeypatch, log_level):
    monkeypatch.setenv("PYLONWATCH_LOG", log_level)
    model = save_stub_model("strings.onnx", names="['insulator', 'insulator string']")
    assert "nothing would ever be reported" in run_expecting_error("replay", image_path, "--model", model)


def test_still_image_without_string_is_searched_for_defects():
    defect_box = (1500, 800, 1560, 850)
    draw_scene((1920, 1080), strings=[], defects=[defect_box]).save("no-string.png")
    model = save_two_stage_model(string_thickness="60")
    [frame] = run_detect("--model", model, "no-string.png")
    [detection] = frame["detections"]
    assert detection["class"] == "missing"
    assert detection["box"] == pytest.approx(defect_box, abs=6)
    run_cli("replay", "no-string.png", "--model", model)
    assert len(export_findings()) == 1


def test_defect_too_large_for_fine_tiles_is_detected_in_coarse_tile():
    def drop_wide_boxes(add_node, output):
        """Zeroes the boxes over 200 input pixels wide, which a fine tile truncates."""
        width = add_node("Gather", output, [2], axis=1)
        is_narrow = add_node("Cast", add_node("Less", width, 200.0), to=TensorProto.FLOAT)
        return add_node("Mul", output, is_narrow)

    def detect_defect_boxes(**metadata):
        model = save_two_stage_model(string_thickness="128", postprocess=drop_wide_boxes, **metadata)
        [frame] = run_detect("--model", model, "post.png")
        return [defect["box"] for defect in filter_defects(frame)]

    defect_box = (420, 250, 880, 650)
    draw_scene((1280, 960), strings=[(400, 150, 900, 800)], defects=[defect_box]).save("post.png")
    assert detect_defect_boxes(string_aspect="6") == [pytest.approx(defect_box, abs=4)]
    assert detect_defect_boxes() == []


@pytest.mark.parametrize(
    ("detector_factor", "verifier_factor", "expected_factor"),
    [(1.0, 0.5, 0.75), (0.2, 1.0, 0.6), (0.5, 0.0, None), (0.1, 1.0, None)],
    ids=["lowered", "raised", "below threshold", "too low to verify"],
)
def test_final_score_is_mean_of_detector_and_verifier_scores(
    image_path, detector_factor, verifier_factor, expected_factor
):
    model = save_two_stage_model(string_thickness="60")
    [unscaled_defect] = filter_defects(run_detect("--model", model, image_path)[0])
    save_two_stage_model(string_thickness="60", postprocess=scale_defect_score(detector_factor))
    save_stub_model(model / "reviewer.onnx", string_thickness="120", postprocess=scale_defect_score(verifier_factor))
    defects = filter_defects(run_detect("--model", model, image_path)[0])
    if expected_factor is None:
        assert defects == []
    else:
        [defect] = defects
        assert defect["box"] == pytest.approx(DEFECT_BOX, abs=1)
        assert defect["score"] == pytest.approx(expected_factor * unscaled_defect["score"], abs=0.02)


def test_tiled_pass_detects_defect_too_small_for_full_frame_pass(stub_model):
    defect_box = (1016, 1304, 1020, 1308)
    image = draw_scene((3840, 2160), strings=[(1000, 900, 1040, 1500)], defects=[defect_box])
    image.save("4k.bmp")
    full_frame_boxes = detect_boxes("--model", stub_model, "--no-close-look", "4k.bmp")
    assert [class_name for class_name, _ in full_frame_boxes] == ["insulator"]
    assert detect_boxes("--model", stub_model, "4k.bmp")[1:] == [("missing", defect_box)]
    video = save_video("4k.mp4", [image] * 20, ffmpeg_options=LOSSLESS_VIDEO_OPTIONS)
    run_cli("replay", video, "--model", stub_model, "--no-close-look")
    assert len(export_findings()) == 0
    run_cli("replay", video, "--model", stub_model)
    assert len(export_findings()) == 1


def test_tiled_pass_refines_box_of_thin_vertical_string_with_landscape_input():
    string_box = (1308, 604, 1332, 1101)
    model = save_stub_model("dynamic.onnx", dynamic=True)
    image = draw_scene((3840, 2160), strings=[string_box], defects=[])
    video = save_video("4k.mp4", [image], ffmpeg_options=LOSSLESS_VIDEO_OPTIONS, has_sensor_noise=False)

    def measure_max_edge_error_px(*flags):
        [frame] = run_detect("--model", model, write_config("model.input_size = [448, 256]"), *flags, video)
        [detection] = frame["detections"]
        return max(abs(actual - expected) for actual, expected in zip(detection["box"], string_box, strict=True))

    assert measure_max_edge_error_px("--no-close-look") > 3
    assert measure_max_edge_error_px() < 3


def test_invalid_models_are_rejected_with_the_cause(image_path, stub_model):
    Path("truncated.onnx").write_bytes(stub_model.read_bytes()[:500])
    Path("empty.onnx").touch()
    expected_errors = {
        "absent.onnx": "No such file",
        "truncated.onnx": "complete ONNX file",
        "empty.onnx": "complete ONNX file",
        save_stub_model("mask.onnx", task="segment"): "`segment` model",
        save_stub_model("names.onnx", names="['a', 'b', 'c']"): "with 3 classes",
        save_stub_model(
            "twins.onnx", twin_discounts='{"missing": 60}'
        ): "`twin_discounts` is 60 for class `missing`, expected a fraction from 0 to 1",
        save_stub_model("aspect.onnx", string_aspect="600"): "`string_aspect` is 600",
        save_stub_model("double.onnx", input_type="DOUBLE"): "float32, float16 or uint8",
    }
    for model, expected_error in expected_errors.items():
        error = run_expecting_error("detect", "--model", model, image_path)
        assert model in error
        assert expected_error in error
