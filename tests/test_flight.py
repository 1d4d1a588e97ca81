"""End-to-end inspection with real images, a real telemetry log and a trained YOLOv8n model."""

import math
import subprocess
import uuid
from pathlib import Path

import pytest
from PIL import Image

from support.binary import export_findings, run_cli, run_detect
from support.cameras import RtspCamera
from support.polling import wait_until
from support.protocol import DAEMON_COMPONENT_ID
from support.radio import FakeRadio
from support.telemetry import mavlink, read_tlog

# At this time in the log, the vehicle has a GNSS fix and flies at several meters per second.
AIRBORNE_TIME_S = 605
HEALTHY_IMAGE = "n0078.jpg"
DEFECTIVE_IMAGE = "d003.jpg"


@pytest.fixture(scope="module")
def tlog_messages(real_tlog):
    return read_tlog(real_tlog)


@pytest.fixture
def make_video(shared_dir):
    """A function that makes a video with 30 frames of each named CPLID test image."""

    def make(*image_names):
        paths = [shared_dir / "data/cplid/images/test" / name for name in image_names]
        subprocess.run([shared_dir / "tools/make-clip", "clip.mp4", "1280x720", *paths], check=True)
        return Path("clip.mp4").absolute()

    return make


@pytest.fixture
def run_flight(tlog_messages, reference_model, auto_close, start_autopilot, start_daemon, ground):
    """A function that streams a video once over RTSP while the log plays, and returns the autopilot."""

    def run(video):
        camera = auto_close(RtspCamera())
        telemetry = (
            (time_s - AIRBORNE_TIME_S, message.get_msgbuf())
            for time_s, message in tlog_messages
            if time_s >= AIRBORNE_TIME_S
        )
        autopilot = start_autopilot(telemetry, radio=FakeRadio(ground.radio_address))
        daemon = start_daemon(autopilot, source=camera.url, model=reference_model)
        daemon.wait_for_log("reporting these classes")
        daemon.wait_for_log("the autopilot is")
        camera.serve_pipeline(f"filesrc location={video} ! qtdemux ! h264parse ! rtph264pay")
        daemon.wait_for_log("is up at 1280x720")
        disconnection_count = len(daemon.search_log("is down"))
        daemon.wait_for_log("is down", count=disconnection_count + 1)
        daemon.stop()
        wait_until(lambda: "Inspection stopped" in autopilot.get_statustexts())
        ground.stop()
        return autopilot

    return run


def interpolate_position(tlog_messages, unix_time_s):
    """Returns the logged (latitude, longitude) at `unix_time_s` on the autopilot's UTC clock."""
    messages = [message for time_s, message in tlog_messages if time_s > AIRBORNE_TIME_S - 5]
    system_time = next(message for message in messages if message.get_type() == "SYSTEM_TIME")
    boot_ms = (unix_time_s - system_time.time_unix_usec / 1e6) * 1e3 + system_time.time_boot_ms
    positions = [message for message in messages if message.get_type() == "GLOBAL_POSITION_INT"]
    next_index = next(index for index, message in enumerate(positions) if message.time_boot_ms > boot_ms)
    before = positions[next_index - 1]
    after = positions[next_index]
    fraction = (boot_ms - before.time_boot_ms) / (after.time_boot_ms - before.time_boot_ms)
    latitude_e7 = before.lat * (1 - fraction) + after.lat * fraction
    longitude_e7 = before.lon * (1 - fraction) + after.lon * fraction
    return latitude_e7 / 1e7, longitude_e7 / 1e7


def convert_to_unix_time(tlog_messages, log_time_s):
    """The log was recorded over a radio, so this uses the SYSTEM_TIME message within 3 s that has the least delay."""
    clock_offsets_s = [
        message.time_unix_usec / 1e6 - time_s
        for time_s, message in tlog_messages
        if abs(time_s - log_time_s) < 3 and message.get_type() == "SYSTEM_TIME"
    ]
    return max(clock_offsets_s) + log_time_s


