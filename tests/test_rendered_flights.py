"""Flights rendered by the simulator and inspected with the built-in model."""

import json
import re
import socket
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pymavlink import mavutil

from support.binary import export_findings, run_cli, run_detect, run_expecting_error, write_config
from support.polling import wait_until
from support.ports import find_free_port

# One tower of glass strings, with a missing disc.
FLIGHT_FLAGS = ("--seed=10004", "--line-length=1")


@pytest.fixture(scope="module")
def flight_dir(tmp_path_factory):
    """Shared between tests, so that the flight is rendered only once."""
    return tmp_path_factory.mktemp("demo")


def test_demo_alerts_once_per_defect_and_matches_ground_truth(flight_dir):
    *alerts, _, json_line = run_cli("demo", *FLIGHT_FLAGS, "--out", flight_dir, "--json").stdout.splitlines()
    evaluation = json.loads(json_line)
    defects = evaluation["defects"]
    findings = evaluation["findings"]
    assert defects
    assert sorted(finding["defects"] for finding in findings) == [[index] for index in range(len(defects))]
    assert len(alerts) == len(defects)
    assert all("missing disc, L1-1" in alert for alert in alerts)
    for finding in findings:
        defect = defects[finding["defects"][0]]
        assert np.linalg.norm(np.subtract(finding["ned"], defect["ned"])) < finding["error_m"]
    assert [tower["verdict"] for tower in evaluation["towers"]] == ["defect"]


@pytest.mark.usefixtures("cpu_lock")
def test_live_playback_alerts_gcs_through_daemon(flight_dir, start_process, auto_close):
    video_address, daemon_address, gcs_address = (f"127.0.0.1:{find_free_port()}" for _ in range(3))
    run_cli("simulate", *FLIGHT_FLAGS, "--out", flight_dir)
    gcs = auto_close(mavutil.mavlink_connection(f"udpin:{gcs_address}"))
    gcs.port.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    daemon_flags = ("--source", f"rtp://{video_address}", "--mavlink", f"udpin:{daemon_address}", "--data-dir=live")
    daemon = start_process("run", "--config", flight_dir / "settings.toml", *daemon_flags)
    daemon.wait_for_log("reporting these classes")
    config_flag = write_config(
        f"simulate = {{ video_to = '{video_address}', daemon = '{daemon_address}', station = '{gcs_address}' }}"
    )
    simulator = start_process("simulate", config_flag, *FLIGHT_FLAGS, "--out", flight_dir, "--serve")

    def receive_alert():
        message = gcs.recv_match(type="STATUSTEXT", blocking=True, timeout=1)
        if message and message.text.startswith("Defect"):
            return message.text
        return None

    assert "missing disc" in wait_until(receive_alert)
    assert gcs.messages["GLOBAL_POSITION_INT"].lat == pytest.approx(47e7, abs=1e5)
    simulator.stop()
    daemon.stop()
    assert export_findings("live")[0]["geometry"]["coordinates"] == pytest.approx([8, 47], abs=3e-4)


def test_video_start_is_estimated_from_image_motion(stub_model):
    run_cli("simulate", write_config("simulate.size = [640, 360]"), "--flight=orbit", "--seed=10001", "--out=orbit")
    expected_start_s = tomllib.loads(Path("orbit/settings.toml").read_text())["replay"]["video_start_s"]
    log = run_cli("replay", "orbit/flight.mp4", "--telemetry=orbit/flight.tlog", "--model", stub_model).stderr
    estimated_start_s = float(re.search(r"starts (\S+) s into", log)[1])
    assert estimated_start_s == pytest.approx(expected_start_s, abs=0.1)

    run_cli("simulate", write_config("simulate.size = [160, 160]"), "--flight=hover", "--seed=10002", "--out=other")
    assert "give --video-start" in run_expecting_error("replay", "orbit/flight.mp4", "--telemetry=other/flight.tlog")


def test_simulator_rejects_output_directory_with_other_files():
    Path("flight.mp4").write_text("existing file")
    Path("truth.json").write_text("{}")
    assert "holds other files" in run_expecting_error("simulate", "--out=.")
    assert "holds other files" in run_expecting_error("simulate", "--out=.", "--training-images=1")
    assert Path("flight.mp4").read_text() == "existing file"


def test_training_images_use_given_backgrounds_and_labels_match_detections():
    Path("backgrounds").mkdir()
    Image.new("RGB", (800, 600), (200, 120, 40)).save("backgrounds/sand.png")
    run_cli("simulate", "--out=set", "--training-images=12", "--seed=10001", "--backgrounds=backgrounds")
    frames = run_detect("set/images/train")
    median_colors = [np.median(Image.open(frame["source"]), axis=(0, 1)) for frame in frames]
    assert sum(color[0] > 190 for color in median_colors) >= 6
    scores = json.loads(run_cli("eval", "set/data.yaml", "--split=train", "--json").stdout)
    assert scores["classes"][0]["ap50"] > 70
