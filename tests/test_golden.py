"""The file formats and JSON outputs, compared with golden files.

Two golden files are inputs that the release (207cda8) wrote. `store.sql` is a store of format 2 after two synthetic
flights and `deliver_every_enum_value`. `events.jsonl` is the event log of the second flight, with values added for
the variants and optional fields that a synthetic flight does not produce.

`export-*`, `coverage` and `rows-after-{import,delivery}` are the release's outputs, to which later versions may only
add keys. The others pin store format 3, event log format 2 and the simulator.

A failure means that existing data or scripts would break: fix the code, not the golden file.
"""

import contextlib
import csv
import io
import json
import math
import operator
import sqlite3
import subprocess
from pathlib import Path

import pytest

from support.autopilot import FaultInjectingAutopilot
from support.binary import BINARY, get_status, parse_json_lines, run_cli, write_config
from support.cameras import NOISE_SOURCE
from support.golden import (
    GOLDEN_DIR,
    assert_json_close,
    assert_keys_match_golden,
    assert_matches_golden,
    keep_expected_keys,
)
from support.polling import wait_until
from support.protocol import make_evidence_image, make_finding_id, make_report, make_tower_result
from support.radio import FakeRadio
from support.scenes import draw_scene
from support.synthetic_flight import save_flight, write_tower_config

DATA_DIR = Path("pylonwatch-data")
RECORD_TABLES = ("findings", "coverage", "photos", "observations", "review_events")
# The tables whose records are not converted by the migration from format 2.
RELEASED_TABLES = RECORD_TABLES[:3]
DEFECT_NED = (6.0, 14.0, -5.0)


def open_store(data_dir):
    return contextlib.closing(sqlite3.connect(Path(data_dir, "findings.sqlite")))


def read_rows(data_dir, tables):
    """Returns each row of `tables` as {table: {column: value}}, with `record` parsed and without random ids."""
    rows = []
    with open_store(data_dir) as store:
        store.row_factory = sqlite3.Row
        for table in tables:
            for row in store.execute(f"SELECT * FROM {table} ORDER BY rowid"):
                columns = dict(row)
                if table == "coverage":
                    del columns["id"]
                if "record" in columns:
                    columns["record"] = json.loads(columns["record"])
                rows.append({table: columns})
    return rows


def read_event_log(number):
    return parse_json_lines((DATA_DIR / f"events/{number:06}.jsonl").read_text())


def replay_flight(model, east_m):
    """Replays a northbound pass of one tower, `east_m` east of home, into DATA_DIR."""
    config_flag = write_tower_config()
    flight = save_flight(f"east{east_m}", lambda time_s: (2 * time_s, east_m, -5, 0, 0, math.pi / 2), 4, DEFECT_NED)
    run_cli("replay", config_flag, *flight, "--model", model)


def deliver_every_enum_value(ground):
    """Stores each localization method, tower status, incomplete reason, evidence kind and review status."""
    parcels = []
    methods = ("CAMERA", "STRING_LENGTH", "TOWER_LIST", "RANGEFINDER", "TRIANGULATED")
    for number, method in enumerate(methods, start=101):
        parcel = make_report(number, line_of_sight={"bearing_deg": 120, "elevation_deg": -12.5, "error_deg": 6.5})
        parcel.report.position.method = f"METHOD_{method}"
        parcels.append(parcel)
    first_id = make_finding_id(101).bytes
    parcels.append(make_report(106, merged_into=first_id))
    parcels.append(make_report(107, possible_duplicates=[first_id], photos_of=first_id, position=None))
    parcels += [make_evidence_image(101, kind) for kind in ("THUMBNAIL", "CROP", "CONTEXT")]
    parcels.append(make_tower_result(10, verdict="VERDICT_DEFECT", utc_unix_ms=1_800_000_000_000))
    parcels.append(make_tower_result(11))
    reasons = ("TOO_BRIEF", "TOO_FAR", "BLURRED", "DARK", "FEW_STRINGS", "NO_AIM", "DEFECT_NEARBY")
    for index, reason in enumerate(reasons, start=12):
        parcels.append(make_tower_result(index, verdict="VERDICT_NOT_SEEN_WELL", shortfall=f"SHORTFALL_{reason}"))
    assert ground.deliver_parcels(*parcels) == [""] * len(parcels)
    assert ground.put_review(101, "confirmed", "third disc") == 204
    assert ground.put_review(102, "rejected") == 204


@pytest.fixture
def golden_store():
    """Creates DATA_DIR from `store.sql`, with a placeholder JPEG for each evidence image."""
    (DATA_DIR / "evidence").mkdir(parents=True)
    with open_store(DATA_DIR) as store:
        store.executescript((GOLDEN_DIR / "store.sql").read_text())
        for finding_id, kind, record in store.execute("SELECT finding, view, record FROM photos"):
            revision = json.loads(record)["revision"]
            draw_scene(size=(32, 32)).save(DATA_DIR / f"evidence/{finding_id}-{kind}-{revision}.jpg")


@pytest.fixture
def string_count_flags():
    """The string counts of the golden store's towers, which a store of format 2 cannot vouch for."""
    Path("counts.csv").write_text("tower,lat,lon,strings\nT1,47.39775,8.5458,1\n")
    return "--towers=counts.csv", write_config("line.strings_per_tower = 6")


def read_golden_lines(name):
    return parse_json_lines((GOLDEN_DIR / name).read_text())


