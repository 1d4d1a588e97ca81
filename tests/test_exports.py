"""The `export` command's formats, as other programs read them, and the `import` command."""

import csv
import io
import json
import re
import shutil
import sqlite3
import subprocess
import zipfile
from pathlib import Path

import pytest

from support.binary import export_findings, export_properties, run_cli, run_expecting_error, write_config
from support.protocol import make_evidence_image, make_report, make_tower_result

# Names that require escaping in HTML, spreadsheets, CSV and XML.
TOWER_NAMES = ["<script>alert(1)</script>", "=1+1", 'Süd, "2"\t]]>&\x01']
# (longitude, latitude) of the rows in `populated_ground` that have a position.
EXPECTED_COORDINATES = {
    "findings": [[-8.5456789, 47.3977123], [-8.5456789, 47.4002123], [-8.5456789, 47.4027123]],
    "towers": [[-8.5456, 47.3977123], [-8.5456, 47.4002123], [-8.5456, 47.4027123]],
}


@pytest.fixture
def populated_ground(ground):
    """A ground station with a finding on each of TOWER_NAMES, and a fourth finding without a position."""
    for index, name in enumerate(TOWER_NAMES):
        report = make_report(index, tower=name)
        tower_result = make_tower_result(index, tower=name)
        report.report.position.latitude_e7 = tower_result.verdict.latitude_e7
        ground.deliver_parcels(report, make_evidence_image(index), tower_result)
    ground.deliver_parcels(make_report(3, position=None, tower=None))
    assert ground.put_review(0, "confirmed", "@cmd\nsecond line") == 204
    assert ground.put_review(2, "rejected") == 204
    return ground


def run_ground_export(*flags):
    return run_cli("export", "--data-dir=ground", *flags).stdout


@pytest.mark.parametrize(("rows", "row_count"), [("findings", 4), ("towers", 3)])
def test_gdal_reads_the_same_coordinates_from_geojson_csv_and_kml(rows, row_count, populated_ground):
    for extension in ("geojson", "csv", "kml"):
        file_name = f"{rows}.{extension}"
        run_ground_export(f"--of={rows}", "-o", file_name)
        assert Path(file_name).read_bytes() == populated_ground.get_body(f"/export/{file_name}")
        listing = subprocess.run(["ogrinfo", "-al", "-q", file_name], capture_output=True, text=True, check=True).stdout
        points = re.findall(r"^  POINT \((.*)\)", listing, re.MULTILINE)
        coordinates = [list(map(float, point.split())) for point in points]
        assert coordinates == EXPECTED_COORDINATES[rows]
        assert listing.count("OGRFeature") == row_count
        assert TOWER_NAMES[0] in listing


def test_export_replaces_file_atomically_and_preserves_symlink_and_mode(populated_ground):
    target = Path("older.csv")
    target.write_text("the last export")
    target.chmod(0o640)
    link = Path("latest.csv")
    link.symlink_to(target)
    with target.open() as reader:
        run_ground_export("-o", link)
        assert reader.read() == "the last export"
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o640
    assert target.read_text() == run_ground_export("--format=csv")
    assert target.read_text() == run_ground_export("--format=csv", "-o", "/dev/stdout")


def test_tower_names_and_notes_are_escaped_in_every_format(populated_ground):
    assert [finding["properties"]["tower"] for finding in export_findings("ground")] == [*TOWER_NAMES, None]
    csv_text = run_ground_export("--format=CSV").lstrip("\ufeff")
    rows = list(csv.DictReader(io.StringIO(csv_text)))
    assert [row["tower"] for row in rows] == [TOWER_NAMES[0], "'=1+1", TOWER_NAMES[2], ""]
    assert rows[0]["note"] == "'@cmd\nsecond line"
    assert rows[0]["longitude"] == "-8.5456789"
    assert rows[2]["review"] == "rejected"
    for format_name in ("kml", "html"):
        assert "<script" not in run_ground_export(f"--format={format_name}")
    points_of_interest = [line.split("\t") for line in run_ground_export("--format=poi").splitlines()]
    assert points_of_interest == [
        ["47.3977123", "-8.5456789", f"Defect 0: missing disc, {TOWER_NAMES[0]}"],
        ["47.4002123", "-8.5456789", "Defect 1: missing disc, =1+1"],
    ]


def test_rejected_finding_is_excluded_from_tower_status_and_report(populated_ground):
    Path("towers.csv").write_text("name,lat,lon\nFar,47.5,-8.5\n")
    config_flag = write_config("line.strings_per_tower = 6")
    towers = export_properties("--data-dir=ground", "--of=towers", "--towers=towers.csv", config_flag)
    expected_verdicts = zip([*TOWER_NAMES, "Far"], ["defect", "defect", "nothing_found", "not_visited"], strict=True)
    assert sorted((tower["tower"], tower["verdict"]) for tower in towers) == sorted(expected_verdicts)
    report = run_ground_export("--format=html")
    assert [f"Defect {number}:" in report for number in range(4)] == [True, True, False, True]
    assert report.count("data:image/jpeg") == 2


def test_reviewed_findings_export_as_dataset_with_matching_labels(record_findings, start_ground, stub_model):
    record_findings(3)
    run_cli("import", "pylonwatch-data", "--data-dir=ground")
    Path("set.zip").write_text("the last export")
    assert "no reviewed finding" in run_expecting_error("export", "--data-dir=ground", "-o", "set.zip")
    ground = start_ground()
    assert Path("set.zip").read_text() == "the last export"
    assert ground.get_http_status("/export/dataset.zip") == 409

    confirmed_id, rejected_id, _ = (finding["id"] for finding in export_findings())
    ground.send_request(f"/api/review/{confirmed_id}", "PUT", {"review": "confirmed"})
    run_ground_export("-o", "set.zip")
    zipfile.ZipFile("set.zip").extractall("set")
    scores = json.loads(run_cli("eval", "set/data.yaml", "--json", "--model", stub_model).stdout)
    assert [class_scores["ap75"] for class_scores in scores["classes"]] == [100, 100]

    ground.send_request(f"/api/review/{rejected_id}", "PUT", {"review": "rejected"})
    archive = zipfile.ZipFile(io.BytesIO(ground.get_body("/export/dataset.zip")))
    assert len(archive.namelist()) == 5
    label_lines = archive.read(f"labels/train/{rejected_id}.txt").decode().splitlines()
    assert [line[0] for line in label_lines] == ["0"]


def test_import_recovers_interrupted_transaction_without_modifying_source(record_findings):
    record_findings(3)
    expected_findings = export_findings()
    writer = sqlite3.connect("pylonwatch-data/findings.sqlite")
    # With a one-page cache, SQLite writes the changes to the file before the commit.
    writer.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE findings SET record = hex(randomblob(99999))")
    shutil.copytree("pylonwatch-data", "card")
    original_files = {path: path.read_bytes() for path in Path("card").rglob("*") if path.is_file()}
    assert Path("card/findings.sqlite-journal") in original_files

    assert "3 findings, 0 verdicts, 9 photos" in run_cli("import", "card", "--data-dir=ground").stdout
    assert "0 findings, 0 verdicts, 0 photos" in run_cli("import", "card", "--data-dir=ground").stdout
    assert export_findings("ground") == expected_findings
    for path, content in original_files.items():
        assert path.read_bytes() == content

    Path("card", expected_findings[0]["properties"]["crop"]).unlink()
    assert "1 evidence images are missing from card" in run_expecting_error("import", "card", "--data-dir=other")
    assert "there is no findings.sqlite in stills" in run_expecting_error("import", "stills")
