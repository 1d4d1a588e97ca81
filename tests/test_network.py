"""The ground station's gRPC service, pairing, and HTTP access control."""

import re
import socket
import stat
import tomllib
from pathlib import Path

import grpc
import pytest
from PIL import ExifTags, Image

from support.binary import export_findings, run_cli, run_expecting_error, write_config
from support.clock import CLOCK_1970_ENV
from support.polling import wait_until
from support.ports import find_free_port
from support.protocol import Parcel, make_evidence_image, make_finding_id, make_report, make_status, make_tower_result
from support.records import clear_properties
from support.telemetry import SYSTEM_ID

ALL_INTERFACES = "0.0.0.0:0"


def run_pair(*flags):
    """Returns the drone's credential and the web UI's access key."""
    stdout = run_cli("pair", "--data-dir=ground", *flags).stdout
    credential = tomllib.loads(Path("drone-credential.toml").read_text())
    return credential, re.search(r"key=(\w+)", stdout)[1]


def convert_dms_to_degrees(dms):
    degrees, minutes, seconds = map(float, dms)
    return degrees + minutes / 60 + seconds / 3600


def test_grpc_service_stores_valid_parcels_and_rejects_invalid_ones(start_ground):
    ground = start_ground(write_config("line.strings_per_tower = 6"))
    valid_parcels = [
        make_evidence_image(1),
        make_report(1, revision=2, score=0.5),
        make_report(1),
        make_tower_result(5),
        make_status(drone=7, faults=["FAULT_FROZEN"], defects=1),
    ]
    assert ground.deliver_parcels(*valid_parcels, *valid_parcels) == [""] * 10
    invalid_parcels_by_error = {
        "16 bytes": make_report(2, id=b"short"),
        "NaN for score": make_report(2, score=float("nan")),
        "invalid position: latitude_deg=0, longitude_deg=0": make_report(2, position={"method": "METHOD_CAMERA"}),
        "over the limit": make_report(2, tower="T" * 10_000),
        "not a JPEG": make_evidence_image(1, revision=2, jpeg=b"<script>"),
        "content is missing": Parcel(),
    }
    errors = ground.deliver_parcels(*invalid_parcels_by_error.values())
    for expected_error, error in zip(invalid_parcels_by_error, errors, strict=True):
        assert expected_error in error
    with pytest.raises(grpc.RpcError, match="too large"):
        ground.deliver_parcels(make_evidence_image(1, jpeg=b"\xff\xd8\xff" + bytes(33 << 20)))

    state = ground.get_state()
    [finding] = state["findings"]
    assert finding["revision"] == 2
    assert finding["score"] == 0.5
    assert finding["crop_box"] == [0.25, 0.25, 0.75, 0.5]
    assert [(tower["tower"], tower["verdict"]) for tower in state["towers"]] == [("T5", "nothing_found")]
    assert state["drones"][0]["health"]["faults"] == ["inspection blind: the picture is frozen"]


def test_15000_small_parcels_are_accepted_in_one_call(ground):
    parcels = [make_tower_result(index % 50) for index in range(15_000)]
    assert ground.deliver_parcels(*parcels) == [""] * 15_000


def test_duplicate_drone_id_is_distinguished_from_restart(ground):
    fault_counts = []
    for instance in (5, 5, 6, 6, 5):
        ground.deliver_parcels(make_status(drone=1, instance=instance))
        fault_counts.append(len(ground.get_state()["drones"][0]["health"]["faults"]))
    assert fault_counts == [0, 0, 0, 0, 1]


def test_backlog_and_evidence_are_delivered_when_ground_station_starts(
    delayed_defect_video, start_daemon, start_ground, start_autopilot
):
    autopilot = start_autopilot()
    ground_address = f"127.0.0.1:{find_free_port(socket.SOCK_STREAM)}"
    ground_flag = f"--ground=http://{ground_address}"
    daemon = start_daemon(autopilot, ground_flag, source=delayed_defect_video)
    assert daemon.wait() == 0
    daemon = start_daemon(autopilot, ground_flag)
    daemon.wait_for_log("cannot deliver")
    ground = start_ground(listen=ground_address)
    wait_until(lambda: any(finding["context"] for finding in ground.get_state()["findings"]))

    [onboard] = export_findings()
    [received] = export_findings("ground")
    assert received == clear_properties(onboard, "source", "frame", "box")
    expected_exif_time = onboard["properties"]["utc"][:19].replace("-", ":").replace("T", " ")
    for kind in ("thumbnail", "crop", "context"):
        path = onboard["properties"][kind]
        assert Path("ground", path).read_bytes() == Path("pylonwatch-data", path).read_bytes()
        exif = Image.open(Path("ground", path)).getexif()
        gps = exif.get_ifd(ExifTags.IFD.GPSInfo)
        longitude = convert_dms_to_degrees(gps[ExifTags.GPS.GPSLongitude])
        latitude = convert_dms_to_degrees(gps[ExifTags.GPS.GPSLatitude])
        assert [longitude, latitude] == pytest.approx(onboard["geometry"]["coordinates"], abs=1e-8)
        assert gps[ExifTags.GPS.GPSLatitudeRef] == "N"
        assert gps[ExifTags.GPS.GPSLongitudeRef] == "E"
        assert gps[ExifTags.GPS.GPSAltitude] == 520
        assert exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] == expected_exif_time

    def has_position_and_empty_backlog(drone):
        return drone["id"] == SYSTEM_ID and drone["position"] and drone["health"]["backlog"] == 0

    wait_until(lambda: any(map(has_position_and_empty_backlog, ground.get_state()["drones"])))


