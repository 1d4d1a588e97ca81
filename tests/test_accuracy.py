"""Detection and tracking accuracy, measured by independent scoring tools, and the built-in models."""

import re
import subprocess
import sys

import pytest
from PIL import Image

from support.binary import BINARY, ROOT, run_cli, run_detect
from support.scenes import save_video


def run_shared_tool(shared_dir, name, *arguments, **subprocess_options):
    command = [sys.executable, shared_dir / "tools" / name, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, **subprocess_options).stdout


def get_class_names(frame):
    return {detection["class"] for detection in frame["detections"]}


# The baseline is Ultralytics 8.4.190 with the same model file; `make bench` measures both again.
@pytest.mark.parametrize(("dataset", "baseline_map50"), [("cplid", 90.8), ("idd", 29.0)])
def test_full_frame_map50_matches_ultralytics(dataset, baseline_map50, shared_dir, reference_model):
    image_dir = shared_dir / "data" / dataset / "images/test"
    result = run_cli("detect", "--json", "--conf=0.001", "--no-close-look", "--model", reference_model, image_dir)
    scores = run_shared_tool(shared_dir, "score-boxes", image_dir, input=result.stdout)
    map50 = float(scores.split()[1])
    assert map50 == pytest.approx(baseline_map50, abs=1)


def test_tracker_reaches_hota_55(shared_dir, tmp_path):
    dataset_dir = shared_dir / "data/mot"
    tracks_dir = tmp_path / "tracks"
    subprocess.run([BINARY.parent / "examples/mot", dataset_dir, tracks_dir], check=True)
    scores = run_shared_tool(shared_dir, "score-tracks", dataset_dir, tracks_dir)
    hota = float(re.search(r"HOTA (\S+)", scores)[1])
    assert hota >= 55


@pytest.mark.parametrize(
    ("flags", "dataset", "defective_name", "healthy_name"),
    [
        (
            [],
            "insplad",
            "fotos-01-12-2020-dji-0014-cadeia-isolador-vidro-338.jpg",
            "fotos-01-12-2020-dji-0016-cadeia-isolador-vidro-340.jpg",
        ),
        ([], "cplid", "d003.jpg", "n0078.jpg"),
        (["--model=fast"], "cplid", "d003.jpg", "n0078.jpg"),
    ],
    ids=["default on glass", "default on composite", "fast"],
)
def test_built_in_model_detects_defect_without_model_file(shared_dir, flags, dataset, defective_name, healthy_name):
    image_dir = shared_dir / "data" / dataset / "images/test"
    defective, healthy = run_detect(*flags, image_dir / defective_name, image_dir / healthy_name)
    assert get_class_names(defective) == {"insulator", "missing"}
    assert get_class_names(healthy) == {"insulator"}


def test_default_model_is_accurate_for_stills_and_fast_for_video_on_cpu():
    still_image = ROOT / "src/detect/reference.jpg"
    video = save_video("clip.mp4", [Image.open(still_image)], has_sensor_noise=False)
    for source, expected_model, other_model in [(still_image, "accurate", "fast"), (video, "fast", "accurate")]:
        frames = run_detect(source)
        assert frames == run_detect("--model=default", source)
        assert frames == run_detect("--model", expected_model, source)
        assert frames != run_detect("--model", other_model, source)
        assert "missing" in get_class_names(frames[0])


@pytest.mark.parametrize("model_name", ["insu-yolo", "rml-yolo"])
def test_published_architectures_are_selectable_by_name(model_name, shared_dir):
    arguments = ("--conf=0.001", shared_dir / "data/cplid/images/test/d003.jpg")
    [frame] = run_detect("--model", model_name.upper(), *arguments)
    assert frame["detections"]
    assert [frame] == run_detect("--model", ROOT / "models/shipped" / model_name, *arguments)
