"""Recovery from camera, link, power, disk and clock faults in flight. `make soak` measures the recovery times."""

import contextlib
import os
import random
import re
import subprocess
import time
from pathlib import Path

import pytest
from PIL import Image

from support.autopilot import FaultInjectingAutopilot
from support.binary import BINARY, export_findings, get_status, run_cli, run_expecting_error, write_config
from support.cameras import DEFECT_SOURCE, NOISE_SOURCE, FaultInjectingCamera
from support.clock import make_adjustable_clock_env, set_clock_offset
from support.polling import wait_until
from support.scenes import draw_scene, save_stills
from support.telemetry import BOOT_UNIX_TIME_S

KILL_COUNT = int(os.environ.get("KILLS", "20"))
JPEG_END_MARKER = b"\xff\xd9"


class MovingSceneCamera(FaultInjectingCamera):
    """Shows a slightly moving string, which is healthy until `show_defect` is called."""

    def __init__(self):
        self._scene = draw_scene(size=(320, 320), defects=[])
        super().__init__(lambda frame_index: self._scene.rotate(0, translate=(frame_index % 5, 0)))

    def show_defect(self):
        self._scene = draw_scene(size=(320, 320))


@pytest.fixture
def autopilot(auto_close):
    return auto_close(FaultInjectingAutopilot())


@pytest.fixture
def camera(auto_close):
    return auto_close(MovingSceneCamera())


@contextlib.contextmanager
def expect_new_statustext(autopilot, prefix):
    """After the `with` block, waits for a text with `prefix` that had not been received before the block."""
    previous_count = len(autopilot.get_statustexts(prefix))
    yield
    wait_until(lambda: len(autopilot.get_statustexts(prefix)) > previous_count)


def wait_for_analyzed_frames(count, *status_flags):
    """Waits until the daemon has analyzed more than `count` further frames."""
    initial_count = get_status(*status_flags)["frames"]["analysed"]
    wait_until(lambda: get_status(*status_flags)["frames"]["analysed"] > initial_count + count)


@pytest.mark.parametrize(
    ("device_name", "attribute", "fault_text", "recovery_text"),
    [
        ("camera", "is_connected", "Inspection blind: no camera", "Inspection ready"),
        ("camera", "is_frozen", "Inspection blind: the picture is frozen", "Inspection ready"),
        ("autopilot", "has_fix", "Inspection has no position", "Inspection has its position"),
        ("autopilot", "is_powered", "Inspection has no position", "Inspection has its position"),
    ],
)
def test_fault_is_reported_and_inspection_resumes(
    device_name, attribute, fault_text, recovery_text, camera, autopilot, start_daemon
):
    device = {"camera": camera, "autopilot": autopilot}[device_name]
    normal_value = getattr(device, attribute)
    with expect_new_statustext(autopilot, "Inspection ready"):
        start_daemon(autopilot, source=camera.url)
    wait_until(lambda: get_status()["telemetry"]["has_fix"])
    with expect_new_statustext(autopilot, fault_text):
        setattr(device, attribute, not normal_value)
    with expect_new_statustext(autopilot, recovery_text):
        setattr(device, attribute, normal_value)
    camera.show_defect()
    report = wait_until(autopilot.get_reports)[0]
    # The latitude grows by 100e-7 degrees per second, so the position implies the time.
    elapsed_by_position_s = (report.position.latitude_e7 - 473_977_000) / 100
    elapsed_by_timestamp_s = report.utc_unix_ms / 1e3 - BOOT_UNIX_TIME_S
    assert elapsed_by_timestamp_s == pytest.approx(elapsed_by_position_s, abs=0.2)


def test_finding_during_serial_outage_is_sent_after_reconnection(camera, autopilot, start_daemon):
    daemon = start_daemon(autopilot, source=camera.url)
    autopilot.wait_for_statustext("Inspection ready")
    autopilot.schedule_call(autopilot.transport.remove_serial_device)
    daemon.wait_for_log("MAVLink.*is down")
    camera.show_defect()
    daemon.wait_for_log("Defect 1")
    with expect_new_statustext(autopilot, "Defect 1"):
        autopilot.transport.restore_serial_device()
    wait_until(autopilot.get_reports)


