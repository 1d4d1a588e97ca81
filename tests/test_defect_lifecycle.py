"""A defect across inspections: it stays open until a person rejects it or marks it repaired."""

import pytest

from support.binary import export_properties, get_coverage, get_verdicts, run_cli, write_config
from support.photos import save_photo, save_photo_set, write_tower_list
from support.review_client import set_finding_field
from support.stub_model import save_stub_model


@pytest.fixture
def inspect_tower(replay):
    """A function that replays photos of the tower T1, captured on `date`, and returns the standard output."""
    towers_flag = write_tower_list(("T1", 0, 1))

    def inspect(date, *flags, has_defect):
        card = save_photo_set(date, has_defect=has_defect, captured_at=f"{date}T10:00:00+01:00")
        return replay(card, towers_flag, *flags).stdout

    return inspect


def get_only_finding(*flags):
    [finding] = export_properties(*flags)
    return finding


@pytest.mark.parametrize("later_date", ["2027-01-09", "2028-06-01"])
def test_confirmed_defect_stays_open_when_a_later_inspection_misses_it(later_date, inspect_tower):
    inspect_tower("2027-01-01", has_defect=True)
    set_finding_field("review", "confirmed")
    inspect_tower(later_date, has_defect=False)
    assert get_verdicts() == {"T1": "defect"}
    finding = get_only_finding()
    assert (finding["status"], finding["review"]) == ("open", "confirmed")
    assert (finding["recurrence"], finding["inspection"]) == ("not_seen_again", "2027-01-01")


@pytest.mark.parametrize("is_imported", [False, True], ids=["one directory", "two directories"])
def test_defect_in_two_inspections_is_one_finding_that_is_seen_again(is_imported, inspect_tower):
    inspect_tower("2027-01-01", has_defect=True)
    first = get_only_finding()
    assert (first["recurrence"], first["status"], first["inspection"]) == ("new", "open", "2027-01-01")
    set_finding_field("note", "third disc")
    if is_imported:
        inspect_tower("2027-07-01", "--data-dir=july", has_defect=True)
        run_cli("import", "july")
    else:
        inspect_tower("2027-07-01", has_defect=True)
    second = get_only_finding()
    assert (second["id"], second["note"]) == (first["id"], "third disc")
    assert (second["recurrence"], second["inspection"]) == ("seen_again", "2027-07-01")
    assert second["captured_at"] == "2027-07-01T10:00:00+01:00"
    assert [tower["defects"] for tower in export_properties("--of=towers")] == [1]


def test_defect_is_new_if_only_the_latest_inspection_saw_it(inspect_tower):
    inspect_tower("2027-01-01", has_defect=False)
    assert "Defect 1" in inspect_tower("2027-07-01", has_defect=True)
    assert get_only_finding()["recurrence"] == "new"


def test_repaired_defect_passes_its_tower_until_it_is_seen_after_the_repair(inspect_tower):
    inspect_tower("2027-01-01", has_defect=True)
    finding_id = get_only_finding()["id"]
    set_finding_field("repaired", True)
    inspect_tower("2027-04-01", has_defect=False)
    assert get_only_finding()["status"] == "repaired"
    assert get_verdicts() == {"T1": "nothing_found"}

    assert "Defect" in inspect_tower("2027-07-01", has_defect=True)
    finding = get_only_finding()
    assert (finding["id"], finding["status"], finding["reopened"]) == (finding_id, "open", True)
    assert get_verdicts() == {"T1": "defect"}


def test_repair_stands_when_earlier_photos_are_imported(inspect_tower):
    inspect_tower("2027-07-01", has_defect=True)
    set_finding_field("repaired", True)
    inspect_tower("2027-01-01", "--data-dir=january", has_defect=True)
    run_cli("import", "january")
    assert get_only_finding()["status"] == "repaired"


def test_rejection_does_not_extend_to_a_later_inspection(inspect_tower):
    inspect_tower("2027-01-01", has_defect=True)
    set_finding_field("review", "rejected")
    assert get_verdicts() == {"T1": "nothing_found"}
    inspect_tower("2027-07-01", has_defect=True)
    assert get_verdicts() == {"T1": "defect"}
    assert [finding["status"] for finding in export_properties()].count("open") == 1


def test_missing_disc_at_the_position_of_a_rejected_flashover_is_a_new_finding(inspect_tower):
    flashover_model = save_stub_model("flashover.onnx", names="{0: 'insulator', 1: 'flashover'}")
    card = save_photo_set("card", has_defect=True, captured_at="2027-01-01T10:00:00+01:00")
    run_cli("replay", card, "--towers=towers.csv", "--model", flashover_model)
    set_finding_field("review", "rejected")
    assert "missing disc" in inspect_tower("2027-01-02", has_defect=True)
    findings = export_properties()
    assert sorted((finding["class"], finding["status"]) for finding in findings) == [
        ("flashover", "rejected"),
        ("missing", "open"),
    ]
    assert get_verdicts() == {"T1": "defect"}


def test_inspection_flag_names_an_inspection_and_selects_it_in_reports(inspect_tower, replay):
    inspect_tower("2027-01-01", "--inspection=Winter", has_defect=False)
    photo = save_photo("far.jpg", 300, has_defect=True, captured_at="2027-07-01T10:00:00+01:00")
    towers_flag = write_tower_list(("T1", 0, 1), ("T2", 300, 1))
    replay(photo, towers_flag, write_config("inspection.name = 'Summer'"))
    assert get_only_finding()["inspection"] == "Summer"
    assert get_only_finding("--inspection=Summer")["tower"] == "T2"
    assert export_properties("--inspection=Winter") == []
    assert get_verdicts(towers_flag) == {"T1": "nothing_found", "T2": "defect"}
    assert get_verdicts(towers_flag, "--inspection=Summer") == {"T1": "not_visited", "T2": "defect"}
    assert get_verdicts(towers_flag, "--inspection=Winter")["T1"] == "nothing_found"


@pytest.mark.parametrize(
    ("flags", "expected_verdict"), [([], "not_seen_well"), (["--inspection=Job"], "nothing_found")]
)
def test_flights_on_two_days_share_their_coverage_only_within_a_named_inspection(flags, expected_verdict, replay):
    towers_flag = write_tower_list(("T1", 0, 1))
    replay(save_photo("good.jpg", captured_at="2027-01-01T10:00:00+01:00"), towers_flag, *flags)
    replay(save_photo("poor.jpg", string_count=0, captured_at="2027-01-02T10:00:00+01:00"), towers_flag, *flags)
    assert [tower["verdict"] for tower in get_coverage()] == [expected_verdict]
