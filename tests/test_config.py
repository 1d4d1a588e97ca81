"""Configuration files and command-line arguments, valid and invalid."""

import os
import socket
from pathlib import Path

import pytest

from support.binary import parse_json_lines, run_cli, run_detect, run_expecting_error, write_config
from support.scenes import draw_scene


@pytest.mark.parametrize(
    ("toml_text", "expected_fragments"),
    [
        ("[camera]\n\nsauce = 'csi://0'", ["line 3", "`sauce`", "`source`"]),
        ("[cameras]", ["`cameras`", "`camera`"]),
        ("model.confidence = 'high'", ["line 1", "expected f32"]),
        ("model.confidence = 25", ["model.confidence", "0.0001 to 1"]),
        ("runtime.provider = 'gpu'", ["`gpu`", "`tensorrt`"]),
        ("[camera", ["line 1"]),
    ],
)
def test_invalid_setting_is_named_in_error(toml_text, expected_fragments):
    error = run_expecting_error("export", write_config(toml_text))
    for fragment in expected_fragments:
        assert fragment in error


def test_config_with_bom_and_crlf_is_read_and_flags_override_it(stub_model):
    draw_scene().save("photo.png")
    config_flag = write_config(f"\ufeff[model]\r\npath = '{stub_model}'\r\nconfidence = 0.99\r\n")
    assert run_detect(config_flag, "photo.png")[0]["detections"] == []
    assert len(run_detect(config_flag, "--conf", 0.5, "photo.png")[0]["detections"]) == 2


def test_airframe_drop_in_applies_only_to_its_device_id(defect_video, stub_model):
    config_flag = write_config(f"[model]\npath = '{stub_model}'\nconfidence = 0.99")
    drop_in_dir = Path("settings.toml.d")
    drop_in_dir.mkdir()
    (drop_in_dir / "zz-json.toml").write_text("detect.json = true\nmodel.confidence = 0.98")
    (drop_in_dir / "airframe-1421.toml").write_text("model.confidence = 0.3")
    (drop_in_dir / "notes.txt").write_text("not settings")

    def count_detections(device_id):
        result = run_cli("detect", config_flag, defect_video, env=os.environ | {"PYLONWATCH_BOARD": device_id})
        return len(parse_json_lines(result.stdout)[0]["detections"])

    assert count_detections("1421") == 2
    assert count_detections("7") == 0
    (drop_in_dir / "10-typo.toml").write_text("\nmodel.confidense = 1")
    assert "10-typo.toml line 2" in run_expecting_error("detect", config_flag, defect_video)


def test_invalid_sources_addresses_and_directories_are_named_in_error(stub_model, defect_video, auto_close):
    Path("truncated.mp4").write_bytes(defect_video.read_bytes()[:3000])
    Path("empty").mkdir()
    Path("text.tlog").write_text("hello")
    bound_socket = auto_close(socket.socket(type=socket.SOCK_DGRAM))
    bound_socket.bind(("127.0.0.1", 0))
    used_port = bound_socket.getsockname()[1]
    model_flag = f"--model={stub_model}"
    mavlink_flag = f"--mavlink=udpout:127.0.0.1:{used_port}"
    expected_errors = {
        ("export", "--data-dir=typo"): "no findings.sqlite in typo",
        ("run", model_flag, mavlink_flag): "add --source",
        ("run", model_flag, "--source", defect_video): "add --mavlink",
        ("run", model_flag, mavlink_flag, "--source=absent.mp4"): "no file or directory `absent.mp4`",
        ("run", model_flag, mavlink_flag, "--source=truncated.mp4"): "cannot read truncated.mp4",
        ("run", model_flag, mavlink_flag, "--source=gst:nosuchsrc"): 'no element "nosuchsrc"',
        ("run", model_flag, "--source", defect_video, "--mavlink=udp:14550"): "udpin:HOST:PORT",
        ("ground", "--listen=127.0.0.1:0", f"--mavlink=udpin:127.0.0.1:{used_port}"): "free port",
        ("detect", model_flag, "empty"): "no images or videos",
        ("detect", model_flag, "text.tlog"): "cannot read text.tlog",
        ("replay", model_flag, defect_video, "--telemetry=text.tlog"): "MAVLink records",
        ("replay", model_flag, defect_video, "--data-dir=truncated.mp4/data"): "--data-dir",
    }
    for arguments, expected_error in expected_errors.items():
        assert expected_error in run_expecting_error(*arguments)
