"""MAVLink behavior of the daemon and the ground station, tested against pymavlink on every transport."""

import os
import re
import sqlite3
import struct
import time

import pytest

from support.binary import export_findings, write_config
from support.cameras import RtspCamera, make_defect_pipeline, make_test_source
from support.polling import wait_until
from support.protocol import DAEMON_COMPONENT_ID
from support.scenes import draw_scene, save_video
from support.stub_model import replace_with_nan, save_stub_model
from support.telemetry import BOOT_UNIX_TIME_S, HOME, SYSTEM_ID, generate_cruise_telemetry, mavlink, pack_message
from support.transport import SERIAL_DEVICE

START_BYTE_BY_VERSION = {1: 0xFE, 2: 0xFD}


def make_unknown_frames():
    """Returns frames that the daemon's dialect cannot parse: unknown enum values and an unknown message id."""
    unknown_command = mavlink.MAVLink_command_long_message(SYSTEM_ID, 0, 54321, 0, *[0] * 7)
    unknown_tunnel = mavlink.MAVLink_tunnel_message(0, 0, 40000, 200, [7] * 128)
    unknown_id_frame = struct.pack("<BBBBBBBHB", 0xFD, 4, 0, 0, 0, SYSTEM_ID, 1, 59999, 0) + b"\xfd\xfe\xfd\x09\x12\x34"
    return pack_message(unknown_command) + pack_message(unknown_tunnel) + unknown_id_frame


@pytest.mark.parametrize(
    ("transport", "version", "autopilot_type"),
    [
        ("udpin", 2, mavlink.MAV_AUTOPILOT_PX4),
        ("udpout", 1, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA),
        ("tcpout", 2, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA),
        ("serial", 1, mavlink.MAV_AUTOPILOT_PX4),
    ],
)
def test_each_transport_delivers_finding_despite_unknown_messages(
    transport, version, autopilot_type, delayed_defect_video, start_daemon, start_autopilot
):
    telemetry = generate_cruise_telemetry(version, autopilot_type, frame_prefix=make_unknown_frames())
    autopilot = start_autopilot(telemetry, transport)
    daemon = start_daemon(autopilot, source=delayed_defect_video)
    assert daemon.wait() == 0
    [report] = wait_until(autopilot.get_reports)

    [alert] = autopilot.get_statustext_messages("Defect")
    assert alert.text.startswith("Defect 1: missing disc, 12 o'clock")
    assert alert.get_srcSystem() == SYSTEM_ID
    assert alert.get_msgbuf()[0] == START_BYTE_BY_VERSION[version]
    # The telemetry starts 60 s after boot.
    elapsed_s = report.utc_unix_ms / 1e3 - BOOT_UNIX_TIME_S - 60
    assert report.position.latitude_e7 / 1e7 == pytest.approx(HOME[0] + elapsed_s * 1e-5, abs=2e-7)
    assert report.position.altitude_msl_m == 520
    assert report.position.height_above_home_m == 20
    assert report.line_of_sight.bearing_deg == pytest.approx(90, abs=0.5)
    assert len(daemon.search_log("MAVLink is open")) == 1


@pytest.mark.parametrize("transport", ["tcpout", "serial"])
def test_daemon_reconnects_after_disconnection(transport, start_daemon, start_autopilot):
    autopilot = start_autopilot(transport=transport)
    daemon = start_daemon(autopilot)
    autopilot.wait_for_statustext("Inspection ready")
    autopilot.schedule_call(autopilot.transport.disconnect)
    daemon.wait_for_log("MAVLink is open", count=2)
    heartbeat_count = len(autopilot.get_messages("HEARTBEAT"))
    wait_until(lambda: len(autopilot.get_messages("HEARTBEAT")) > heartbeat_count + 1)


def test_daemon_requests_only_telemetry_and_repeats_request_when_rate_drops(start_daemon, start_autopilot):
    attitude_hz = 20
    # The daemon must not answer these.
    requests = pack_message(mavlink.MAVLink_param_request_list_message(0, 0), system_id=255, component_id=190)
    requests += pack_message(mavlink.MAVLink_timesync_message(0, 123456))
    autopilot = start_autopilot(generate_cruise_telemetry(get_attitude_hz=lambda: attitude_hz, frame_prefix=requests))
    daemon = start_daemon(autopilot)

    def get_requested_intervals_us(message_id):
        return [command.param2 for command in autopilot.get_messages("COMMAND_LONG") if command.param1 == message_id]

    wait_until(lambda: len(get_requested_intervals_us(mavlink.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS)) == 2)
    assert get_requested_intervals_us(mavlink.MAVLINK_MSG_ID_ATTITUDE) == [50_000]
    attitude_hz = 4
    wait_until(lambda: len(get_requested_intervals_us(mavlink.MAVLINK_MSG_ID_ATTITUDE)) == 2)
    daemon.stop()

    expected_types = {"HEARTBEAT", "TIMESYNC", "COMMAND_LONG", "STATUSTEXT", "TUNNEL", "NAMED_VALUE_FLOAT"}
    assert {message.get_type() for message in autopilot.received} == expected_types
    commands = {(command.command, command.target_system) for command in autopilot.get_messages("COMMAND_LONG")}
    assert commands == {(mavlink.MAV_CMD_SET_MESSAGE_INTERVAL, SYSTEM_ID)}
    assert {timesync.tc1 for timesync in autopilot.get_messages("TIMESYNC")} == {0}