def test_non_loopback_listener_accepts_only_current_credentials(start_ground):
    assert "pylonwatch pair" in run_expecting_error("ground", f"--listen={ALL_INTERFACES}", "--data-dir=ground")
    old_credential, _ = run_pair()
    credential, web_ui_key = run_pair("--renew")
    assert run_pair() == (credential, web_ui_key)
    assert credential != old_credential
    for path in ("drone-credential.toml", "ground/pairing.toml"):
        assert stat.S_IMODE(Path(path).stat().st_mode) == 0o600
    ground = start_ground(listen=ALL_INTERFACES)
    for invalid_credential, expected_code in [
        ({}, grpc.StatusCode.UNAVAILABLE),
        (credential | {"certificate": old_credential["certificate"]}, grpc.StatusCode.UNAVAILABLE),
        (credential | {"token": None}, grpc.StatusCode.UNAUTHENTICATED),
        (credential | {"token": old_credential["token"]}, grpc.StatusCode.UNAUTHENTICATED),
        (credential | {"token": web_ui_key}, grpc.StatusCode.UNAUTHENTICATED),
    ]:
        with pytest.raises(grpc.RpcError) as error:
            ground.deliver_parcels(make_report(1), **invalid_credential)
        assert error.value.code() == expected_code
    assert export_findings("ground") == []
    assert ground.deliver_parcels(make_report(1), **credential) == [""]

    for path in ("/", "/api/state", "/export/findings.csv", "/main.js"):
        assert ground.get_http_status(path, Cookie="") == 401
        assert ground.get_http_status(path, Cookie=f"__Host-pylonwatch={credential['token']}") == 401
        assert ground.get_http_status(path, Cookie=f"other=1; __Host-pylonwatch={web_ui_key}") == 200
    assert ground.put_review(1, "rejected") == 401
    assert ground.get_http_status("/?key=wrong") == 401
    assert not ground.search_log(f"{web_ui_key}|{credential['token']}")


def test_tls_delivery_works_with_1970_clock_and_only_to_paired_station(
    record_findings, start_daemon, start_ground, start_autopilot
):
    record_findings(2)
    run_cli("pair", "--data-dir=elsewhere", "-o", "other-station.toml")
    run_pair()
    ground = start_ground(listen=ALL_INTERFACES)
    autopilot = start_autopilot()
    unpaired_daemon = start_daemon(autopilot, f"--ground={ground.url}", "--credential=other-station.toml")
    unpaired_daemon.wait_for_log("cannot deliver.*certificate")
    unpaired_daemon.close()
    assert export_findings("ground") == []
    daemon = start_daemon(autopilot, f"--ground={ground.url}", "--credential=drone-credential.toml", **CLOCK_1970_ENV)
    daemon.wait_for_log("delivering to")
    assert len(export_findings("ground")) == 2
    assert "faketime" in Path(f"/proc/{daemon.process.pid}/maps").read_text()


@pytest.mark.parametrize(
    ("flags", "expected_error"),
    [
        (["--ground=http://ground.invalid:8700"], "unencrypted"),
        (["--ground=https://127.0.0.1:8700"], "needs the --credential"),
        (["--ground=127.0.0.1:8700"], "use https://HOST:PORT"),
        (["--ground=https://127.0.0.1:8700", "--credential=/dev/null"], "not a file that `pylonwatch pair` wrote"),
    ],
)
def test_insecure_ground_url_is_rejected_at_startup(flags, expected_error):
    mavlink_flag = f"--mavlink=udpin:127.0.0.1:{find_free_port()}"
    assert expected_error in run_expecting_error("run", "--source=/dev/video-absent", mavlink_flag, *flags)


def test_cross_origin_requests_and_path_traversal_are_rejected(ground):
    ground.deliver_parcels(make_report(1), make_evidence_image(1))
    review_request = (f"/api/review/{make_finding_id(1)}", "PUT", {"review": "rejected"})
    crop_path = "/" + ground.get_state()["findings"][0]["crop"]
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "same-site"},
        {"Host": "other.example"},
    ):
        assert ground.get_http_status(*review_request, **headers) == 403
        assert ground.get_http_status("/api/state", **headers) == 403
        assert ground.get_http_status(crop_path, **headers) == 403
    assert ground.get_state()["findings"][0]["review"] is None
    assert ground.get_http_status(*review_request, Origin=ground.url, Sec_Fetch_Site="same-origin") == 204
    assert ground.get_http_status("/", Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 200
    Image.new("RGB", (8, 8)).save("ground/private.jpg")
    assert ground.get_http_status(crop_path) == 200
    assert ground.get_http_status("/evidence/..%2Fprivate.jpg") == 404
    assert ground.get_http_status("/../Cargo.toml") == 404
