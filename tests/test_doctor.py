"""The `doctor` and `status` commands."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.autopilot import FaultInjectingAutopilot
from support.binary import BINARY, get_status, run_cli, run_expecting_error, write_config
from support.cameras import NOISE_SOURCE
from support.photos import write_tower_list
from support.polling import wait_until
from support.ports import find_free_port
from support.radio import FakeRadio


def run_doctor(*flags, **subprocess_options):
    """Returns all checks by name, and the "result -> remedy" text of each failed check by name."""
    command = [BINARY, "doctor", "--json", *map(str, flags)]
    result = subprocess.run(command, capture_output=True, text=True, **subprocess_options)
    checks = {check["check"]: check for check in json.loads(result.stdout)}
    failures = {}
    for name, check in checks.items():
        if check["pass"]:
            assert not check["remedy"]
        else:
            assert check["remedy"]
            failures[name] = f"{check['found']} -> {check['remedy']}"
    assert result.returncode == (1 if failures else 0)
    return checks, failures


@pytest.mark.usefixtures("cpu_lock")
def test_doctor_passes_on_working_drone_with_and_without_daemon(ground, start_process, auto_close):
    autopilot = auto_close(FaultInjectingAutopilot("udpout", FakeRadio(ground.radio_address)))
    config_flag = write_config(
        f"camera = {{ source = '{NOISE_SOURCE}', horizontal_fov_deg = 70 }}\nmavlink.address = '{autopilot.address}'\n"
        f"ground.url = '{ground.url}'\nstore.min_free_mb = 1\nruntime.provider = 'cpu'"
    )
    checks, failures = run_doctor(config_flag)
    assert failures == {}
    assert len(checks) == 12
    assert "found the defect" in checks["known image"]["found"]
    assert autopilot.get_statustexts("Inspection test alert")
    assert ground.search_log("test alert")
    assert not Path("pylonwatch-data").exists()

    daemon = start_process("run", config_flag)
    daemon.wait_for_log("Inspection ready")
    assert "running on pylonwatch-data already" in run_expecting_error("run", config_flag)
    assert "FAIL" not in run_cli("doctor", config_flag).stdout
    wait_until(lambda: len(autopilot.get_statustexts("Inspection test alert")) == 2)
    status = get_status()
    assert status["frames"]["arriving_per_s"] == pytest.approx(10, abs=2)
    assert len(status["frames"]["latency_ms"]) == 5
    assert status["telemetry"]["attitude_hz"] == pytest.approx(20, abs=4)
    assert status["model"]["Ok"]["provider"] == "cpu"
    assert "first look" in run_cli("status").stdout
    _, failures = run_doctor(config_flag, "--conf=0.9")
    assert set(failures) == {"service"}


def test_doctor_says_how_to_supply_a_missing_string_count(stub_model):
    towers_flag = write_tower_list(("T1", 0, 6), ("T2", 300, ""))

    def check_tower_list(*flags):
        checks, _ = run_doctor(towers_flag, "--model", stub_model, *flags)
        return checks["tower list"]

    check = check_tower_list()
    assert check["pass"]
    assert "1 of 2 towers have no string count" in check["found"]
    assert "line.strings_per_tower" in check["found"]
    assert "line.strings_per_tower = 6 applies" in check_tower_list(write_config("line.strings_per_tower = 6"))["found"]


def test_doctor_reports_each_failed_check(stub_model, auto_close):
    autopilot = auto_close(FaultInjectingAutopilot("udpout"))
    assert "no daemon is running" in run_expecting_error("status")
    _, failures = run_doctor(write_config("camera.fov = 1"))
    assert "line 1" in failures["config"]

    config_flag = write_config("store.min_free_mb = 4000000000\ncamera.has_gimbal = true")
    _, failures = run_doctor(
        config_flag,
        "--source=/dev/video-absent",
        "--mavlink",
        autopilot.address,
        "--model",
        stub_model,
        "--provider=cpu",
    )
    assert set(failures) == {"camera", "lens", "gimbal", "disk", "test alert"}
    assert "MAV_n_FORWARD" in failures["test alert"]

    no_autopilot_flag = f"--mavlink=udpin:127.0.0.1:{find_free_port()}"
    _, failures = run_doctor(
        "--source", NOISE_SOURCE, no_autopilot_flag, env=os.environ | {"ORT_DYLIB_PATH": "/nowhere"}
    )
    assert set(failures) - {"disk"} == {"runtime", "lens", "autopilot", "pose rate", "test alert"}
    assert "/nowhere" in failures["runtime"]