def compute_distance_m(first, second):
    """`first` and `second` are (latitude, longitude)."""
    north_deg = first[0] - second[0]
    east_deg = (first[1] - second[1]) * math.cos(math.radians(first[0]))
    return math.hypot(north_deg, east_deg) * 111_320


@pytest.mark.usefixtures("cpu_lock")
def test_defect_in_30_frames_gives_one_alert_and_one_report_on_logged_track(run_flight, make_video, tlog_messages):
    autopilot = run_flight(make_video(HEALTHY_IMAGE, HEALTHY_IMAGE, DEFECTIVE_IMAGE, HEALTHY_IMAGE, HEALTHY_IMAGE))

    [alert] = autopilot.get_statustext_messages("Defect")
    assert alert.text.startswith("Defect 1: missing disc, ")
    assert "o'clock" in alert.text
    assert alert.severity == mavlink.MAV_SEVERITY_WARNING
    assert alert.get_srcSystem() == 1
    assert alert.get_srcComponent() == DAEMON_COMPONENT_ID

    [report] = autopilot.get_reports()
    assert report.defect_class == "missing"
    assert report.number == 1
    assert report.position.method == report.position.METHOD_CAMERA
    latitude = report.position.latitude_e7 / 1e7
    longitude = report.position.longitude_e7 / 1e7
    report_time_s = report.utc_unix_ms / 1e3
    error_m = compute_distance_m((latitude, longitude), interpolate_position(tlog_messages, report_time_s))
    print(f"{error_m:.2f} m from the logged track")
    # The log has three positions per second, delayed by up to 0.9 s, so a live position is often extrapolated.
    assert error_m < 3
    alert_time_s = convert_to_unix_time(tlog_messages, AIRBORNE_TIME_S + alert.arrival_s)
    assert -0.5 < alert_time_s - report_time_s < 5

    [onboard] = export_findings()
    [received] = export_findings("ground")
    assert onboard["id"] == received["id"] == str(uuid.UUID(bytes=report.id))
    assert onboard["geometry"] == received["geometry"] == {"type": "Point", "coordinates": [longitude, latitude]}
    assert received["properties"]["method"] == "camera"
    assert Image.open(Path("pylonwatch-data", onboard["properties"]["context"])).size == (1280, 720)


def test_video_without_defect_gives_no_alert(run_flight, make_video, reference_model):
    video = make_video(HEALTHY_IMAGE, "n0071.jpg", HEALTHY_IMAGE)
    frames = run_detect("--model", reference_model, video)
    assert {detection["class"] for frame in frames for detection in frame["detections"]} == {"insulator"}
    autopilot = run_flight(video)
    assert autopilot.get_statustexts("Inspection ready")
    assert not autopilot.get_statustexts("Defect")
    assert autopilot.get_reports() == []
    assert export_findings() == []
    assert export_findings("ground") == []


def test_replay_takes_each_position_from_the_tlog(make_video, tlog_messages, real_tlog, reference_model):
    video = make_video(DEFECTIVE_IMAGE, HEALTHY_IMAGE, "d028.jpg")
    result = run_cli(
        "replay", video, "--model", reference_model, "--telemetry", real_tlog, "--video-start", AIRBORNE_TIME_S
    )
    assert "90 frames" in result.stdout
    findings = export_findings()
    assert [finding["properties"]["frame"] // 30 for finding in findings] == [0, 2]
    for finding in findings:
        log_time_s = AIRBORNE_TIME_S + finding["properties"]["frame"] / 30
        expected = interpolate_position(tlog_messages, convert_to_unix_time(tlog_messages, log_time_s))
        longitude, latitude = finding["geometry"]["coordinates"]
        assert compute_distance_m((latitude, longitude), expected) < 1.5


def test_finding_before_first_fix_has_no_position(defect_video, stub_model, real_tlog):
    result = run_cli("replay", defect_video, "--model", stub_model, "--telemetry", real_tlog, "--video-start=0")
    [finding] = export_findings()
    assert finding["geometry"] is None
    assert finding["properties"]["method"] is None
    assert "--video-start" in result.stderr
