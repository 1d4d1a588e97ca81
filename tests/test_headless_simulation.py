"""Statistics of simulated flights without rendering. The bounds allow for sampling error."""

import functools
import statistics

import numpy as np
import pytest

from support.binary import parse_json_lines, run_cli
from support.geometry import project_point


@functools.cache
def simulate_flights(flags, flight_count=120):
    """Returns the ground truth and the findings of each flight."""
    result = run_cli("simulate", "--json", "--seed=10000", f"--flights={flight_count}", *flags.split())
    return parse_json_lines(result.stdout)


def match_visible_defects(flights):
    """Returns (defect, the findings that match it) for each defect that was visible."""
    matches = []
    for flight in flights:
        for defect_index, defect in enumerate(flight["defects"]):
            if defect["times_visible"]:
                findings = [finding for finding in flight["findings"] if defect_index in finding["defects"]]
                matches.append((defect, findings))
    return matches


def compute_true_fraction(conditions):
    return statistics.mean(map(float, conditions))


def has_unmarked_duplicate(findings):
    return len(findings) > 1 and not all(finding["possible_duplicates"] for finding in findings)


def has_false_merge(findings):
    return any(len(finding["defects"]) > 1 for finding in findings)


@pytest.mark.parametrize(
    ("flags", "method", "axis_count", "max_median_error_m"),
    [
        ("--flight=pass --gnss=rtk", "triangulated", 3, 0.6),
        ("--flight=pass --second-visit", "triangulated", 2, 2.5),
        ("--flight=orbit --second-visit", "triangulated", 2, 2.5),
        ("--flight=hover --rangefinder", "rangefinder", 2, 2.5),
        ("--flight=hover --parallel-line", "tower_list", 2, 5),
        ("--flight=hover --without=tower-list", "string_length", 2, 7),
        ("--flight=pass --without=lens", "camera", 2, 30),
    ],
)
def test_each_localization_method_has_calibrated_error_radius(flags, method, axis_count, max_median_error_m):
    """The median error is measured over the first `axis_count` axes of north, east and down."""
    errors_ned = []
    radii_m = []
    for defect, findings in match_visible_defects(simulate_flights(flags)):
        for finding in findings:
            if finding["method"] == method:
                errors_ned.append(np.subtract(finding["ned"], defect["ned"]))
                radii_m.append(finding["error_m"])
    assert len(errors_ned) > 80
    assert statistics.median(np.linalg.norm(error[:axis_count]) for error in errors_ned) <= max_median_error_m
    distances_m = np.linalg.norm(errors_ned, axis=1)
    assert compute_true_fraction(distances_m <= np.array(radii_m)) >= 0.93
    assert compute_true_fraction(distances_m <= np.array(radii_m) / 2) <= 0.75


ORBIT_FLAGS = "--flight=orbit --second-visit"
ORBIT_MISSES_BOUND = pytest.mark.xfail(
    strict=True, raises=AssertionError, reason="in an orbit, a track can switch between two defects of one string"
)


@pytest.mark.parametrize(
    ("flags", "max_fraction"),
    [
        ("--flight=pass --second-visit", 0.06),
        pytest.param(ORBIT_FLAGS, 0.06, marks=ORBIT_MISSES_BOUND),
        (ORBIT_FLAGS, 0.12),
        ("--flight=hover --parallel-line", 0.05),
        ("--flight=hover --second-visit", 0.62),
    ],
)
def test_few_defects_are_reported_twice(flags, max_fraction):
    matches = match_visible_defects(simulate_flights(flags))
    assert compute_true_fraction(len(findings) > 1 for _, findings in matches) <= max_fraction


@pytest.mark.parametrize(
    ("flags", "max_fraction"),
    [
        ("--flight=pass --second-visit", 0.02),
        pytest.param(ORBIT_FLAGS, 0.04, marks=ORBIT_MISSES_BOUND),
        ("--flight=hover --parallel-line", 0.03),
        ("--flight=hover --second-visit", 0.03),
    ],
)
def test_few_defects_are_merged_with_another(flags, max_fraction):
    matches = match_visible_defects(simulate_flights(flags))
    assert compute_true_fraction(has_false_merge(findings) for _, findings in matches) <= max_fraction


@pytest.mark.parametrize(
    "flags",
    ["--flight=pass --second-visit", ORBIT_FLAGS, "--flight=hover --parallel-line", "--flight=hover --second-visit"],
)
def test_each_defect_is_reported_on_its_tower_and_duplicates_are_marked(flags):
    flights = simulate_flights(flags)
    matches = match_visible_defects(flights)
    assert compute_true_fraction(len(findings) > 0 for _, findings in matches) >= 0.98
    assert compute_true_fraction(has_unmarked_duplicate(findings) for _, findings in matches) <= 0.03

    tower_names = [(finding["tower"], defect["tower"]) for defect, findings in matches for finding in findings]
    assert all(actual in (None, expected) for actual, expected in tower_names)
    assert compute_true_fraction(actual == expected for actual, expected in tower_names) >= 0.96
    healthy_towers = [tower for flight in flights for tower in flight["towers"] if tower["is_healthy"]]
    assert compute_true_fraction(tower["verdict"] == "nothing_found" for tower in healthy_towers) >= 0.88


@pytest.mark.parametrize(
    ("degradation", "expected_reason"),
    [("hidden", "few_strings"), ("distant", "too_far"), ("blurred", "blurred"), ("dark", "dark")],
)
def test_tower_with_undetectable_defect_is_reported_incomplete(degradation, expected_reason):
    towers = [flight["towers"][0] for flight in simulate_flights(f"--hindrance={degradation}", flight_count=60)]
    assert sum(tower["verdict"] == "nothing_found" for tower in towers) <= 1
    assert compute_true_fraction(tower["shortfall"] == expected_reason for tower in towers) >= 0.8


def test_simulator_projection_matches_opencv():
    flights = [flight for flight in simulate_flights("--flight=orbit --second-visit") if flight["defects"]]
    assert len(flights) > 50
    for flight in flights:
        camera = flight["camera"]
        pose = [camera[key] for key in ("ned", "roll_rad", "elevation_rad", "bearing_rad")]
        for defect in flight["defects"]:
            expected = project_point(
                defect["ned"], *pose, camera["focal_px"], (3840, 2160), distortion=(-0.08, 0.02, 0, 0)
            )
            assert defect["pixel"] == pytest.approx(expected, abs=0.01)
