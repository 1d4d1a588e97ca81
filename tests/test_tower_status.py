"""A tower's status: its identity, its expected string count, and the findings that keep it from passing."""

import csv
import io
import math
from pathlib import Path

import pytest

from support.binary import export_properties, get_coverage, get_verdicts, run_cli, write_config
from support.geometry import offset_position
from support.photos import save_photo, save_photo_set, write_tower_list
from support.review_client import serve_data_dir, set_finding_field
from support.scenes import draw_strings_with_discs
from support.synthetic_flight import save_flight

OTHER_LINE_NORTH_M = 50_000


def get_only_tower_coverage(*flags):
    """Returns (verdict, shortfall, strings_seen, strings_expected)."""
    [tower] = get_coverage(*flags)
    return tower["verdict"], tower["shortfall"], tower["strings_seen"], tower["strings_expected"]


@pytest.mark.parametrize(("has_defect", "expected_verdict"), [(False, "nothing_found"), (True, "defect")])
def test_towers_of_two_lines_with_the_same_name_have_separate_statuses(has_defect, expected_verdict, replay):
    line_a_flag = write_tower_list(("1", 0, 1, "A"), path="a.csv", columns=("strings", "line"))
    line_b_flag = write_tower_list(("1", OTHER_LINE_NORTH_M, 1, "B"), path="b.csv", columns=("strings", "line"))
    replay(save_photo("a.jpg", has_defect=has_defect), line_a_flag)
    assert "Look again: 1" in replay(save_photo("b.jpg", OTHER_LINE_NORTH_M, string_count=0), line_b_flag).stdout
    for flags in ([], [line_a_flag], [line_b_flag]):
        towers = export_properties("--of=towers", *flags)
        assert sorted((tower["line"], tower["verdict"], tower["defects"]) for tower in towers) == [
            ("A", expected_verdict, int(has_defect)),
            ("B", "not_seen_well", 0),
        ]


def test_renamed_and_resurveyed_tower_keeps_its_row_and_its_defect(replay):
    replay(save_photo("first.jpg", has_defect=True), write_tower_list(("Old", 0, 1)))
    towers_flag = write_tower_list(("New", 4, 1))
    assert get_verdicts(towers_flag) == {"New": "defect"}
    replay(save_photo("second.jpg", captured_at="2027-03-01T10:00:00+01:00"), towers_flag)
    assert get_verdicts(towers_flag) == {"New": "defect"}
    assert list(get_verdicts().values()) == ["defect"]
    assert [finding["tower"] for finding in export_properties(towers_flag)] == ["New"]


def test_tower_list_given_after_the_replay_applies_to_every_output(replay):
    save_photo("card/defective.jpg", 0, has_defect=True)
    save_photo("card/healthy.jpg", 300)
    replay("card")
    assert [finding["tower"] for finding in export_properties()] == [None]

    towers_flag = write_tower_list(("T1", 0, 1), ("T2", 300, 1), ("T3", 600, 1))
    expected_verdicts = {"T1": "defect", "T2": "nothing_found", "T3": "not_visited"}
    with serve_data_dir("pylonwatch-data", towers_flag) as ground:
        state = ground.get_state()
    assert get_verdicts(towers_flag) == expected_verdicts
    for towers in (state["towers"], export_properties("--of=towers", towers_flag)):
        assert {tower["tower"]: tower["verdict"] for tower in towers} == expected_verdicts
    for findings in (state["findings"], export_properties(towers_flag)):
        assert [finding["tower"] for finding in findings] == ["T1"]


@pytest.mark.parametrize(
    ("columns", "rows", "expected_coverage"),
    [
        ((), [()], ("not_seen_well", "unknown_string_count", 3, None)),
        (("Strings per tower",), [(6,)], ("not_seen_well", "few_strings", 3, 6)),
        (("circuit", "strings"), [("Left", 3), ("Right", 3)], ("not_seen_well", "few_strings", 3, 6)),
        (("strings",), [(3,)], ("nothing_found", None, 3, 3)),
    ],
    ids=["no count", "long header", "row for each circuit", "all strings"],
)
def test_three_strings_pass_only_a_tower_that_is_known_to_have_three(columns, rows, expected_coverage, replay):
    towers_flag = write_tower_list(*(("T1", 0, *values) for values in rows), columns=columns)
    replay(save_photo("photo.jpg", string_count=3), towers_flag)
    assert get_only_tower_coverage() == expected_coverage
    assert get_only_tower_coverage(towers_flag) == expected_coverage


def test_unknown_string_count_gives_advice_but_no_look_again_and_can_be_supplied_later(replay):
    result = replay(save_photo("photo.jpg", string_count=3), write_tower_list(("T1", 0), columns=()))
    assert "Look again" not in result.stdout
    assert "line.strings_per_tower" in result.stdout + result.stderr
    assert "3 seen, total unknown" in run_cli("coverage").stdout

    assert get_only_tower_coverage(write_config("line.strings_per_tower = 3")) == ("nothing_found", None, 3, 3)
    assert get_only_tower_coverage(write_config("line.strings_per_tower = 6")) == ("not_seen_well", "few_strings", 3, 6)
    flags = write_config("line.strings_per_tower = 3"), write_tower_list(("T1", 0, 6))
    assert get_only_tower_coverage(*flags) == ("not_seen_well", "few_strings", 3, 6)


def test_unknown_string_count_does_not_hide_a_tower_without_strings_in_view(replay):
    result = replay(save_photo("photo.jpg", string_count=0), write_tower_list(("T1", 0), columns=()))
    assert "Look again: T1" in result.stdout
    assert get_only_tower_coverage() == ("not_seen_well", "few_strings", 0, None)


