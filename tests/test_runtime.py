"""Loading of the ONNX Runtime library, and selection of the execution provider."""

import os
import platform
import subprocess
import zipfile
from pathlib import Path

import pytest

from support.binary import ROOT, find_runtime_library, run_cli, run_detect, run_expecting_error, write_config
from support.records import get_sorted_boxes
from support.scenes import DEFECT_BOX, STRING_BOX, draw_scene

# Exports the entry point of ONNX Runtime, and reports a version that is too old.
OLD_RUNTIME_C_SOURCE = """
    static const void *api(unsigned version) { return 0; }
    static const char *version(void) { return "1.16.3"; }
    static const void *base[] = {api, version};
    const void *OrtGetApiBase(void) { return base; }
"""


@pytest.fixture
def detect_arguments(stub_model):
    draw_scene().save("photo.png")
    return "--model", stub_model, "photo.png"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the OpenVINO build of ONNX Runtime is for x86-64 only")
def test_openvino_is_selected_when_available_and_agrees_with_cpu():
    environment = os.environ | {"ORT_DYLIB_PATH": str(find_runtime_library("openvino"))}
    reference_image = ROOT / "src/detect/reference.jpg"
    assert "provider: openvino" in run_cli("detect", reference_image, env=environment).stderr
    [cpu_frame] = run_detect(reference_image, "--provider=cpu", env=environment)
    [openvino_frame] = run_detect(reference_image, env=environment)
    assert len(cpu_frame["detections"]) > 1
    for actual, expected in zip(openvino_frame["detections"], cpu_frame["detections"], strict=True):
        assert actual["box"] == pytest.approx(expected["box"], abs=6)
        assert actual["class"] == expected["class"]


def test_cpu_only_library_is_named_in_provider_error_and_fallback_warning(detect_arguments):
    error = run_expecting_error("detect", "--provider", "tensorrt", *detect_arguments)
    for fragment in ("tensorrt was requested", "libonnxruntime.so", "Runtime 1.32.0", "providers: cpu"):
        assert fragment in error
    log_lines = run_cli("detect", *detect_arguments).stderr.splitlines()
    [warning] = [line for line in log_lines if "provider:" in line]
    assert "WARN provider: cpu, because" in warning
    assert "providers: cpu" in warning


def test_unusable_libraries_are_rejected_with_installation_hint(detect_arguments):
    Path("text.so").write_text("not a library")
    for library, source in (("unrelated.so", "int unrelated;"), ("old.so", OLD_RUNTIME_C_SOURCE)):
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-o", library, "-"], input=source, text=True, check=True)
    expected_errors = {
        "absent.so": "No such file",
        "text.so": "too short",
        "unrelated.so": "does not export the ONNX Runtime API",
        "old.so": "1.16.3",
    }
    for library, expected_error in expected_errors.items():
        error = run_expecting_error("detect", *detect_arguments, write_config(f'runtime.library = "{library}"'))
        assert library in error
        assert expected_error in error
        assert "pip install onnxruntime" in error


def test_oldest_supported_runtime_runs_a_model(detect_arguments):
    environment = os.environ | {"ORT_DYLIB_PATH": str(find_runtime_library("oldest"))}
    assert "ONNX Runtime 1.19.2" in run_cli("detect", *detect_arguments, env=environment).stderr
    [frame] = run_detect(*detect_arguments, env=environment)
    assert get_sorted_boxes(frame) == [("insulator", STRING_BOX), ("missing", DEFECT_BOX)]


def test_adopt_runtime_installs_only_a_loadable_library(defect_video, stub_model):
    library = find_runtime_library("oldest")
    adopt_arguments = ("adopt-runtime", "runtime.whl", "--into=adopted")

    def save_wheel(library_name, content):
        with zipfile.ZipFile("runtime.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(f"onnxruntime/capi/{library_name}", content)

    save_wheel(library.name, library.read_bytes())
    assert "1.19.2 is now in" in run_cli(*adopt_arguments).stdout
    save_wheel("libonnxruntime.so.9.9.9", "for another processor")
    assert "does not load here" in run_expecting_error(*adopt_arguments)
    save_wheel("onnxruntime_pybind11_state.so", "")
    assert "holds no libonnxruntime.so" in run_expecting_error(*adopt_arguments)
    assert os.listdir("adopted") == [library.name]
    run_cli("detect", write_config(f"runtime.library = 'adopted/{library.name}'"), "--model", stub_model, defect_video)


@pytest.mark.parametrize("prefix", ["home/.pyenv/versions/3.12.1", "on-path"])
def test_pip_wheel_is_found_without_running_python(detect_arguments, tmp_path, prefix):
    library = find_runtime_library("oldest")
    wheel_directory = tmp_path / prefix / "lib/python3.12/site-packages/onnxruntime/capi"
    wheel_directory.mkdir(parents=True)
    (wheel_directory / library.name).symlink_to(library)
    # This marks the build as the fastest, so that it is preferred to any other on this computer.
    (wheel_directory / "libonnxruntime_providers_tensorrt.so").touch()
    python = tmp_path / "on-path/bin/python3"
    python.parent.mkdir(parents=True)
    python.touch()
    environment = {"HOME": str(tmp_path / "home"), "PATH": str(python.parent)}
    assert "ONNX Runtime 1.19.2" in run_cli("detect", *detect_arguments, env=environment).stderr
