"""Tower lists in CSV, GeoJSON and KML."""

import json
from pathlib import Path

import pytest

from support.binary import export_findings, run_cli, run_expecting_error
from support.polling import wait_until
from support.scenes import draw_scene, save_video
from support.telemetry import HOME

# The output of `pylonwatch towers`, split at whitespace.
EXPECTED_LISTING = [["47.5100000", "-8.2500000", "007"], ["-3.0000000", "120.5000000", "Süd", "2"]]
LINE_FEATURE = {
    "type": "Feature",
    "properties": {"name": "span"},
    "geometry": {"type": "LineString", "coordinates": [[1, 1]]},
}
POINT_FEATURES = [
    {
        "type": "Feature",
        "properties": {"OBJECTID": 1, "TowerID": name},
        "geometry": {"type": "Point", "coordinates": coordinates},
    }
    for name, coordinates in [("007", [-8.25, 47.51, 410]), ("Süd 2", [120.5, -3])]
]
KML = """<?xml version="1.0"?><kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>Line</name><Folder>
<Placemark><name>007</name><Point><coordinates> -8.25,47.51,410 </coordinates></Point></Placemark>
<Placemark><name>span</name><LineString><coordinates>1,1 2,2</coordinates></LineString></Placemark>
<Placemark><ExtendedData><SchemaData><SimpleData name="STRUCTURE_NO">Süd 2</SimpleData></SchemaData></ExtendedData>
<Point><coordinates>120.5,-3</coordinates></Point></Placemark></Folder></Document></kml>"""


def save_tower_list(text, file_name="towers.csv", encoding="utf-8"):
    Path(file_name).write_bytes(text.encode(encoding))
    return file_name


def list_towers(path):
    return run_cli("towers", path).stdout.splitlines()


@pytest.mark.parametrize(
    ("text", "file_name", "encoding"),
    [
        ("name,lat,lon\n007,47.51,-8.25\nSüd 2,-3,120.5\nTotal,44.51,112.25", "a.csv", "utf-8"),
        (
            "Line 4;;\r\n\r\nLONG;Tower No.;Lat (WGS84)\r\n-8,25;007;47,51\r\n;;\r\n120,5; Süd 2 ;-3",
            "a.CSV",
            "utf-8-sig",
        ),
        ("ID\tTower\tX\tY\n1\t007\t8°15'W\t47°30'36\"N\n2\tSüd 2\t120 30 E\t3 S\n", "a.txt", "utf-16"),
        (json.dumps({"type": "FeatureCollection", "features": [LINE_FEATURE, *POINT_FEATURES]}), "a.geojson", "utf-8"),
        (KML, "a.kml", "utf-8"),
    ],
)
def test_every_format_gives_the_same_towers(text, file_name, encoding):
    lines = list_towers(save_tower_list(text, file_name, encoding))
    assert [line.split() for line in lines] == EXPECTED_LISTING


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("tower,easting,northing\n1,465000,5250000", "`latitude` and `longitude`"),
        ("tower,x,y\n1,465000,5250000", "line 2: invalid position: latitude 5250000, longitude 465000"),
        ("tower,lat,lon\n1,47.5,8.5\n2,,", "line 3: lat ``"),
        ("tower,lat,lon\n1,47,51,8,25", "line 2: the row has 5 cells, but the header has 3"),
        ("tower,lat,latitude,lon\n1,2,3,4", "both `lat` and `latitude`"),
        ("tower,lat_deg,lat_min,lon_deg,lon_min\n1,51,30,7,20", "minutes have a column"),
        ('tower,lat,lon,note\n1,51.1,7.1,"rusty\n2,51.2,7.2,\n', "line 2: unclosed quote"),
        ("lat,lon\n47.5,8.5", "no tower name column"),
        ("tower,lat,lon\n", "no towers"),
        ("tower,lat,lon,strings\n1,47.5,8.5,six", "line 2: `six` is not a number of strings"),
    ],
)
def test_invalid_or_ambiguous_list_is_rejected_with_the_cause(text, expected_error):
    assert expected_error in run_expecting_error("towers", save_tower_list(text))


def test_string_count_column_is_read():
    lines = list_towers(save_tower_list("Tower;Lat;Lon;No. of strings\nA;47,5;8,5;6,0\nB;47,6;8,5;0\n"))
    assert lines[0].endswith("A  (6 strings)")
    assert lines[1].endswith("B")


def test_rows_at_one_position_are_one_tower_and_a_distant_namesake_is_disambiguated():
    lines = list_towers(save_tower_list("tower,lat,lon\n12,47.5,8.5\n12,47.50001,8.5\n12,47.6,8.5\n"))
    assert [line.split(maxsplit=2)[2] for line in lines] == ["12", "12 (2)"]


def test_alert_and_report_contain_tower_name(start_daemon, start_autopilot):
    towers = save_tower_list(f"tower,lat,lon\n<b>L4-17,{HOME[0]},{HOME[1] + 2e-4}\nL4-18,{HOME[0] + 3e-3},{HOME[1]}")
    video = save_video("clip.mp4", [draw_scene(defects=[])] * 30 + [draw_scene()] * 10, frame_rate=10)
    autopilot = start_autopilot()
    daemon = start_daemon(autopilot, "--towers", towers, source=video)
    assert daemon.wait() == 0
    [report] = wait_until(autopilot.get_reports)
    [finding] = export_findings()
    assert report.tower == finding["properties"]["tower"] == "<b>L4-17"
    assert autopilot.get_statustexts("Defect") == ["Defect 1: missing disc, b L4-17, 11 o'clock"]
