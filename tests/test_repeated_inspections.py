"""Links between the findings of two simulated inspections, six months apart."""

import functools
import re

import pytest

from support.binary import parse_json_lines, run_cli


@functools.cache
def list_defects_visible_twice(*flags):
    result = run_cli("simulate", "--json", "--seed=10000", *flags)
    return [defect for flight in parse_json_lines(result.stdout) for defect in flight["defects"] if "linked" in defect]


def compute_fraction(defects, key):
    return sum(defect[key] for defect in defects) / len(defects)


@pytest.mark.parametrize("flags", ["--flight=pass", "--flight=pass --gnss=rtk", "--flight=orbit"])
def test_defects_visible_in_both_inspections_are_linked(flags):
    defects = list_defects_visible_twice("--second-inspection", "--flights=120", *flags.split())
    assert len(defects) >= 100
    assert compute_fraction(defects, "linked") >= 0.95


@pytest.mark.parametrize(
    "flags",
    [
        "--flight=pass",
        "--flight=pass --gnss=rtk",
        pytest.param(
            "--flight=orbit",
            marks=pytest.mark.xfail(
                strict=True, raises=AssertionError, reason="a track can switch between two defects of one string"
            ),
        ),
    ],
)
def test_few_defects_are_linked_to_another(flags):
    defects = list_defects_visible_twice("--second-inspection", "--flights=120", *flags.split())
    assert compute_fraction(defects, "wrongly_linked") <= 0.02


def test_summary_gives_the_fractions_of_the_json_output():
    flags = ["--second-inspection", "--flights=10"]
    defects = list_defects_visible_twice(*flags)
    summary = run_cli("simulate", "--seed=10000", *flags).stdout
    match = re.search(r"of (\d+) defects visible in both inspections: linked (.+)%, wrongly linked (.+)%", summary)
    expected = [len(defects), *(100 * compute_fraction(defects, key) for key in ["linked", "wrongly_linked"])]
    assert [float(value) for value in match.groups()] == pytest.approx(expected, abs=0.06)


def test_second_visit_is_not_another_inspection():
    assert list_defects_visible_twice("--second-visit", "--flights=5") == []
