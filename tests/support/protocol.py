"""An independent implementation of the drone-to-ground protocol, based only on the documentation and proto/."""

import importlib
import io
import struct
import sys
import tempfile
import uuid

from blake3 import blake3
from grpc_tools import protoc
from PIL import Image

from support.binary import ROOT
from support.telemetry import mavlink

with tempfile.TemporaryDirectory() as generated_dir:
    output_flags = (f"--python_out={generated_dir}", f"--grpc_python_out={generated_dir}")
    assert protoc.main(["protoc", f"-I{ROOT}/proto", *output_flags, "report.proto", "ground.proto"]) == 0
    sys.path.append(generated_dir)
    ground_pb2 = importlib.import_module("ground_pb2")
    ground_pb2_grpc = importlib.import_module("ground_pb2_grpc")
    sys.path.remove(generated_dir)

Parcel = ground_pb2.Parcel

FRAGMENT_MAGIC = b"PWf"
ACK_MAGIC = b"PWa"
# Magic, message id, fragment index, fragment count.
FRAGMENT_HEADER = struct.Struct("<3s6sBB")
MAX_FRAGMENT_BYTES = 117
# Message id, bit mask of the received fragments.
ACK_ENTRY = struct.Struct("<6sI")
# The bit mask which means that the complete message is stored.
STORED_MASK = 0xFFFFFFFF
DAEMON_COMPONENT_ID = 191
PROTOCOL_VERSION = 1
# The id of the acknowledgement entry whose mask is the station's protocol version.
VERSION_ENTRY_ID = b"PWvers"


def make_tunnel_message(payload, target=(0, 0)):
    """`target` is (system id, component id); the default is a broadcast."""
    return mavlink.MAVLink_tunnel_message(*target, 0, len(payload), list(payload.ljust(128, b"\0")))


def get_payload(tunnel_message):
    return bytes(tunnel_message.payload[: tunnel_message.payload_length])


def compute_message_id(parcel):
    return blake3(parcel.SerializeToString()).digest(6)


def make_fragment(message_id, index, count, data):
    return make_tunnel_message(FRAGMENT_HEADER.pack(FRAGMENT_MAGIC, message_id, index, count) + data)


def split_into_fragments(parcel):
    data = parcel.SerializeToString()
    chunks = [data[start : start + MAX_FRAGMENT_BYTES] for start in range(0, len(data), MAX_FRAGMENT_BYTES)]
    message_id = compute_message_id(parcel)
    return [make_fragment(message_id, index, len(chunks), chunk) for index, chunk in enumerate(chunks)]


def make_ack(system_id, *parcels):
    """Acknowledges `parcels` as stored. Without any, it is the beacon that announces the ground station."""
    entries = b"".join(ACK_ENTRY.pack(compute_message_id(parcel), STORED_MASK) for parcel in parcels)
    entries += ACK_ENTRY.pack(VERSION_ENTRY_ID, PROTOCOL_VERSION)
    return make_tunnel_message(ACK_MAGIC + entries, (system_id, DAEMON_COMPONENT_ID))


def get_acknowledged_ids(tunnel_messages):
    """Returns the message ids that `tunnel_messages` acknowledge as stored."""
    message_ids = set()
    for tunnel_message in tunnel_messages:
        entries = get_payload(tunnel_message)[len(ACK_MAGIC) :]
        for message_id, mask in ACK_ENTRY.iter_unpack(entries):
            if mask == STORED_MASK:
                message_ids.add(message_id)
    return message_ids


def reassemble_parcels(tunnel_messages):
    """Returns a parcel for each complete transmission, including retransmissions."""
    chunks_by_id = {}
    parcels = []
    for tunnel_message in tunnel_messages:
        payload = get_payload(tunnel_message)
        magic, message_id, index, count = FRAGMENT_HEADER.unpack_from(payload)
        assert tunnel_message.payload_type == 0
        assert magic == FRAGMENT_MAGIC
        chunks = chunks_by_id.setdefault(message_id, {})
        chunks[index] = payload[FRAGMENT_HEADER.size :]
        if len(chunks) == count:
            del chunks_by_id[message_id]
            data = b"".join(chunk for _, chunk in sorted(chunks.items()))
            assert blake3(data).digest(6) == message_id
            parcels.append(Parcel.FromString(data))
    return parcels


def make_finding_id(finding_number):
    return uuid.UUID(int=finding_number, version=4)


def make_report(finding_number, **overrides):
    """Returns a finding. Consecutive numbers lie along a line that runs north, with ten per tower."""
    defaults = {
        "id": make_finding_id(finding_number).bytes,
        "revision": 1,
        "number": finding_number,
        "defect_class": "missing",
        "score": 0.875,
        "utc_unix_ms": 1_800_000_000_000 + finding_number * 1000,
        "position": {
            "latitude_e7": 473_977_123 + finding_number * 2500,
            "longitude_e7": -85_456_789,
            "altitude_msl_m": 520.5,
            "method": "METHOD_TRIANGULATED",
            "error_m": 2.5,
        },
        "tower": f"T{finding_number // 10}",
        "drone": 7,
    }
    return Parcel(report=defaults | overrides)


def make_tower_result(tower_index, **overrides):
    """Returns the result "no defect found" for a tower on the line of `make_report`."""
    defaults = {
        "id": tower_index,
        "revision": 1,
        "tower": f"T{tower_index}",
        "verdict": "VERDICT_NOTHING_FOUND",
        "latitude_e7": 473_977_123 + tower_index * 25_000,
        "longitude_e7": -85_456_000,
        "strings_seen": 6,
        "strings_expected": 6,
    }
    return Parcel(verdict=defaults | overrides)


def make_evidence_image(finding_number, kind="CROP", image=None, **overrides):
    """Returns a JPEG of `image` for a finding. `kind` is THUMBNAIL, CROP or CONTEXT; only a crop has labels."""
    if image is None:
        image = Image.new("RGB", (96, 96), "teal")
    jpeg = io.BytesIO()
    image.save(jpeg, "JPEG")
    defect_box = {"left": 0.25, "top": 0.25, "right": 0.75, "bottom": 0.5}
    string_box = defect_box | {"top": 0, "bottom": 1}
    defaults = {
        "finding": make_finding_id(finding_number).bytes,
        "view": f"VIEW_{kind}",
        "revision": 1,
        "jpeg": jpeg.getvalue(),
        "labels": {"defect": defect_box, "strings": [string_box]} if kind == "CROP" else None,
        "utc_unix_ms": 1_800_000_000_000,
    }
    return Parcel(photo=defaults | overrides)


def make_status(**fields):
    return Parcel(status={"protocol_version": PROTOCOL_VERSION} | fields)
