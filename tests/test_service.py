"""Operation as a systemd service: sd_notify, the unit files, file ownership and model updates."""

import configparser
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from support.autopilot import FaultInjectingAutopilot
from support.binary import BINARY, ROOT, get_status, run_cli, run_expecting_error
from support.cameras import DEFECT_SOURCE
from support.stub_model import hang_on_defect, replace_with_nan, save_stub_model

# Sandboxing options that would block access to the GPU or the camera.
FORBIDDEN_UNIT_OPTIONS = (
    "PrivateTmp",
    "DynamicUser",
    "PrivateDevices",
    "ProtectClock",
    "MemoryDenyWriteExecute",
    "DevicePolicy",
    "DeviceAllow",
    "ProcSubset",
)


class NotifySocket:
    """Receives the sd_notify messages of a process that is started with `environment`."""

    def __init__(self):
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind("notify")
        self._socket.settimeout(30)
        self.environment = {"NOTIFY_SOCKET": os.path.abspath("notify")}

    def receive_message(self, containing=""):
        """Returns the next message that contains the text `containing`."""
        deadline = time.monotonic() + 40
        while containing not in (message := self._socket.recv(4096).decode()):
            assert time.monotonic() < deadline, message
        return message

    def close(self):
        self._socket.close()


@pytest.fixture
def notify_socket(auto_close):
    return auto_close(NotifySocket())


@pytest.fixture
def autopilot(auto_close):
    return auto_close(FaultInjectingAutopilot("udpout"))


def test_watchdog_is_notified_and_sigterm_is_handled_while_model_loads(notify_socket, autopilot, start_daemon):
    os.mkfifo("slow.onnx")
    daemon = start_daemon(autopilot, model="slow.onnx", **notify_socket.environment)
    assert notify_socket.receive_message() == "READY=1\n"
    for _ in range(8):
        message = notify_socket.receive_message()
        assert "building" in message
        assert "WATCHDOG=1" in message
    assert "building a TensorRT engine" in run_cli("status").stdout
    daemon.stop()


def test_watchdog_is_notified_without_camera_but_not_while_inference_hangs(notify_socket, autopilot, start_daemon):
    model = save_stub_model("hangs.onnx", postprocess=hang_on_defect)
    daemon = start_daemon(autopilot, source="/dev/video-absent", model=model, **notify_socket.environment)
    for _ in range(8):
        assert "WATCHDOG=1" in notify_socket.receive_message(containing="no camera")
    daemon.close()
    start_daemon(autopilot, source=DEFECT_SOURCE, model=model, **notify_socket.environment)
    for _ in range(4):
        assert "WATCHDOG" not in notify_socket.receive_message(containing="too slow")


def test_startup_failure_is_reported_to_pilot_before_exit(notify_socket, autopilot, start_daemon):
    daemon = start_daemon(autopilot, "--towers=absent.csv", "--ground=https://127.0.0.1:1", **notify_socket.environment)
    autopilot.wait_for_statustext("Inspection cannot start")
    assert "absent.csv" in run_cli("status").stdout
    assert "credential" in get_status()["network"]["fault"]
    daemon.process.terminate()
    assert daemon.wait() == 1


def test_ground_station_notifies_systemd(notify_socket, start_ground):
    ground = start_ground(**notify_socket.environment)
    assert notify_socket.receive_message() == "READY=1\n"
    assert ground.url in notify_socket.receive_message(containing="WATCHDOG=1")


def test_journal_lines_have_syslog_priority_prefixes(defect_video, stub_model):
    with open("journal", "w") as journal:
        journal_stat = os.fstat(journal.fileno())
        environment = os.environ | {"JOURNAL_STREAM": f"{journal_stat.st_dev}:{journal_stat.st_ino}"}
        for video in (defect_video, "absent.mp4"):
            subprocess.run([BINARY, "replay", video, "--model", stub_model], stderr=journal, env=environment)
    assert [line[:3] for line in Path("journal").read_text().splitlines()] == ["<4>", "<6>", "<3>"]
    # There is no prefix when stderr is not the stream that JOURNAL_STREAM identifies.
    assert run_expecting_error("replay", "absent.mp4", env=environment)


def test_unit_files_are_valid_and_allow_gpu_and_camera_access():
    for unit_path in (ROOT / "systemd").iterdir():
        Path(unit_path.name).write_text(unit_path.read_text().replace("/usr/bin/pylonwatch", str(BINARY)))
        command = ["systemd-analyze", "verify", "--man=no", f"./{unit_path.name}"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.stderr == ""
        assert result.returncode == 0
    unit = configparser.ConfigParser(strict=False, interpolation=None)
    unit.read("pylonwatch.service")
    service = unit["Service"]
    assert set(service["SupplementaryGroups"].split()) == {"video", "render", "dialout"}
    assert service["User"] != "root"
    assert service["Type"] == "notify"
    assert service["Restart"] == "always"
    assert "network" not in unit["Unit"]["After"]
    for option in FORBIDDEN_UNIT_OPTIONS:
        assert option not in service


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_prepare_as_root_creates_files_owned_by_data_dir_owner(stub_model):
    data_dir = Path("service")
    data_dir.mkdir()
    os.chown(data_dir, 54321, 54322)
    run_cli("prepare", "--model", stub_model, "--data-dir", data_dir)
    assert [(path.stat().st_uid, path.stat().st_gid) for path in data_dir.rglob("*")] == [(54321, 54322)] * 4


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_root_cannot_write_records_to_data_dir_of_another_user(defect_video):
    data_dir = Path("service")
    data_dir.mkdir()
    os.chown(data_dir, 987, 987)
    for command in (["run"], ["replay", defect_video], ["ground"], ["pair", "-o", "key.toml"], ["import", "card"]):
        assert "sudo -u '#987'" in run_expecting_error(*command, "--data-dir", data_dir)
    assert not list(data_dir.iterdir())


@pytest.mark.parametrize("failure", ["truncated", "NaN", "deleted"])
def test_failed_model_update_falls_back_to_last_working_model(failure, stub_model, autopilot, start_daemon):
    shutil.copy(stub_model, "fleet.onnx")
    assert "is ready on cpu" in run_cli("prepare", "--model=fleet.onnx").stdout
    if failure == "truncated":
        os.truncate("fleet.onnx", 500)
    elif failure == "NaN":
        save_stub_model("fleet.onnx", postprocess=replace_with_nan)
    else:
        os.remove("fleet.onnx")
    assert "the model failed" in run_cli("prepare", "--model=fleet.onnx", exit_code=1).stderr
    start_daemon(autopilot, source=DEFECT_SOURCE, model="fleet.onnx")
    autopilot.wait_for_statustext("Defect 1")
    if failure == "deleted":
        autopilot.wait_for_statustext("Inspection uses the old model")
        assert "old_model" in get_status()["faults"]
        assert "uses the old model" in run_cli("status").stdout
    assert get_status()["model"]["Ok"]["replaces"]
