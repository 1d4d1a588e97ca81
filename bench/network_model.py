"""A synthetic power network, as a tower list, as a store of format 2, and as the messages of a later inspection."""

import contextlib
import json
import math
import random
import sqlite3
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from support.binary import ROOT
from support.protocol import Parcel, make_evidence_image, make_finding_id, make_report, make_tower_result

TOWERS_PER_LINE = 200
SPAN_M = 300
LINES_PER_GRID_ROW = 32
# Less than the length of a line, so that some lines cross.
GRID_SPACING_M = 20_000
METERS_PER_DEGREE = 111_200
# Meters east of the tower and above home: two circuits of three phases.
STRING_OFFSETS_M = [(east_m, height_m) for east_m in (-5, 5) for height_m in (20, 25, 30)]
FINDINGS_PER_INSPECTED_TOWER = 2
POSITION_SIGMA_M = 0.3
GNSS_BIAS_SIGMA_M = [1.5, 1.5, 2.5]
STORED_TIME = "2026-07-15T08:00:00Z"
# 2027-01-15, at the default time of `make_report`.
DELIVERED_TIME_MS = 1_800_000_000_000
DELIVERED_INSPECTION = "2027-01-15"


class Tower(NamedTuple):
    number: int
    latitude_deg: float
    longitude_deg: float

    @property
    def name(self) -> str:
        """Every line uses the same names."""
        return f"T{self.number % TOWERS_PER_LINE + 1}"

    @property
    def line(self) -> str:
        return f"L{self.number // TOWERS_PER_LINE + 1}"

    def locate_point(self, east_m: float = 0, height_m: float | None = None) -> dict[str, Any]:
        """Returns a point in the store's format."""
        east_deg = east_m / METERS_PER_DEGREE / math.cos(math.radians(self.latitude_deg))
        return {
            "latitude_deg": self.latitude_deg,
            "longitude_deg": self.longitude_deg + east_deg,
            "altitude_msl_m": None,
            "height_above_home_m": height_m,
        }


def generate_towers(count: int) -> list[Tower]:
    """Each line starts at a point of a grid, and changes its heading slightly at each tower."""
    random_generator = random.Random(0)
    towers = []
    north_m = east_m = heading_rad = 0.0
    for number in range(count):
        line_index, index_in_line = divmod(number, TOWERS_PER_LINE)
        if index_in_line == 0:
            north_m, east_m = (GRID_SPACING_M * index for index in divmod(line_index, LINES_PER_GRID_ROW))
            heading_rad = random_generator.uniform(0, math.tau)
        heading_rad += random_generator.gauss(0, 0.05)
        north_m += SPAN_M * math.cos(heading_rad)
        east_m += SPAN_M * math.sin(heading_rad)
        latitude_deg = 45 + north_m / METERS_PER_DEGREE
        longitude_deg = 5 + east_m / METERS_PER_DEGREE / math.cos(math.radians(latitude_deg))
        towers.append(Tower(number, round(latitude_deg, 7), round(longitude_deg, 7)))
    return towers


def write_tower_list(path: Path, towers: Sequence[Tower]) -> None:
    rows = [f"{t.line},{t.name},{t.latitude_deg},{t.longitude_deg},{len(STRING_OFFSETS_M)}\n" for t in towers]
    path.write_text("line,tower,lat,lon,strings\n" + "".join(rows))


def list_landmark_probabilities(string_index: int) -> list[float]:
    return [float(index == string_index) for index in range(len(STRING_OFFSETS_M))]


