"""A drone and a ground station of different protocol versions. Python peers emulate docs/reference/links.md."""

import time
from concurrent.futures import ThreadPoolExecutor

import grpc

from support.polling import wait_until
from support.protocol import (
    ACK_ENTRY,
    ACK_MAGIC,
    DAEMON_COMPONENT_ID,
    PROTOCOL_VERSION,
    STORED_MASK,
    VERSION_ENTRY_ID,
    Parcel,
    compute_message_id,
    ground_pb2,
    ground_pb2_grpc,
    make_report,
    make_status,
    make_tower_result,
    make_tunnel_message,
    reassemble_parcels,
)
from support.telemetry import SYSTEM_ID, pack_message

MAX_SHORTFALL_OF_VERSION_0 = 7
FINDING_COUNT = 2
UPGRADE_WARNING = "older than this drone.*must be upgraded"


def is_accepted(parcel, station_version):
    if station_version == 0:
        is_known_kind = parcel.WhichOneof("content") not in (None, "observation")
        return is_known_kind and parcel.verdict.shortfall <= MAX_SHORTFALL_OF_VERSION_0
    return parcel.WhichOneof("content") is not None


def count_records(parcels, kind):
    """Counts the distinct records of `kind`, which is a field of `Parcel`."""
    return len({parcel.SerializeToString() for parcel in parcels if parcel.HasField(kind)})


class FakeGrpcStation(ground_pb2_grpc.GroundServicer):
    """Starts with protocol version 0. `parcels` includes the rejected ones."""

    def __init__(self):
        self.version = 0
        self.parcels = []
        self._server = grpc.server(ThreadPoolExecutor(2))
        ground_pb2_grpc.add_GroundServicer_to_server(self, self._server)
        self.url = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()

    def Deliver(self, parcels, _context):
        for parcel in parcels:
            self.parcels.append(parcel)
            refusal = "" if is_accepted(parcel, self.version) else "it holds nothing that this version knows"
            yield ground_pb2.Receipt(refusal=refusal, protocol_version=self.version)

    def close(self):
        self._server.stop(0).wait()


def acknowledge_by_radio(autopilot, station_version, first_frame_index=0):
    """Acknowledges the latest accepted parcels, and returns all that were received since `first_frame_index`."""
    parcels = reassemble_parcels(autopilot.get_messages("TUNNEL")[first_frame_index:])
    stored_parcels = [parcel for parcel in parcels if is_accepted(parcel, station_version)]
    entries = [ACK_ENTRY.pack(compute_message_id(parcel), STORED_MASK) for parcel in stored_parcels[-11:]]
    if station_version > 0:
        entries.append(ACK_ENTRY.pack(VERSION_ENTRY_ID, station_version))
    message = make_tunnel_message(ACK_MAGIC + b"".join(entries), (SYSTEM_ID, DAEMON_COMPONENT_ID))
    autopilot.send_frame(pack_message(message, system_id=250, component_id=25))
    time.sleep(0.2)
    return parcels


def get_faults(ground):
    [drone] = ground.get_state()["drones"]
    return drone["health"]["faults"]


def test_older_grpc_station_gets_findings_and_observations_follow_its_upgrade(
    record_findings, start_daemon, start_autopilot, auto_close
):
    record_findings(FINDING_COUNT)
    station = auto_close(FakeGrpcStation())
    autopilot = start_autopilot()
    daemon = start_daemon(autopilot, f"--ground={station.url}")
    wait_until(lambda: count_records(station.parcels, "photo") == 3 * FINDING_COUNT)
    daemon.stop()
    assert count_records(station.parcels, "report") == FINDING_COUNT
    assert count_records(station.parcels, "observation") == 0
    assert len(daemon.search_log(UPGRADE_WARNING)) == 1
    assert not daemon.search_log("rejected a message")

    station.version = PROTOCOL_VERSION
    daemon = start_daemon(autopilot, f"--ground={station.url}")
    wait_until(lambda: count_records(station.parcels, "observation") >= FINDING_COUNT)
    assert not daemon.search_log(UPGRADE_WARNING)


def test_older_radio_station_gets_findings_and_observations_follow_its_upgrade(
    record_findings, start_daemon, start_autopilot
):
    record_findings(FINDING_COUNT)
    autopilot = start_autopilot()
    daemon = start_daemon(autopilot)
    wait_until(lambda: count_records(acknowledge_by_radio(autopilot, 0), "photo") == FINDING_COUNT, 60)
    assert count_records(acknowledge_by_radio(autopilot, 0), "report") == FINDING_COUNT

    # Observations may have been sent before the first acknowledgement. Three statuses span over 8 s, which exceeds the
    # longest retry delay.
    transmission_count = len(autopilot.get_parcels("observation"))
    status_count = len(autopilot.get_parcels("status"))
    wait_until(lambda: acknowledge_by_radio(autopilot, 0) and len(autopilot.get_parcels("status")) >= status_count + 3)
    assert len(autopilot.get_parcels("observation")) == transmission_count
    assert autopilot.get_parcels("status")[-1].status.backlog >= FINDING_COUNT
    assert len(daemon.search_log(UPGRADE_WARNING)) == 1

    upgrade_frame_index = len(autopilot.get_messages("TUNNEL"))

    def is_backlog_empty():
        acknowledge_by_radio(autopilot, PROTOCOL_VERSION, upgrade_frame_index)
        return autopilot.get_parcels("status")[-1].status.backlog == 0

    wait_until(is_backlog_empty, 60)
    assert len(autopilot.get_parcels("observation")) >= transmission_count + FINDING_COUNT


def test_station_stores_the_messages_of_an_older_drone_and_says_that_it_is_older(ground):
    status = make_status(drone=7, protocol_version=0)
    assert ground.deliver_parcels(make_report(1), make_tower_result(5), status, status) == [""] * 4
    [fault] = get_faults(ground)
    assert "older than this station's" in fault
    ground.deliver_parcels(make_status(drone=7, protocol_version=PROTOCOL_VERSION, is_test=True))
    assert get_faults(ground) == []
    ground.wait_for_log("test alert")
    assert len(ground.search_log("drone 7: .*older")) == 1


def test_station_shows_the_status_of_a_newer_drone_with_an_unknown_fault(ground):
    status = make_status(drone=7, faults=["FAULT_FROZEN", 99], protocol_version=PROTOCOL_VERSION + 1)
    # Field 99, of length 0.
    unknown_kind = Parcel.FromString(b"\x9a\x06\x00")
    status_refusal, unknown_kind_refusal = ground.deliver_parcels(status, unknown_kind)
    assert status_refusal == ""
    assert "this version does not support" in unknown_kind_refusal
    known_fault, unknown_fault, mismatch = get_faults(ground)
    assert known_fault == "inspection blind: the picture is frozen"
    assert "unknown fault 99" in unknown_fault
    assert "newer than this station's" in mismatch
    ground.wait_for_log("drone 7: .*newer")