def test_wall_clock_jump_triggers_no_timeout_and_overwrites_no_file(camera, autopilot, start_daemon):
    set_clock_offset("-50y")
    environment = make_adjustable_clock_env() | {"FAKETIME_NO_CACHE": "1"}
    for _ in range(2):
        daemon = start_daemon(autopilot, source=camera.url, **environment)
        daemon.wait_for_log("Inspection ready")
        for offset in ("+10y", "-50y"):
            set_clock_offset(offset)
            wait_for_analyzed_frames(10)
        camera.show_defect()
        daemon.wait_for_log("Defect")
        daemon.stop()
        assert not daemon.search_log("is down|blind|no position")
    timestamps = [finding["properties"]["utc"] for finding in export_findings()]
    assert {timestamp[:10] for timestamp in timestamps if timestamp} == {"2027-01-15"}
    assert len(os.listdir("pylonwatch-data/events")) == 2


def test_source_that_ends_before_first_frame_is_logged_once(autopilot, start_daemon):
    daemon = start_daemon(autopilot, source="gst:videotestsrc num-buffers=0 ! video/x-raw")
    autopilot.wait_for_statustext("Inspection blind: no camera")
    assert len(daemon.search_log("is down")) == 1
    assert get_status()["frames"]["camera_fault"]


@pytest.mark.parametrize("disk_fault", ["full in flight", "full at first start", "read-only"])
def test_unwritable_disk_is_reported_and_finding_is_saved_after_recovery(
    disk_fault, disk, camera, autopilot, start_daemon
):
    data_dir_flag = f"--data-dir={disk.data_dir}"
    if disk_fault == "full at first start":
        disk.fill_free_space()
    elif disk_fault == "read-only":
        draw_scene(defects=[]).save("healthy.png")
        run_cli("replay", "healthy.png", data_dir_flag)
        disk.set_writable(False)
    with expect_new_statustext(autopilot, "Inspection ready"):
        start_daemon(autopilot, data_dir_flag, source=camera.url)
    if disk_fault == "full in flight":
        disk.fill_free_space()

    autopilot.wait_for_statustext("Inspection cannot save")
    with expect_new_statustext(autopilot, "Defect 1"):
        camera.show_defect()
    assert wait_until(autopilot.get_reports)[0].number == 1

    with expect_new_statustext(autopilot, "Inspection is saving again"):
        if disk_fault == "read-only":
            disk.set_writable(True)
        else:
            disk.release_free_space()
    assert len(export_findings(disk.data_dir)) == 1


def test_corrupt_store_is_preserved_and_replaced_by_new_store(record_findings, autopilot, start_daemon):
    record_findings(1)
    store_path = Path("pylonwatch-data/findings.sqlite")
    corrupt_content = bytes(100) + store_path.read_bytes()[100:]
    store_path.write_bytes(corrupt_content)
    start_daemon(autopilot, source=DEFECT_SOURCE)
    wait_until(autopilot.get_reports)
    assert len(export_findings()) == 1
    assert [path.read_bytes() for path in store_path.parent.glob("damaged-*")] == [corrupt_content]


def test_stalled_disk_blocks_neither_frames_nor_alerts(disk, camera, autopilot, start_daemon):
    data_dir_flag = f"--data-dir={disk.data_dir}"
    with expect_new_statustext(autopilot, "Inspection ready"):
        start_daemon(autopilot, data_dir_flag, source=camera.url)
    with disk.block_writes():
        with expect_new_statustext(autopilot, "Defect 1"):
            camera.show_defect()
        wait_for_analyzed_frames(20, data_dir_flag)
    wait_until(lambda: any(finding["properties"]["context"] for finding in export_findings(disk.data_dir)))
    assert not autopilot.get_statustexts("Inspection blind")


def get_announced_numbers(daemon):
    return {int(match[1]) for match in daemon.search_log(r"Defect (\d+)")}


def get_evidence_paths(data_dir, findings):
    paths = set()
    for finding in findings:
        for kind in ("thumbnail", "crop", "context"):
            if relative_path := finding["properties"][kind]:
                paths.add(data_dir / relative_path)
    return paths


