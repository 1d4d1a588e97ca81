"""Frozen, black and washed-out frames do not count towards a tower's coverage."""

import math

import pytest
from PIL import Image, ImageDraw

from support.binary import get_coverage, get_verdicts, write_config
from support.photos import write_tower_list
from support.scenes import add_sensor_noise, draw_strings_with_discs, save_video
from support.synthetic_flight import save_tlog

HEALTHY_STRING_IMAGE = draw_strings_with_discs([(300, 100, 340, 260)])


@pytest.fixture
def replay_hover(replay):
    """A function that replays `images` from a camera that faces the line from 5.5 m, and returns the standard output.

    The towers T1 and T2 have one string each, and are 0 m and 200 m north of HOME.
    """

    def replay_images(images, frame_rate=5, get_north_m=lambda time_s: 0):
        video = save_video("hover.mp4", images, frame_rate, has_sensor_noise=False)
        duration_s = math.ceil(len(images) / frame_rate)
        flags = save_tlog("hover", lambda time_s: (get_north_m(time_s), -5.5, -5, 0, 0, math.pi / 2), duration_s)
        towers_flag = write_tower_list(("T1", 0, 1), ("T2", 200, 1))
        return replay(video, *flags, towers_flag, write_config("camera.horizontal_fov_deg = 70")).stdout

    return replay_images


def make_live_frames(count):
    return [add_sensor_noise(HEALTHY_STRING_IMAGE, seed) for seed in range(count)]


def draw_clock(image, frame_index):
    """Returns a copy of `image` with the time overlay that a camera draws even when its sensor has stopped."""
    image = image.copy()
    draw = ImageDraw.Draw(image)
    draw.rectangle((8, 8, 170, 28), "black")
    draw.text((12, 10), f"2027-01-15 09:30:{frame_index / 5:04.1f}", "white", font_size=14)
    return image


def test_live_hover_passes_the_tower(replay_hover):
    assert "Look again" not in replay_hover(make_live_frames(41))
    assert get_verdicts()["T1"] == "nothing_found"


@pytest.mark.parametrize("has_clock", [False, True], ids=["identical frames", "drawn clock"])
def test_one_live_frame_and_8_s_of_frozen_frames_do_not_pass_the_tower(has_clock, replay_hover):
    images = make_live_frames(1) * 41
    if has_clock:
        images = [draw_clock(image, index) for index, image in enumerate(images)]
    assert "Look again: T1" in replay_hover(images)
    assert get_verdicts()["T1"] == "not_seen_well"


def test_frozen_image_of_one_tower_does_not_pass_the_next(replay_hover):
    """The image freezes after 5 s at T1. The aircraft then flies for 10 s, and hovers at T2 for 125 s."""
    live_frames = make_live_frames(10)
    images = live_frames + live_frames[-1:] * 270
    stdout = replay_hover(images, frame_rate=2, get_north_m=lambda time_s: min(max(20 * (time_s - 5), 0), 200))
    assert "Look again: T2" in stdout
    [tower] = [tower for tower in get_coverage() if tower["tower"] == "T2"]
    assert (tower["verdict"], tower["strings_seen"]) == ("not_seen_well", 0)


@pytest.mark.parametrize("level", [8, 247], ids=["black", "washed out"])
@pytest.mark.parametrize("live_frame_count", [0, 5])
def test_blank_frames_leave_the_tower_to_be_flown_again(level, live_frame_count, replay_hover):
    blank_image = Image.new("RGB", HEALTHY_STRING_IMAGE.size, (level,) * 3)
    images = make_live_frames(live_frame_count) + [add_sensor_noise(blank_image, seed) for seed in range(20)]
    assert "Look again: T1" in replay_hover(images)
    assert get_verdicts()["T1"] == "not_seen_well"