def test_missing_camera_is_reported_and_heartbeats_continue(start_daemon, start_autopilot):
    autopilot = start_autopilot()
    start_daemon(autopilot, source="/dev/video-absent")
    autopilot.wait_for_statustext("Inspection blind: no camera")
    wait_until(lambda: len(autopilot.get_messages("HEARTBEAT")) >= 7)
    for heartbeat in autopilot.get_messages("HEARTBEAT"):
        assert heartbeat.type == mavlink.MAV_TYPE_ONBOARD_CONTROLLER
        assert heartbeat.autopilot == mavlink.MAV_AUTOPILOT_INVALID
        assert heartbeat.get_srcComponent() == DAEMON_COMPONENT_ID
    assert not autopilot.get_statustexts("Inspection ready")


@pytest.mark.parametrize(("pattern", "fault"), [("black", "black"), ("white", "washed out"), ("checkers-8", "frozen")])
def test_black_overexposed_or_frozen_video_is_reported(pattern, fault, start_daemon, start_autopilot):
    autopilot = start_autopilot()
    start_daemon(autopilot, source=make_test_source(pattern))
    assert autopilot.wait_for_statustext("Inspection blind: the") == [f"Inspection blind: the picture is {fault}"]


@pytest.mark.parametrize("are_pins_enabled", [True, False])
def test_defect_in_200_frames_sends_one_map_pin_only_if_enabled(are_pins_enabled, start_daemon, start_autopilot):
    video = save_video("clip.mp4", [draw_scene(defects=[])] * 60 + [draw_scene()] * 200, frame_rate=40)
    autopilot = start_autopilot()
    flags = [write_config("mavlink.pins = true")] if are_pins_enabled else []
    daemon = start_daemon(autopilot, *flags, source=video)
    assert daemon.wait() == 0
    [finding] = export_findings()
    pins = autopilot.get_messages("CAMERA_IMAGE_CAPTURED")
    expected = [(finding["geometry"]["coordinates"], 1)] if are_pins_enabled else []
    assert [([pin.lon / 1e7, pin.lat / 1e7], pin.capture_result) for pin in pins] == expected
    assert len(autopilot.get_parcels("report")) > len(autopilot.get_reports()), "unacknowledged report was not resent"


def test_nan_model_output_is_reported_as_fault(start_daemon, start_autopilot):
    autopilot = start_autopilot()
    daemon = start_daemon(autopilot, model=save_stub_model("nan.onnx", postprocess=replace_with_nan))
    autopilot.wait_for_statustext("Inspection blind: cannot analyse")
    daemon.stop()
    assert daemon.search_log("failed its self-test.*NaN")
    assert len(daemon.search_log("cannot analyse.*NaN")) == 1
    assert not autopilot.get_statustexts("Inspection ready")


def test_alert_is_queued_until_serial_device_appears(defect_video, stub_model, start_process, start_autopilot):
    autopilot = start_autopilot(transport="serial")
    absent_address = autopilot.address.replace(f"/{SERIAL_DEVICE}:", "/late:")
    daemon = start_process("run", "--source", defect_video, "--mavlink", absent_address, "--model", stub_model)
    daemon.wait_for_log("to the pilot: Defect 1")
    os.rename(SERIAL_DEVICE, "late")
    assert wait_until(autopilot.get_reports)[0].number == 1
    assert autopilot.get_statustexts("Defect 1")


def test_locked_store_neither_suppresses_alert_nor_loses_finding(start_daemon, start_autopilot, auto_close):
    autopilot = start_autopilot()
    camera = auto_close(RtspCamera())
    daemon = start_daemon(autopilot, source=camera.url)
    daemon.wait_for_log("reporting these classes")
    connection = auto_close(sqlite3.connect("pylonwatch-data/findings.sqlite"))
    connection.execute("BEGIN EXCLUSIVE")
    camera.serve_pipeline(make_defect_pipeline())
    autopilot.wait_for_statustext("Defect 1")
    autopilot.wait_for_statustext("Inspection cannot save")
    connection.rollback()
    autopilot.wait_for_statustext("Inspection is saving again")
    assert wait_until(autopilot.get_reports)[0].number == 1
    assert len(export_findings()) == 1


def count_announced_findings(alert_text):
    """An alert is either about one finding, or a summary that states a count."""
    summary = re.search(r": (\d+) new", alert_text)
    return int(summary[1]) if summary else 1


def test_burst_of_findings_is_delivered_within_bandwidth_limit(start_daemon, start_autopilot, tmp_path):
    for index in range(8):
        draw_scene(seed=index).save(f"{index}.png")
    autopilot = start_autopilot()
    daemon = start_daemon(autopilot, write_config("mavlink.bytes_per_second = 250"), source=tmp_path)
    assert daemon.wait() == 0
    wait_until(lambda: len(autopilot.get_reports()) == 8)
    autopilot.wait_for_statustext("Inspection stopped")
    assert sum(map(count_announced_findings, autopilot.get_statustexts("Defect"))) == 8
    assert autopilot.get_messages("NAMED_VALUE_FLOAT")[-1].value == 8
    byte_count = autopilot.count_received_bytes()
    elapsed_s = time.monotonic() - autopilot.started_at
    assert byte_count <= 250 * elapsed_s + 300


def test_ground_station_does_not_identify_as_gcs(start_process, start_autopilot):
    autopilot = start_autopilot(generate_cruise_telemetry(frame_prefix=make_unknown_frames()), "udpin")
    ground = start_process("ground", "--listen=127.0.0.1:0", "--mavlink", autopilot.address)
    wait_until(lambda: len(autopilot.received) >= 2)
    ground.stop()
    for message in autopilot.received:
        assert message.get_type() == "HEARTBEAT"
        assert message.type != mavlink.MAV_TYPE_GCS
        assert message.get_srcSystem() != 255
    assert export_findings() == []
