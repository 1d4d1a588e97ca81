"""Delivery over a lossy telemetry radio, and MAVLink signing, also against an independent protocol implementation."""

import hashlib
import io
import itertools
import os
import random
import socket
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.binary import export_findings, write_config
from support.cameras import DEFECT_SOURCE
from support.clock import CLOCK_1970_ENV
from support.polling import wait_until
from support.protocol import (
    DAEMON_COMPONENT_ID,
    MAX_FRAGMENT_BYTES,
    compute_message_id,
    get_acknowledged_ids,
    make_ack,
    make_evidence_image,
    make_fragment,
    make_report,
    split_into_fragments,
)
from support.radio import FakeRadio
from support.records import clear_properties
from support.scenes import DEFECT_COLOR, STRING_COLOR
from support.telemetry import SYSTEM_ID, generate_cruise_telemetry, make_heartbeat, mavlink, pack_message

FINDING_COUNT = int(os.environ.get("RADIO_FINDINGS", "30"))
PASSPHRASE = "ridge and river"
SIGNING_KEY = hashlib.sha256(PASSPHRASE.encode()).digest()
# MAVLink signing timestamps count units of 10 microseconds since 2015-01-01.
SIGNING_EPOCH_UNIX_S = 1_420_070_400
SIGNING_TICKS_PER_S = 10**5


@pytest.fixture
def signing_config_flag():
    Path("key").write_text(PASSPHRASE + "\n")
    return write_config("mavlink.key_file = 'key'")


def get_signing_timestamp():
    return int((time.time() - SIGNING_EPOCH_UNIX_S) * SIGNING_TICKS_PER_S)


def generate_empty_telemetry():
    """Sends no frames, so that the daemon does not adopt the autopilot's date, which differs from this computer's."""
    for time_s, _ in generate_cruise_telemetry():
        yield time_s, b""


def export_transmitted_properties(data_dir):
    """Returns each finding's properties by id, without those that are not sent over the radio."""
    return {
        finding["id"]: clear_properties(finding, "source", "frame", "box", "crop", "context")["properties"]
        for finding in export_findings(data_dir)
    }


