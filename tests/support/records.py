"""Accessors for the JSON records that `detect` and `export` print."""

import pytest


def filter_defects(frame):
    """Returns the detections of class `missing` in a `run_detect` record."""
    return [detection for detection in frame["detections"] if detection["class"] == "missing"]


def get_sorted_boxes(frame):
    """Returns the (class, box) pairs in a `run_detect` record. The boxes compare with a tolerance of 1 px."""
    return sorted((detection["class"], pytest.approx(detection["box"], abs=1)) for detection in frame["detections"])


def clear_properties(feature, *names):
    """Returns a copy of a GeoJSON `feature` in which the properties `names` are None."""
    return feature | {"properties": feature["properties"] | dict.fromkeys(names)}