def test_known_string_count_gives_no_advice(replay):
    result = replay(save_photo("photo.jpg"), write_tower_list(("T1", 0, 1)))
    assert "strings_per_tower" not in result.stdout + result.stderr


def test_defective_tower_with_unseen_strings_is_listed_for_another_flight(replay):
    towers_flag = write_tower_list(("T1", 0, 6), ("T2", 300, 3))
    save_photo("card/1.jpg", 0, string_count=3, has_defect=True)
    save_photo("card/2.jpg", 300, string_count=3, has_defect=True)
    assert "Look again: T1, strings unseen, 3 of 6" in replay("card", towers_flag).stdout
    rows = csv.DictReader(io.StringIO(run_cli("export", "--of=towers", "--format=csv").stdout.lstrip("\ufeff")))
    assert [(row["tower"], row["verdict"], row["shortfall"]) for row in rows] == [
        ("T1", "defect", "few_strings"),
        ("T2", "defect", ""),
    ]
    assert "3 of 6 strings" in run_cli("coverage").stdout
    assert "<dd>1</dd><dt>towers to fly again</dt>" in run_cli("export", "--format=html").stdout
    with serve_data_dir() as ground:
        towers = ground.get_state()["towers"]
    assert {tower["tower"]: tower["needs_another_flight"] for tower in towers} == {"T1": True, "T2": False}


def test_one_side_only_is_shown_until_the_string_is_seen_from_behind(replay):
    towers_flag = write_tower_list(("T1", 0, 1))
    replay(save_photo("west.jpg", yaw_deg=90), towers_flag)
    assert "one side only" in run_cli("coverage").stdout
    replay(save_photo("east.jpg", yaw_deg=270), towers_flag)
    assert "one side only" not in run_cli("coverage").stdout
    assert get_only_tower_coverage() == ("nothing_found", None, 1, 1)


@pytest.mark.parametrize("has_tower_list", [True, False], ids=["drone with list", "drone without list"])
@pytest.mark.parametrize("import_order", [("clean", "vague"), ("vague", "clean")])
def test_open_finding_that_could_be_on_either_of_two_towers_passes_neither(has_tower_list, import_order, replay):
    towers_flag = write_tower_list(("T1", 0, 1), ("T2", 45, 1))
    replay(save_photo("clean.jpg", captured_at="2027-01-14T09:00:00+01:00"), towers_flag, "--data-dir=clean")
    assert get_verdicts("--data-dir=clean")["T1"] == "nothing_found"
    # Without the camera's orientation, the finding has the camera's position and a radius that includes both towers.
    photo = save_photo("vague.jpg", 20, has_defect=True, has_orientation=False, captured_at="2027-01-13T09:00:00+01:00")
    replay(photo, *([towers_flag] if has_tower_list else []), "--data-dir=vague")
    for data_dir in import_order:
        run_cli("import", data_dir)
    assert [finding["tower"] for finding in export_properties(towers_flag)] == [None]
    towers = {tower["tower"]: tower for tower in get_coverage(towers_flag)}
    assert (towers["T1"]["verdict"], towers["T1"]["shortfall"]) == ("not_seen_well", "defect_nearby")
    assert towers["T2"]["verdict"] != "nothing_found"

    set_finding_field("review", "rejected")
    assert get_verdicts(towers_flag)["T1"] == "nothing_found"


def test_rejecting_a_towers_own_finding_does_not_pass_it_while_another_could_be_on_it(replay):
    towers_flag = write_tower_list(("T1", 0, 1), ("T2", 45, 1))
    replay(save_photo("vague.jpg", 20, has_defect=True, has_orientation=False, captured_at="2027-01-13T09:00:00"))
    replay(save_photo_set("card", has_defect=True), towers_flag)
    finding_ids = {finding["tower"]: finding["id"] for finding in export_properties(towers_flag)}
    assert finding_ids.keys() == {"T1", None}
    set_finding_field("review", "rejected", finding_ids["T1"])
    [tower] = [tower for tower in get_coverage(towers_flag) if tower["tower"] == "T1"]
    assert (tower["verdict"], tower["shortfall"]) == ("not_seen_well", "defect_nearby")


def test_finding_imported_from_a_drone_without_tower_list_marks_a_passed_tower(replay):
    replay(save_photo("clean.jpg"), write_tower_list(("T1", 0, 1)))
    assert get_verdicts() == {"T1": "nothing_found"}
    replay(save_photo("defective.jpg", has_defect=True), "--data-dir=other")
    run_cli("import", "other")
    assert get_verdicts() == {"T1": "defect"}


def test_event_log_holds_only_the_nearby_towers_of_a_large_list(stub_model):
    with open("towers.csv", "w") as file:
        file.write("tower,lat,lon,strings\n")
        for index in range(200_000):
            row, column = divmod(index, 500)
            latitude, longitude = offset_position(300 * row, 2000 * column)
            file.write(f"Grid-{index},{latitude:.7f},{longitude:.7f},1\n")
    flight = save_flight(
        "pass", lambda time_s: (2 * time_s - 2, -5.5, -5, 0, 0, math.pi / 2), 2, (0, 0, -5), draw_strings_with_discs
    )
    config_flag = write_config("camera.horizontal_fov_deg = 70")
    run_cli("replay", config_flag, *flight, "--towers=towers.csv", "--model", stub_model)

    event_log = Path("pylonwatch-data/events/000001.jsonl")
    text = event_log.read_text()
    assert '"Grid-0"' in text
    assert text.count("Grid-") < 50
    assert sum(path.stat().st_size for path in Path("pylonwatch-data").rglob("*")) < 2_000_000
    run_cli("replay", event_log, "--data-dir=replayed")
    assert get_verdicts("--data-dir=replayed")["Grid-0"] == "defect"
    assert get_coverage("--data-dir=replayed") == get_coverage()
