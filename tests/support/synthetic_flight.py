"""Generates the video and telemetry log of a flight past one string, independently of `pylonwatch simulate`."""

from datetime import datetime
from pathlib import Path

from support.binary import write_config
from support.geometry import offset_position, project_point
from support.scenes import draw_scene, save_video
from support.telemetry import HOME, make_heartbeat, mavlink, pack_message

# A horizontal field of view of 70 degrees.
FOCAL_LENGTH_PX = 457
IMAGE_SIZE = (640, 360)
FRAME_RATE = 10
# The video starts this long after the log.
VIDEO_START_S = 1
HOME_ALTITUDE_MSL_MM = 500_000
HOME_ELLIPSOID_HEIGHT_MM = 548_000


def _encode_tlog_records(tick, pose, pitch_bias_rad, start_time):
    north, east, down, roll, pitch, yaw = pose
    boot_ms = 60_000 + tick * 100
    height_mm = round(-down * 1000)
    latitude, longitude = offset_position(north, east)
    position = (round(latitude * 1e7), round(longitude * 1e7), HOME_ALTITUDE_MSL_MM + height_mm)
    messages = [
        make_heartbeat(),
        mavlink.MAVLink_gps_raw_int_message(
            0, mavlink.GPS_FIX_TYPE_RTK_FIXED, *position, 90, 90, 0, 0, 20, HOME_ELLIPSOID_HEIGHT_MM + height_mm
        ),
        mavlink.MAVLink_global_position_int_message(boot_ms, *position, height_mm, 0, 0, 0, 9000),
        mavlink.MAVLink_attitude_message(boot_ms, roll, pitch - pitch_bias_rad, yaw, 0, 0, 0),
    ]
    if start_time:
        unix_time_us = round(datetime.fromisoformat(start_time).timestamp() * 1e6) + tick * 100_000
        messages.append(mavlink.MAVLink_system_time_message(unix_time_us, boot_ms))
    timestamp = (10**15 + tick * 100_000).to_bytes(8, "big")
    return b"".join(timestamp + pack_message(message) for message in messages)


def save_tlog(name, get_pose, duration_s, pitch_bias_rad=0, start_time=None):
    """Writes `name`.tlog, and returns the `replay` flags for it. The parameters are those of `save_flight`."""
    ticks = range(-FRAME_RATE * VIDEO_START_S, FRAME_RATE * (duration_s + 1))
    records = [_encode_tlog_records(tick, get_pose(tick / FRAME_RATE), pitch_bias_rad, start_time) for tick in ticks]
    Path(f"{name}.tlog").write_bytes(b"".join(records))
    return f"--telemetry={name}.tlog", f"--video-start={VIDEO_START_S}"


def save_flight(
    name,
    get_pose,
    duration_s,
    defect_ned,
    draw_frame=draw_scene,
    video_delay_s=0,
    pitch_bias_rad=0,
    start_time=None,
    **intrinsics,
):
    """Writes `name`.mp4 and `name`.tlog, and returns the `replay` arguments for them.

    `get_pose(time_s)` returns north, east and down in meters from home, and roll, pitch and yaw in radians.
    The video lags the log by `video_delay_s`, and the logged pitch is too low by `pitch_bias_rad`.
    `start_time` is the ISO 8601 time of the first frame; without it, the autopilot does not know the time.
    `intrinsics` are passed to `project_point`.
    """
    images = []
    for tick in range(FRAME_RATE * duration_s):
        pose = get_pose(tick / FRAME_RATE - video_delay_s)
        x, y = project_point(defect_ned, pose[:3], *pose[3:], FOCAL_LENGTH_PX, IMAGE_SIZE, **intrinsics).round()
        string_box = (x - 20, y - 60, x + 20, y + 60)
        defect_box = (x - 12, y - 12, x + 12, y + 12)
        images.append(draw_frame(strings=[string_box], defects=[defect_box]))
    video = save_video(f"{name}.mp4", images, FRAME_RATE)
    return video, *save_tlog(name, get_pose, duration_s, pitch_bias_rad, start_time)


def write_tower_config():
    """Configures the flight's camera and two towers, T1 near home and T2 far away. Returns the --config flag."""
    Path("towers.csv").write_text(f"tower,lat,lon,strings\nT1,{HOME[0] + 5e-5},{HOME[1] + 2e-4},1\nT2,48,9,\n")
    return write_config("camera.horizontal_fov_deg = 70\nline.towers = 'towers.csv'")
