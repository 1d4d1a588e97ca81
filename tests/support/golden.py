"""Compares output with the files in tests/golden. With WRITE_GOLDEN=1, a missing file is created first."""

import json
import os
from pathlib import Path

import pytest

from support.binary import parse_json_lines

GOLDEN_DIR = Path(__file__).resolve().parents[1] / "golden"
# Keys whose string values are enum variants or fixed names, and so are part of a format's schema.
VARIANT_KEYS = {"role", "zoom", "view", "method", "kind", "stage", "check"}


def read_golden(name, actual_text):
    """Returns the text of the golden file `name`. An existing file is never overwritten."""
    path = GOLDEN_DIR / name
    if os.environ.get("WRITE_GOLDEN") and not path.exists():
        path.write_text(actual_text, encoding="utf-8")
    return path.read_text(encoding="utf-8")


def get_float_tolerance(path):
    """Returns the `pytest.approx` arguments for the float at `path`. 1e-7 degrees is about 1 cm."""
    if "latitude" in path or "longitude" in path or "coordinates" in path:
        return {"rel": 0, "abs": 1.5e-7}
    return {"rel": 1e-4, "abs": 1e-4}


def assert_json_close(actual, expected, path):
    """Asserts that two JSON values are equal, except for rounding errors in floats."""
    if isinstance(expected, dict):
        assert isinstance(actual, dict), path
        assert sorted(actual) == sorted(expected), path
        for key in expected:
            assert_json_close(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        assert isinstance(actual, list), path
        assert len(actual) == len(expected), path
        for index, expected_item in enumerate(expected):
            assert_json_close(actual[index], expected_item, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, **get_float_tolerance(path)), path
    else:
        assert actual == expected, path


def assert_matches_golden(name, records):
    """Compares a list of JSON values with the lines of the golden file `name`."""
    text = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    assert_json_close(records, parse_json_lines(read_golden(name, text)), name)


def keep_expected_keys(actual, expected):
    """Returns the JSON value `actual` without the object keys that `expected` lacks at the same path."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: keep_expected_keys(value, expected[key]) for key, value in actual.items() if key in expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(keep_expected_keys, actual, expected))
    return actual


def collect_key_paths(value, path=""):
    """Returns the dotted path of every key in a JSON value. Keys in VARIANT_KEYS also give `path=value`."""
    paths = set()
    if isinstance(value, list):
        for item in value:
            paths |= collect_key_paths(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            paths.add(f"{path}.{key}")
            if key in VARIANT_KEYS and isinstance(item, str):
                paths.add(f"{path}.{key}={item}")
            paths |= collect_key_paths(item, f"{path}.{key}")
    return paths


def assert_keys_match_golden(name, value):
    """Compares the key paths of a JSON value with the lines of the golden file `name`."""
    paths = sorted(collect_key_paths(value))
    assert paths == read_golden(name, "\n".join(paths) + "\n").splitlines()