@pytest.mark.parametrize("termination", ["kill", "power loss"])
def test_abrupt_termination_loses_no_announced_finding_and_truncates_no_image(
    termination, request, start_autopilot, start_daemon
):
    disk = request.getfixturevalue("disk") if termination == "power loss" else None
    data_dir = disk.data_dir if disk else Path("data")
    autopilot = start_autopilot()
    random_generator = random.Random(1)
    announced_numbers = set()
    for run_index in range(KILL_COUNT):
        # An image that an earlier run inspected would give no new finding.
        save_stills(30, first_seed=30 * run_index)
        daemon = start_daemon(autopilot, f"--data-dir={data_dir}", source="stills")
        if random_generator.random() < 0.8:
            daemon.wait_for_log("Defect")
        # A short delay terminates the daemon while it writes that finding's evidence images.
        max_delay_s = random_generator.choice([0.02, 0.02, 0.6])
        time.sleep(max_delay_s * random_generator.random())
        if disk:
            # A real power loss also stops the process, so later announcements do not count.
            announced_numbers |= get_announced_numbers(daemon)
            disk.simulate_power_loss()
            daemon.close()
            disk.remount()
        else:
            daemon.close()
            announced_numbers |= get_announced_numbers(daemon)
        findings = export_findings(data_dir) if announced_numbers else []
        assert announced_numbers <= {finding["properties"]["number"] for finding in findings}
        evidence_paths = get_evidence_paths(data_dir, findings)
        for path in evidence_paths | set(data_dir.glob("evidence/*.jpg")):
            assert path.read_bytes().endswith(JPEG_END_MARKER)
    assert len(announced_numbers) > KILL_COUNT / 2
    assert evidence_paths
    for path in evidence_paths:
        Image.open(path).load()


def test_quota_deletes_event_logs_then_delivered_images_but_no_findings(
    record_findings, ground, autopilot, start_daemon
):
    def count_evidence_images():
        return len(os.listdir("pylonwatch-data/evidence"))

    record_findings(3)
    config_flag = write_config("store.quota_mb = 0")
    daemon = start_daemon(autopilot, config_flag)
    daemon.wait_for_log("has yet to be delivered")
    assert count_evidence_images() == 9
    assert not Path("pylonwatch-data/events/000001.jsonl").exists()
    daemon.close()
    start_daemon(autopilot, config_flag, f"--ground={ground.url}")
    wait_until(lambda: count_evidence_images() == 3)
    assert all(finding["properties"]["context"] for finding in export_findings("ground"))
    assert len(export_findings()) == 3
    assert "evidence images are missing from" not in run_cli("import", "pylonwatch-data", "--data-dir=elsewhere").stderr


@pytest.mark.parametrize("file_kind", ["video", "tlog", "model"])
def test_truncated_input_file_never_panics(file_kind, defect_video, stub_model, real_tlog):
    paths = {"video": defect_video, "tlog": real_tlog, "model": stub_model}
    content = paths[file_kind].read_bytes()
    truncated_path = Path(f"truncated{paths[file_kind].suffix}")
    paths[file_kind] = truncated_path
    command = [BINARY, "replay", paths["video"], "--telemetry", paths["tlog"], "--video-start=1"]
    command += ["--model", paths["model"]]
    for length in (0, 1, 37, len(content) // 3, len(content) - 9):
        truncated_path.write_bytes(content[:length])
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert result.returncode in (0, 1), result.stderr
        if result.returncode == 1:
            assert str(truncated_path) in result.stderr


def test_oversized_files_are_rejected_before_reading(defect_video, stub_model):
    def create_sparse_file(name, size_gib):
        with open(name, "wb") as file:
            file.truncate(size_gib << 30)
        return name

    replay_arguments = ("replay", defect_video, "--model", stub_model)
    for arguments in [
        ("detect", "--model", stub_model, create_sparse_file("photo.jpg", 2)),
        ("detect", "--model", create_sparse_file("model.onnx", 3), defect_video),
        (*replay_arguments, "--telemetry", create_sparse_file("flight.tlog", 2)),
        (*replay_arguments, "--towers", create_sparse_file("towers.csv", 1)),
        (*replay_arguments, "--config", create_sparse_file("settings.toml", 1)),
    ]:
        assert "limit" in run_expecting_error(*arguments)


@pytest.mark.parametrize(
    ("command", "expected_log", "expected_ip_calls"),
    [("run", "Inspection ready", set()), ("ground", "the page is at", {("bind", "127.0.0.1")})],
)
def test_default_configuration_makes_no_outgoing_ip_connection(command, expected_log, expected_ip_calls, autopilot):
    flags = {"run": ["--source", NOISE_SOURCE, "--mavlink", autopilot.address], "ground": ["--listen=127.0.0.1:0"]}
    # A separate network namespace keeps an unexpected connection attempt from succeeding.
    unshare = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    strace = ["strace", "-f", "-o", "syscalls", "-e", "trace=connect,bind,sendto,sendmsg,sendmmsg"]
    result = subprocess.run(
        [*unshare, *strace, "timeout", "8", BINARY, command, *flags[command]], capture_output=True, text=True
    )
    assert expected_log in result.stderr
    syscalls = Path("syscalls").read_text()
    ip_calls = re.findall(r"(\w+)\(.*sa_family=AF_INET.*?\"([\d.:a-f]+)\"", syscalls)
    assert "bind(" in syscalls
    assert set(ip_calls) == expected_ip_calls
