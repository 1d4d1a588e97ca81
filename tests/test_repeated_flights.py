"""Merging of findings and tower results across flights."""

import math
from pathlib import Path

import pytest
from PIL import ImageEnhance, ImageFilter

from support.binary import export_findings, get_verdicts, run_cli
from support.scenes import draw_strings_with_discs
from support.synthetic_flight import save_flight, write_tower_config

# Meters north, east and down from home.
STRING_NED = (6.0, 14.0, -5.0)
# Close enough to the flight path for the discs to be resolved in a 640x360 image.
NEAR_STRING_NED = (6.0, 5.5, -5.0)


def get_pass_and_depart_pose(time_s):
    """Flies north at 2 m/s for 6 s, then accelerates away from the tower."""
    north_m = 2 * time_s + 6 * max(0, time_s - 6) ** 2
    return north_m, 0, -5, 0, 0, math.pi / 2


def draw_healthy_string(strings, defects, seed=0):
    """`defects` is ignored."""
    return draw_strings_with_discs(strings, seed=seed)


def test_second_flight_revises_first_finding_without_alert(stub_model):
    config_flag = write_tower_config()

    def replay_pass(east_m):
        flight = save_flight(f"east{east_m}", lambda time_s: (2 * time_s, east_m, -5, 0, 0, math.pi / 2), 6, STRING_NED)
        return run_cli("replay", config_flag, *flight, "--model", stub_model).stdout

    assert replay_pass(east_m=0).count("Defect") == 1
    [first] = export_findings()
    stdout = replay_pass(east_m=3)
    assert "Defect" not in stdout
    assert "1 repeats merged" in stdout
    [merged] = export_findings()
    assert merged["id"] == first["id"]
    assert merged["properties"]["error_m"] < first["properties"]["error_m"]
    assert Path("pylonwatch-data", merged["properties"]["crop"]).is_file()
    assert get_verdicts(config_flag) == {"T1": "defect", "T2": "not_visited"}


@pytest.mark.parametrize(
    ("degrade_image", "expected_reason"),
    [
        (lambda image: image.filter(ImageFilter.GaussianBlur(6)), "blurred"),
        (lambda image: ImageEnhance.Brightness(image).enhance(0.1), "strings unseen"),
    ],
)
def test_sharp_pass_changes_tower_status_from_incomplete_to_no_defect(degrade_image, expected_reason, stub_model):
    replay_arguments = ("replay", write_tower_config(), "--model", stub_model)

    def save_degraded_flight(seed):
        def draw_frame(strings, defects):
            return degrade_image(draw_healthy_string(strings, defects, seed))

        return save_flight(f"degraded{seed}", get_pass_and_depart_pose, 9, NEAR_STRING_NED, draw_frame)

    degraded_flight = save_degraded_flight(seed=0)
    assert f"Look again: T1, {expected_reason}, 0 of 1" in run_cli(*replay_arguments, *degraded_flight).stdout
    assert run_cli("coverage").stdout == f"T1  not seen well enough  0 of 1 strings, {expected_reason}\n"
    sharp_flight = save_flight("sharp", get_pass_and_depart_pose, 9, NEAR_STRING_NED, draw_healthy_string)
    assert "Look again" not in run_cli(*replay_arguments, *sharp_flight).stdout
    run_cli(*replay_arguments, *save_degraded_flight(seed=1))
    assert get_verdicts() == {"T1": "nothing_found"}
