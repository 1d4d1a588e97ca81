"""A data directory of store format 2, which the release 207cda8 wrote, opens with nothing lost.

In `fixtures/released-store`, `data` holds four synthetic flights and two photos. T1 has a confirmed finding that was
merged from two passes, T2 is healthy, T3 has a rejected finding, T4 has a finding with only a note, T5 was blurred,
and T6 was not visited. The other files are the tower list, and the release's output of `export` and `coverage`.
"""

import contextlib
import csv
import io
import json
import shutil
import sqlite3
from pathlib import Path

import pytest
from PIL import Image

from support.binary import ROOT, export_properties, get_coverage, get_verdicts, parse_json_lines, run_cli, write_config
from support.photos import save_photo
from support.review_client import serve_data_dir

FIXTURE_DIR = ROOT / "tests/fixtures/released-store"
TOWERS_FLAG = f"--towers={FIXTURE_DIR / 'towers.csv'}"


def copy_released_store(data_dir="pylonwatch-data"):
    """Opening a store migrates it, so the fixture itself is never opened."""
    return Path(shutil.copytree(FIXTURE_DIR / "data", data_dir))


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))


def assert_rows_contain(actual_rows, expected_rows, key):
    """Asserts that the rows, matched by `key`, are the same in each column that the expected row has."""
    assert sorted(row[key] for row in actual_rows) == sorted(row[key] for row in expected_rows)
    actual_rows_by_key = {row[key]: row for row in actual_rows}
    for expected in expected_rows:
        assert {name: actual_rows_by_key[expected[key]][name] for name in expected} == expected


def assert_store_is_complete(data_dir):
    flags = (f"--data-dir={data_dir}", TOWERS_FLAG)
    expected_features = json.loads((FIXTURE_DIR / "findings.geojson").read_text())["features"]
    findings = export_properties(*flags)
    assert_rows_contain(findings, [feature["properties"] for feature in expected_features], "id")
    csv_rows = parse_csv(run_cli("export", "--format=csv", *flags).stdout)
    assert_rows_contain(csv_rows, parse_csv((FIXTURE_DIR / "findings.csv").read_text()), "id")
    statuses = {finding["tower"]: finding["status"] for finding in findings}
    assert statuses == {"T1": "open", "T3": "rejected", "T4": "open"}
    assert not any(finding["conflicts"] for finding in findings)

    assert read_files(Path(data_dir, "evidence")) == read_files(FIXTURE_DIR / "data/evidence")
    for finding in findings:
        for kind in ("thumbnail", "crop", "context"):
            Image.open(Path(data_dir, finding[kind])).load()

    assert_rows_contain(get_coverage(*flags), parse_json_lines((FIXTURE_DIR / "coverage.jsonl").read_text()), "tower")
    towers = export_properties("--of=towers", *flags)
    assert [(tower["verified_by"], tower["verified_at"]) for tower in towers] == [(None, None)] * 6


def test_store_opens_with_all_findings_reviews_images_and_tower_statuses():
    assert_store_is_complete(copy_released_store())


def test_import_is_complete_and_idempotent_and_does_not_modify_its_source():
    source_dir = copy_released_store("card")
    assert "4 findings, 5 verdicts, 12 photos" in run_cli("import", source_dir).stdout
    assert "0 findings, 0 verdicts, 0 photos, 0 observations, 0 reviews" in run_cli("import", source_dir).stdout
    assert_store_is_complete("pylonwatch-data")
    assert read_files(source_dir) == read_files(FIXTURE_DIR / "data")


def test_import_of_another_copy_adds_nothing_and_keeps_a_later_review():
    copy_released_store()
    [finding] = [finding for finding in export_properties() if finding["review"] == "rejected"]
    with serve_data_dir() as ground:
        assert ground.get_http_status(f"/api/review/{finding['id']}", "PUT", {"review": "confirmed"}) == 204
    stdout = run_cli("import", copy_released_store("card")).stdout
    assert "0 findings, 0 verdicts, 0 photos, 0 observations, 0 reviews" in stdout
    assert [row["review"] for row in export_properties() if row["id"] == finding["id"]] == ["confirmed"]


def test_read_only_store_can_be_exported_and_imported(disk):
    copy_released_store(disk.data_dir)
    disk.set_writable(False)
    assert_store_is_complete(disk.data_dir)
    run_cli("import", disk.data_dir)
    assert_store_is_complete("pylonwatch-data")


def test_stored_pass_needs_a_stated_string_count():
    copy_released_store()
    towers = {tower["tower"]: tower for tower in get_coverage()}
    for name in ("T2", "T3"):
        assert (towers[name]["verdict"], towers[name]["shortfall"]) == ("not_seen_well", "unknown_string_count")
    assert get_verdicts(write_config("line.strings_per_tower = 1")) == {
        "T1": "defect",
        "T2": "nothing_found",
        "T3": "nothing_found",
        "T4": "defect",
        "T5": "not_seen_well",
    }


def test_new_inspection_continues_the_numbers_and_leaves_old_defects_open(replay):
    copy_released_store()
    save_photo("card/t1.jpg", 0)
    save_photo("card/t2.jpg", 300, has_defect=True)
    assert "Defect 5: missing disc, T2" in replay("card", TOWERS_FLAG).stdout
    verdicts = get_verdicts(TOWERS_FLAG)
    assert (verdicts["T1"], verdicts["T2"]) == ("defect", "defect")


@pytest.mark.parametrize("table_name", ["visits", "reviews"])
def test_failed_migration_leaves_the_store_unchanged(table_name):
    store_path = copy_released_store() / "findings.sqlite"

    def dump_store():
        with contextlib.closing(sqlite3.connect(store_path)) as store:
            return store.execute("PRAGMA user_version").fetchone(), list(store.iterdump())

    with contextlib.closing(sqlite3.connect(store_path)) as store, store:
        store.execute(f"UPDATE {table_name} SET record = '{{' WHERE rowid = (SELECT max(rowid) FROM {table_name})")
    expected = dump_store()
    assert "format 2" in run_cli("export", exit_code=1).stderr
    assert dump_store() == expected