def assert_contains_released_rows(actual_rows, released_rows, get_key):
    actual_rows, released_rows = (sorted(rows, key=get_key) for rows in (actual_rows, released_rows))
    assert_json_close(keep_expected_keys(actual_rows, released_rows), released_rows, "rows")


def remove_rederived_findings(rows, get_id):
    """Finding 101 now takes the more precise position of 106, which is merged into it. Finding 107 names the images
    of 101 without being the same defect, so it has none."""
    rederived_ids = {str(make_finding_id(101)), str(make_finding_id(107))}
    return [row for row in rows if get_id(row) not in rederived_ids]


@pytest.mark.parametrize("rows", ["findings", "towers"])
def test_exports_of_golden_store_keep_the_released_columns(rows, golden_store, string_count_flags):
    flags = (f"--of={rows}", *string_count_flags)
    geojson = json.loads(run_cli("export", *flags, "--format=geojson").stdout)
    run_cli("export", *flags, "-o", "export.json")
    assert json.loads(Path("export.json").read_text()) == geojson
    [released] = read_golden_lines(f"export-{rows}.geojson")
    get_id = operator.itemgetter("id")
    assert sorted(map(get_id, geojson["features"])) == sorted(map(get_id, released["features"]))
    features = (remove_rederived_findings(collection["features"], get_id) for collection in (geojson, released))
    assert_contains_released_rows(*features, get_id)

    table = list(csv.reader(io.StringIO(run_cli("export", *flags, "--format=csv").stdout)))
    released_table = list(csv.reader(io.StringIO((GOLDEN_DIR / f"export-{rows}.csv").read_text(encoding="utf-8"))))
    table = [row[: len(released_table[0])] for row in table]
    get_id = operator.itemgetter(0)
    assert sorted(remove_rederived_findings(table, get_id)) == sorted(remove_rederived_findings(released_table, get_id))


def test_coverage_of_golden_store_keeps_the_released_keys(golden_store, string_count_flags):
    towers = parse_json_lines(run_cli("coverage", "--json", *string_count_flags).stdout)
    assert_contains_released_rows(towers, read_golden_lines("coverage.jsonl"), operator.itemgetter("tower"))


def assert_store_has_released_records(data_dir, golden_name):
    released_rows = [row for row in read_golden_lines(golden_name) if row.keys() <= set(RELEASED_TABLES)]
    assert_json_close(keep_expected_keys(read_rows(data_dir, RELEASED_TABLES), released_rows), released_rows, "rows")


def test_import_of_golden_store_keeps_the_released_records(golden_store):
    run_cli("import", DATA_DIR, "--data-dir=imported")
    assert_store_has_released_records("imported", "rows-after-import.jsonl")
    assert_matches_golden("rows-after-migration.jsonl", read_rows("imported", ["observations", "review_events"]))


def test_ground_station_stores_the_same_enum_values(ground):
    deliver_every_enum_value(ground)
    assert_store_has_released_records("ground", "rows-after-delivery.jsonl")


def test_replay_of_golden_event_log_stores_the_same_records():
    run_cli("replay", GOLDEN_DIR / "events.jsonl")
    assert_matches_golden("rows-after-replay.jsonl", read_rows(DATA_DIR, RECORD_TABLES))


def test_new_event_log_and_store_records_have_the_same_keys(golden_store, stub_model):
    replay_flight(stub_model, east_m=1)
    header, *events = read_event_log(1)
    stored_submaps = [row["observations"]["record"]["submap"] for row in read_rows(DATA_DIR, ["observations"])]
    assert_json_close(events[0]["surroundings"]["history"]["visits"], stored_submaps[:2], "history.visits")
    assert events[1]["frame"]["motion"] == "Cut"
    assert_keys_match_golden("keys-event-log.txt", [header, *events])
    assert_keys_match_golden("keys-store.txt", read_rows(DATA_DIR, (*RECORD_TABLES, "outbox")))


@pytest.mark.parametrize(
    ("seed", "flags"),
    [(1, "--flight=pass --second-visit"), (2, "--flight=orbit --gnss=rtk"), (3, "--flight=hover --rangefinder")],
)
def test_headless_simulation_is_unchanged(seed, flags):
    stdout = run_cli("simulate", "--json", "--flights=1", "--line-length=3", f"--seed={seed}", *flags.split()).stdout
    assert_matches_golden(f"simulate-seed-{seed}.jsonl", parse_json_lines(stdout))


def test_detect_output_is_unchanged(stub_model):
    draw_scene().save("image.png")
    stdout = run_cli("detect", "--json", "--model", stub_model, "image.png").stdout
    assert_matches_golden("detect.jsonl", parse_json_lines(stdout))


def test_status_and_doctor_have_the_same_keys(stub_model, ground, start_daemon, auto_close):
    autopilot = auto_close(FaultInjectingAutopilot("udpout", FakeRadio(ground.radio_address)))
    config_flag = write_config("camera.horizontal_fov_deg = 70\nruntime.provider = 'cpu'")
    daemon = start_daemon(autopilot, config_flag, f"--ground={ground.url}")
    daemon.wait_for_log("Inspection ready")
    wait_until(lambda: get_status()["telemetry"]["has_fix"] and len(get_status()["frames"]["latency_ms"]) == 5)
    assert_keys_match_golden("keys-status.txt", get_status())

    # The exit status depends on the free disk space, so it is not checked.
    command = [BINARY, "doctor", "--json", config_flag, "--model", stub_model, f"--ground={ground.url}"]
    command += ["--source", NOISE_SOURCE, "--mavlink", autopilot.address]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert_keys_match_golden("keys-doctor.txt", json.loads(result.stdout))
