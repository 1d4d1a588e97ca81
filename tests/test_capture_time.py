"""Capture times from EXIF, subtitles and the autopilot, and the order of inspections that follows from them."""

import math
from datetime import datetime

import pytest

from support.binary import export_properties, get_coverage, run_cli, write_config
from support.photos import save_photo, write_tower_list
from support.review_client import serve_data_dir
from support.scenes import CENTERED_DEFECT_BOX, draw_scene, draw_strings_with_discs, save_video
from support.synthetic_flight import save_flight

FLIGHT_START_TIME = "2027-01-15T08:30:00Z"


def replay_flight(replay, draw_frame, *flags):
    """Replays a pass of 3 s, at FLIGHT_START_TIME, of a string at HOME."""

    def get_pose(time_s):
        return 2 * time_s - 3, -5.5, -5, 0, 0, math.pi / 2

    flight = save_flight("pass", get_pose, 3, (0, 0, -5), draw_frame, start_time=FLIGHT_START_TIME)
    replay(*flight, write_config("camera.horizontal_fov_deg = 70"), *flags)


@pytest.mark.parametrize(
    ("captured_at", "expected_utc"),
    [("2023-04-12T01:28:45+05:45", "2023-04-11T19:43:45Z"), ("2023-04-12T01:28:45", None)],
    ids=["with offset", "without offset"],
)
def test_exif_time_is_in_every_output_and_its_offset_is_not_assumed(captured_at, expected_utc, replay, monkeypatch):
    monkeypatch.setenv("TZ", "EST5")
    replay(save_photo("photo.jpg", has_defect=True, captured_at=captured_at), write_tower_list(("T1", 0, 1)))
    [finding] = export_properties()
    assert (finding["captured_at"], finding["inspection"]) == (captured_at, "2023-04-12")
    assert finding["utc"] == expected_utc
    assert [tower["captured_at"] for tower in get_coverage()] == [captured_at]
    for format_name in ("geojson", "csv", "kml"):
        for rows in ("findings", "towers"):
            assert captured_at in run_cli("export", f"--format={format_name}", f"--of={rows}").stdout
    assert "01:28" in run_cli("export", "--format=html").stdout
    with serve_data_dir() as ground:
        state = ground.get_state()
    assert [row["captured_at"] for row in state["findings"] + state["towers"]] == [captured_at] * 2


def test_photo_without_a_time_gets_none(replay):
    replay(save_photo("photo.jpg", has_defect=True, captured_at=None))
    [finding] = export_properties()
    assert (finding["captured_at"], finding["utc"], finding["inspection"]) == (None, None, "undated")


@pytest.mark.parametrize(
    ("file_name", "video_start_s", "expected_time"),
    [
        ("matrice_300.srt", 2, "2022-06-21T16:06:19"),
        ("mavic_air2.srt", 0, "2022-05-01T15:01:58"),
        ("mavic_pro.SRT", 1, "2017-08-05T14:11:51"),
    ],
)
def test_subtitles_give_a_capture_time_without_offset(file_name, video_start_s, expected_time, shared_dir, replay):
    video = save_video("clip.mp4", [draw_scene(strings=[], defects=[CENTERED_DEFECT_BOX])] * 10)
    replay(video, "--telemetry", shared_dir / "data/telemetry" / file_name, "--video-start", video_start_s)
    [finding] = export_properties()
    delay = datetime.fromisoformat(finding["captured_at"]) - datetime.fromisoformat(expected_time)
    assert 0 <= delay.total_seconds() <= 1
    assert (finding["utc"], finding["inspection"]) == (None, expected_time[:10])


def test_autopilot_time_is_the_capture_time_of_a_video(replay):
    replay_flight(replay, draw_strings_with_discs)
    [finding] = export_properties()
    delay = datetime.fromisoformat(finding["captured_at"]) - datetime.fromisoformat(FLIGHT_START_TIME)
    assert delay.total_seconds() == pytest.approx(finding["frame"] / 10, abs=0.05)
    assert finding["inspection"] == "2027-01-15"


@pytest.mark.parametrize("order", [("november", "january"), ("january", "november")])
@pytest.mark.parametrize(("november_string_count", "expected_verdict"), [(0, "not_seen_well"), (1, "nothing_found")])
def test_latest_capture_decides_the_status_in_any_replay_order(order, november_string_count, expected_verdict, replay):
    towers_flag = write_tower_list(("T1", 0, 1))
    save_photo("january.jpg", string_count=1 - november_string_count, captured_at="2027-01-10T10:00:00+01:00")
    save_photo("november.jpg", string_count=november_string_count, captured_at="2027-11-10T10:00:00+01:00")
    for name in order:
        replay(f"{name}.jpg", towers_flag)
    assert [(tower["verdict"], tower["inspection"]) for tower in get_coverage()] == [(expected_verdict, "2027-11-10")]


@pytest.mark.parametrize("captured_at", ["2023-04-12T16:28:45", None], ids=["older", "undated"])
def test_good_photo_does_not_outrank_a_later_poor_flight(captured_at, replay):
    towers_flag = write_tower_list(("T1", 0, 1))
    replay_flight(replay, lambda strings, defects: draw_scene(strings=[], defects=[]), towers_flag)
    replay(save_photo("photo.jpg", captured_at=captured_at), towers_flag)
    assert [(tower["verdict"], tower["inspection"]) for tower in get_coverage()] == [("not_seen_well", "2027-01-15")]