def test_every_finding_arrives_once_despite_packet_loss_outage_and_restarts(
    record_findings, start_daemon, start_ground, start_autopilot
):
    record_findings(FINDING_COUNT)
    bytes_per_second = 3000
    timeout_s = 60 + 3 * FINDING_COUNT
    first_ground = start_ground()
    radio = FakeRadio(first_ground.radio_address, loss_probability=0.3)
    autopilot = start_autopilot(transport="serial", radio=radio)
    config_flag = write_config(f"mavlink.bytes_per_second = {bytes_per_second}")
    daemon = start_daemon(autopilot, config_flag)

    wait_until(lambda: len(first_ground.search_log("defect")) >= FINDING_COUNT // 4, timeout_s)
    first_ground.close()
    second_ground = start_ground(radio_port=first_ground.radio_port)

    def search_ground_logs(pattern):
        return first_ground.search_log(pattern) + second_ground.search_log(pattern)

    def count_thumbnails():
        return sum(bool(finding["thumbnail"]) for finding in second_ground.get_state()["findings"])

    wait_until(lambda: len(search_ground_logs("defect")) >= FINDING_COUNT // 2, timeout_s)
    radio.loss_probability = 1
    time.sleep(8)
    daemon.close()
    start_daemon(autopilot, config_flag)
    radio.loss_probability = 0.3
    wait_until(lambda: count_thumbnails() == FINDING_COUNT, timeout_s, interval_s=0.5)

    assert export_transmitted_properties("ground") == export_transmitted_properties("pylonwatch-data")
    logged_numbers = [match[1] for match in search_ground_logs(r"defect (\d+)")]
    assert len(logged_numbers) == len(set(logged_numbers))
    for finding in export_findings():
        path = finding["properties"]["thumbnail"]
        assert Path("ground", path).read_bytes() == Path("pylonwatch-data", path).read_bytes()
    assert autopilot.count_received_bytes() <= bytes_per_second * autopilot.received[-1].arrival_s


def test_ground_station_receives_drone_track_health_and_thumbnail(
    delayed_defect_video, start_daemon, ground, start_autopilot
):
    def reports_cpu_provider(drone):
        return drone["health"] and drone["health"].get("provider") == "cpu"

    autopilot = start_autopilot(radio=FakeRadio(ground.radio_address, loss_probability=0.1))
    daemon = start_daemon(autopilot, source=delayed_defect_video)
    wait_until(lambda: any(map(reports_cpu_provider, ground.get_state()["drones"])))
    assert daemon.wait() == 0
    state = ground.get_state()
    [finding] = state["findings"]
    [drone] = state["drones"]
    assert finding["drone"] == drone["id"] == SYSTEM_ID
    assert len(drone["track"]) > 2
    assert drone["position"]["heading_deg"] == 90
    jpeg = ground.get_body("/" + finding["thumbnail"])
    assert len(jpeg) <= 2000
    assert finding["crop"] is None
    pixels = np.asarray(Image.open(io.BytesIO(jpeg))).astype(int)
    assert abs(pixels[48, 48] - DEFECT_COLOR).max() < 40
    assert abs(pixels[10, 48] - STRING_COLOR).max() < 40


def test_missing_tunnel_forwarding_is_diagnosed_at_both_ends(record_findings, start_daemon, ground, start_autopilot):
    record_findings(2)
    radio = FakeRadio(ground.radio_address, blocked_types=["TUNNEL"])
    autopilot = start_autopilot(radio=radio)
    daemon = start_daemon(autopilot, source=DEFECT_SOURCE)
    # A report and a thumbnail for each of three findings, and the observations of two photos.
    daemon.wait_for_log("8 messages are queued for the radio and none is acknowledged")
    daemon.wait_for_log("but from no ground station.*MAV_n_FORWARD")
    assert autopilot.get_statustexts("Defect 3")
    assert export_findings("ground") == []
    health = wait_until(lambda: ground.get_state()["drones"][0]["health"])
    assert "may not forward TUNNEL" in health["faults"][0]

    radio.blocked_types = []
    wait_until(lambda: len(ground.search_log("defect")) == 3)
    gcs_heartbeat = make_heartbeat(mavlink.MAV_TYPE_GCS, mavlink.MAV_AUTOPILOT_INVALID)
    autopilot.send_frame(pack_message(gcs_heartbeat, system_id=255, component_id=190))
    autopilot.wait_for_statustext("Missed defect 3")


def test_signing_rejects_forged_and_replayed_acks(record_findings, start_daemon, signing_config_flag, start_autopilot):
    record_findings(1)
    autopilot = start_autopilot(generate_empty_telemetry())
    start_daemon(autopilot, signing_config_flag)
    report = wait_until(lambda: autopilot.get_parcels("report"))[0]

    def send_from_ground(message, timestamp, key=SIGNING_KEY):
        autopilot.send_frame(pack_message(message, system_id=250, component_id=25, key=key, timestamp=timestamp))

    def wait_for_backlog_count():
        # The next status may have been queued before the daemon read the frames, so it is skipped.
        status_index = len(autopilot.get_parcels("status")) + 1
        wait_until(lambda: len(autopilot.get_parcels("status")) > status_index)
        return autopilot.get_parcels("status")[status_index].status.backlog

    ack = make_ack(1, report)
    beacon = make_ack(1)
    now = get_signing_timestamp()
    send_from_ground(ack, now - 70 * SIGNING_TICKS_PER_S)  # Expired.
    send_from_ground(beacon, now)
    send_from_ground(ack, 0, key=None)  # Unsigned.
    send_from_ground(ack, now + 1, key=bytes(32))  # Wrong key.
    send_from_ground(ack, now)  # Reuses the beacon's timestamp.
    # The report, its thumbnail and its observation.
    assert wait_for_backlog_count() == 3

    send_from_ground(beacon, get_signing_timestamp())
    transmission_count = len(autopilot.get_parcels("report"))
    wait_until(lambda: len(autopilot.get_parcels("report")) > transmission_count)
    send_from_ground(ack, get_signing_timestamp())
    assert wait_for_backlog_count() == 2

    verifier = mavlink.MAVLink(None)
    verifier.signing.secret_key = SIGNING_KEY
    assert all(verifier.decode(message.get_msgbuf()).get_signed() for message in list(autopilot.received))


def test_signing_timestamp_persists_across_boots_without_clock(
    record_findings, start_daemon, signing_config_flag, start_ground, start_autopilot
):
    record_findings(1)
    ground = start_ground(signing_config_flag)
    autopilot = start_autopilot(generate_empty_telemetry(), radio=FakeRadio(ground.radio_address))

    def get_received_timestamps():
        # A signed frame ends with a 6-byte timestamp and a 6-byte signature.
        return [int.from_bytes(message.get_msgbuf()[-12:-6], "little") for message in list(autopilot.received)]

    daemon = start_daemon(autopilot, signing_config_flag, **CLOCK_1970_ENV)
    ground.wait_for_log("defect 1")
    # The timestamps start near zero, until the daemon adopts the ground station's.
    max_initial_timestamp = 100 * SIGNING_TICKS_PER_S
    assert get_received_timestamps()[0] < max_initial_timestamp < get_received_timestamps()[-1]
    wait_until(lambda: int(Path("pylonwatch-data/signing-clock").read_text()) > max_initial_timestamp)
    daemon.close()
    ground.close()

    first_boot_count = len(autopilot.received)
    start_daemon(autopilot, signing_config_flag, **CLOCK_1970_ENV)
    wait_until(lambda: len(autopilot.received) > first_boot_count + 3)
    timestamps = get_received_timestamps()[first_boot_count:]
    assert timestamps == sorted(set(timestamps))
    assert timestamps[0] > get_signing_timestamp() - 60 * SIGNING_TICKS_PER_S


def test_ground_station_serves_two_drones_rejects_unsigned_frames_and_bounds_reassembly_memory(
    signing_config_flag, start_ground, auto_close
):
    ground = start_ground(signing_config_flag)
    radio_socket = auto_close(socket.socket(type=socket.SOCK_DGRAM))
    radio_socket.connect(ground.radio_address)
    radio_socket.settimeout(30)
    parser = mavlink.MAVLink(None)
    timestamps = itertools.count(get_signing_timestamp())
    received_tunnel_messages = []
    random_generator = random.Random(1)

    def send_messages(system_id, messages, key=SIGNING_KEY):
        frames = [
            pack_message(message, system_id, DAEMON_COMPONENT_ID, key=key, timestamp=next(timestamps))
            for message in messages
        ]
        radio_socket.send(b"".join(frames))

    def send_until_acknowledged(system_id, parcel):
        while compute_message_id(parcel) not in get_acknowledged_ids(received_tunnel_messages):
            send_messages(system_id, reversed(split_into_fragments(parcel)))
            replies = parser.parse_buffer(radio_socket.recv(4096))
            received_tunnel_messages.extend(reply for reply in replies if reply.get_type() == "TUNNEL")

    def make_orphan_fragment():
        """Returns the first fragment of a message whose other fragments are never sent."""
        message_id = random_generator.randbytes(6)
        fragment_count = random_generator.choice([31, 255])
        return make_fragment(message_id, 0, fragment_count, bytes(MAX_FRAGMENT_BYTES))

    send_messages(1, split_into_fragments(make_report(9)), key=None)
    send_until_acknowledged(1, make_report(1, drone=1))
    initial_resident_mb = ground.get_resident_mb()
    for _ in range(1000):
        send_messages(1, [make_orphan_fragment() for _ in range(100)])
    send_until_acknowledged(2, make_report(2, drone=2))
    send_until_acknowledged(2, make_evidence_image(2, "THUMBNAIL"))
    findings = ground.get_state()["findings"]
    assert [(finding["drone"], bool(finding["thumbnail"])) for finding in findings] == [(1, False), (2, True)]
    # Buffering every orphan fragment would take 40 MB.
    assert ground.get_resident_mb() < initial_resident_mb + 10
