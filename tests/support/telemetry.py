"""Generates and reads MAVLink telemetry with pymavlink."""

import itertools
import math

from pymavlink import mavutil
from pymavlink.dialects.v20 import ardupilotmega as mavlink

SYSTEM_ID = 42
# Latitude and longitude in degrees.
HOME = (47.3977, 8.5456)
BOOT_UNIX_TIME_S = 1_800_000_000
TICK_RATE_HZ = 20


def pack_message(message, system_id=SYSTEM_ID, component_id=1, version=2, key=None, timestamp=0):
    """Serializes `message` as a frame of MAVLink `version`, signed with `key` and `timestamp` if a key is given."""
    sender = mavlink.MAVLink(None, system_id, component_id)
    sender.signing.secret_key = key
    sender.signing.sign_outgoing = bool(key)
    sender.signing.timestamp = timestamp
    return message.pack(sender, force_mavlink1=version == 1)


def make_heartbeat(vehicle_type=mavlink.MAV_TYPE_QUADROTOR, autopilot_type=mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA):
    return mavlink.MAVLink_heartbeat_message(vehicle_type, autopilot_type, 0, 0, mavlink.MAV_STATE_ACTIVE, 3)


def make_gps_message(position, fix_type=mavlink.GPS_FIX_TYPE_3D_FIX):
    """`position` is (latitude in 1e-7 degrees, longitude in 1e-7 degrees, altitude in mm)."""
    return mavlink.MAVLink_gps_raw_int_message(
        0, fix_type, *position, eph=90, epv=90, vel=0, cog=0, satellites_visible=14
    )


def make_position_message(boot_ms, position):
    """`position` is as in `make_gps_message`. The vehicle is 20 m above home, faces east and moves north."""
    return mavlink.MAVLink_global_position_int_message(
        boot_ms, *position, relative_alt=20_000, vx=111, vy=0, vz=0, hdg=9000
    )


def generate_cruise_telemetry(
    version=2, autopilot_type=mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, get_attitude_hz=lambda: 20, frame_prefix=b""
):
    """Yields (time in seconds, frames) for a vehicle that faces east and moves north at 1e-5 degrees per second.

    `frame_prefix` is inserted before every frame.
    """
    for tick in itertools.count():
        time_s = tick / TICK_RATE_HZ
        boot_ms = 60_000 + tick * 50
        position = (round((HOME[0] + time_s * 1e-5) * 1e7), round(HOME[1] * 1e7), 520_000)
        messages = []
        if tick % 10 == 0:
            messages += [
                make_heartbeat(autopilot_type=autopilot_type),
                make_gps_message(position),
                mavlink.MAVLink_system_time_message(BOOT_UNIX_TIME_S * 10**6 + boot_ms * 1000, boot_ms),
            ]
        if tick % 2 == 0:
            messages.append(make_position_message(boot_ms, position))
        if tick % (TICK_RATE_HZ // get_attitude_hz()) == 0:
            messages.append(mavlink.MAVLink_attitude_message(boot_ms, 0, 0, math.pi / 2, 0, 0, 0))
        yield time_s, b"".join(frame_prefix + pack_message(message, version=version) for message in messages)


def read_tlog(path):
    """Returns (seconds since the start of the log, message) for each message from system 1, the autopilot."""
    connection = mavutil.mavlink_connection(str(path), dialect="ardupilotmega")
    messages = [message for message in iter(connection.recv_msg, None) if message.get_type() != "BAD_DATA"]
    connection.close()
    start_s = messages[0]._timestamp
    return [(message._timestamp - start_s, message) for message in messages if message.get_srcSystem() == 1]