def write_format_2_store(data_dir: Path, inspected_towers: Sequence[Tower]) -> None:
    """Stores a submap, a tower result and FINDINGS_PER_INSPECTED_TOWER findings without images for each tower.

    The schema and the other fields of the records are those of a store that the release wrote.
    """
    data_dir.mkdir()
    store_path = data_dir / "findings.sqlite"
    store_path.write_bytes((ROOT / "tests/fixtures/released-store/data/findings.sqlite").read_bytes())
    covariance = [POSITION_SIGMA_M**2 * (row == column) for row in range(3) for column in range(3)]
    random_generator = random.Random(0)
    with contextlib.closing(sqlite3.connect(store_path)) as store, store:
        finding, submap, result = (
            json.loads(store.execute(f"SELECT record FROM {table}").fetchone()[0])
            for table in ("findings", "visits", "coverage")
        )
        for table in ("findings", "visits", "coverage", "photos", "reviews", "outbox", "owner"):
            store.execute(f"DELETE FROM {table}")
        finding |= {"revision": 1, "utc": STORED_TIME, "date": STORED_TIME[:10], "pictures_of": None}
        submap |= {"date": STORED_TIME[:10], "receiver_sigma_m": GNSS_BIAS_SIGMA_M}
        string_count = len(STRING_OFFSETS_M)
        result |= {"shortfall": None, "strings_seen": string_count, "strings_expected": string_count}
        for tower in inspected_towers:
            points = [tower.locate_point(*offset_m) for offset_m in STRING_OFFSETS_M]
            estimates = [{"point": point, "covariance": covariance} for point in points]
            defects = []
            for index in range(FINDINGS_PER_INSPECTED_TOWER):
                finding_id = str(uuid.UUID(int=random_generator.getrandbits(128), version=4))
                finding["number"] += 1
                position = {"point": points[index], "method": "triangulated", "error_m": 4.0}
                record = finding | {"id": finding_id, "tower": tower.name, "position": position}
                store.execute("INSERT INTO findings VALUES (?, 1, ?)", (finding_id, json.dumps(record)))
                defect = {"finding": finding_id, "spot": estimates[index], "track": index}
                defects.append(submap["marks"][0] | defect | {"chances": list_landmark_probabilities(index)})
            landmarks = [{"spot": estimate, "tower": tower.name, "shortfall": None} for estimate in estimates]
            record = submap | {"strings": landmarks, "marks": defects}
            store.execute("INSERT INTO visits VALUES (?)", (json.dumps(record),))
            record = result | {"tower": tower.name, "foot": tower.locate_point(), "utc": STORED_TIME}
            store.execute("INSERT INTO coverage VALUES (?, 1, NULL, ?)", (-1 - tower.number, json.dumps(record)))


def encode_point(point: dict[str, Any]) -> dict[str, Any]:
    return {
        "latitude_e7": round(point["latitude_deg"] * 1e7),
        "longitude_e7": round(point["longitude_deg"] * 1e7),
        "height_above_home_m": point["height_above_home_m"],
    }


def make_tower_parcels(tower: Tower) -> list[Any]:
    """Returns a finding on the tower's first string, its thumbnail, its observation and the tower's result."""
    number = tower.number + 1
    tower_point = encode_point(tower.locate_point())
    points = [encode_point(tower.locate_point(*offset_m)) for offset_m in STRING_OFFSETS_M]
    sigma_mm = round(POSITION_SIGMA_M * 1000)
    estimates = [{"point": point, "cholesky_factor_mm": [sigma_mm, 0, sigma_mm, 0, 0, sigma_mm]} for point in points]
    capture = {"inspection": DELIVERED_INSPECTION, "captured_at": {"local_ms": DELIVERED_TIME_MS, "utc_offset_s": 0}}
    position = points[0] | {"method": "METHOD_TRIANGULATED", "error_m": 4.0}
    report = make_report(
        number,
        position=position,
        tower=tower.name,
        tower_position=tower_point,
        utc_unix_ms=DELIVERED_TIME_MS,
        **capture,
    )
    defect = {
        "finding": make_finding_id(number).bytes,
        "position": estimates[0],
        "track": 0,
        "landmark_probabilities": list_landmark_probabilities(0),
        "string_offset": {"offset": [0, 0, 0], "extent": 0.2},
    }
    observation = {
        "id": uuid.UUID(int=number << 96, version=4).bytes,
        "revision": 1,
        "date": int(DELIVERED_INSPECTION.replace("-", "")),
        "camera_position": encode_point(tower.locate_point(-15, 25)),
        "has_orientation": True,
        "visited_towers": [{"name": tower.name, "line": tower.line, "position": tower_point}],
        "gnss_bias_sigma_m": GNSS_BIAS_SIGMA_M,
        "landmarks": [{"position": estimate, "view_sectors": 1 << 6} for estimate in estimates],
        "defects": [defect],
    }
    result = make_tower_result(
        number,
        tower=tower.name,
        verdict="VERDICT_DEFECT",
        latitude_e7=tower_point["latitude_e7"],
        longitude_e7=tower_point["longitude_e7"],
        has_observations=True,
    )
    return [report, make_evidence_image(number, "THUMBNAIL"), Parcel(observation=observation | capture), result]
