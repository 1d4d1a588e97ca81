"""Strings and defects across photos: synthetic ones, and seven real ones of a tower with missing discs."""

import itertools
import math
import shutil
from pathlib import Path

import pytest

from support.binary import export_findings, export_properties, get_coverage, get_verdicts, run_cli
from support.geometry import get_offset_m
from support.photos import save_photo, save_photo_set, write_tower_list

GLASS_PHOTO_NAMES = [f"DJI_00{number}" for number in (33, 34, 40, 41, 42, 45, 46)]
GLASS_TOWER_POSITION = (55.87274, 48.78378)
# A tension tower of one circuit: three phases, with a string on each side.
GLASS_TOWER_STRING_COUNT = 6
# Latitude, longitude and height above home, from the rays through the labeled boxes. A third is seen from one place.
GLASS_DEFECT_POSITIONS = [(55.872760, 48.783749, 13.1), (55.872717, 48.783816, 10.9)]


@pytest.mark.parametrize(("listed_count", "expected_verdict"), [(3, "nothing_found"), (4, "not_seen_well")])
def test_string_in_several_photos_counts_once(listed_count, expected_verdict, replay):
    towers_flag = write_tower_list(("T1", 0, listed_count))
    save_photo("card/behind.jpg", string_count=3, yaw_deg=270)
    replay(save_photo_set("card", string_count=3), towers_flag)
    assert [(tower["verdict"], tower["strings_seen"]) for tower in get_coverage()] == [(expected_verdict, 3)]


@pytest.mark.parametrize("string_counts", [(3, 1, 0), (0, 1, 3)])
def test_photos_that_show_fewer_strings_do_not_lower_the_count(string_counts, replay):
    for index, string_count in enumerate(string_counts):
        save_photo(f"card/{index}.jpg", string_count=string_count, yaw_deg=70 + 20 * index)
    replay("card", write_tower_list(("T1", 0, 3)))
    assert [(tower["verdict"], tower["strings_seen"]) for tower in get_coverage()] == [("nothing_found", 3)]


@pytest.mark.parametrize("is_list_given_to_replay", [True, False])
def test_photo_without_position_takes_its_tower_from_its_directory_name(is_list_given_to_replay, replay):
    towers_flag = write_tower_list(("T1", 0, 3), ("T2", 300, 3), ("T3", 600, 3), ("T10", 900, 3))
    save_photo("card/T1/a.jpg", string_count=3, has_defect=True, has_position=False)
    save_photo("card/T2/a.jpg", string_count=3, has_position=False)
    # Without positions, these could all show the same string.
    save_photo_set("card/T3", has_position=False)
    replay("card", *([towers_flag] if is_list_given_to_replay else []))
    assert [finding["tower"] for finding in export_properties(towers_flag)] == ["T1"]
    assert get_verdicts(towers_flag) == {
        "T1": "defect",
        "T2": "nothing_found",
        "T3": "not_seen_well",
        "T10": "not_visited",
    }


def test_position_of_a_photo_takes_precedence_over_its_directory_name(replay):
    towers_flag = write_tower_list(("T1", 0, 1), ("T2", 300, 1))
    save_photo("card/T2/misfiled.jpg", 0)
    replay("card", towers_flag)
    assert get_verdicts(towers_flag) == {"T1": "nothing_found", "T2": "not_visited"}


def write_glass_tower_list(string_count):
    latitude, longitude = GLASS_TOWER_POSITION
    Path("glass.csv").write_text(f"tower,lat,lon,strings\nG1,{latitude},{longitude},{string_count or ''}\n")
    return "--towers=glass.csv"


@pytest.fixture(scope="module")
def glass_data_dirs(shared_dir, tmp_path_factory, lock_cpu):
    """A data directory for each real photo, by name, from the default model and without a tower list."""
    root = tmp_path_factory.mktemp("glass")
    for name in GLASS_PHOTO_NAMES:
        with lock_cpu():
            run_cli("replay", shared_dir / f"data/glass/images/test/{name}.jpg", "--data-dir", root / name)
    return {name: root / name for name in GLASS_PHOTO_NAMES}


@pytest.fixture(scope="module")
def glass_card_data_dir(shared_dir, tmp_path_factory, lock_cpu):
    """The data directory of one replay of all real photos, with a low threshold and without a tower list."""
    data_dir = tmp_path_factory.mktemp("glass-card")
    with lock_cpu():
        run_cli("replay", shared_dir / "data/glass/images/test", "--conf=0.25", "--data-dir", data_dir)
    return data_dir


def get_glass_tower(data_dir, string_count=GLASS_TOWER_STRING_COUNT):
    [tower] = get_coverage("--data-dir", data_dir, write_glass_tower_list(string_count))
    return tower


def import_directories(source_dirs):
    """Imports `source_dirs` in order into an empty data directory, and yields its tower's coverage after each."""
    shutil.rmtree("imported", ignore_errors=True)
    for source_dir in source_dirs:
        run_cli("import", source_dir, "--data-dir=imported")
        yield get_glass_tower("imported")


@pytest.mark.parametrize("string_count", [None, GLASS_TOWER_STRING_COUNT])
@pytest.mark.parametrize("name", GLASS_PHOTO_NAMES)
def test_no_real_photo_passes_its_defective_tower(name, string_count, glass_data_dirs):
    assert get_glass_tower(glass_data_dirs[name], string_count)["verdict"] in ("defect", "not_seen_well")


@pytest.mark.parametrize("string_count", [None, GLASS_TOWER_STRING_COUNT])
def test_real_photos_together_do_not_pass_their_defective_tower(string_count, glass_data_dirs, glass_card_data_dir):
    for source_dir in glass_data_dirs.values():
        run_cli("import", source_dir, "--data-dir=imported")
    for data_dir in ("imported", glass_card_data_dir):
        assert get_glass_tower(data_dir, string_count)["verdict"] in ("defect", "not_seen_well")


def test_more_real_photos_never_count_fewer_strings_in_any_order(glass_data_dirs, glass_card_data_dir):
    single_counts = {name: get_glass_tower(path)["strings_seen"] for name, path in glass_data_dirs.items()}
    assert max(single_counts.values()) >= 3
    assert max(single_counts.values()) <= get_glass_tower(glass_card_data_dir)["strings_seen"]
    assert get_glass_tower(glass_card_data_dir)["strings_seen"] <= GLASS_TOWER_STRING_COUNT

    for names in (GLASS_PHOTO_NAMES, ["DJI_0033", "DJI_0042"]):
        forward = list(import_directories(glass_data_dirs[name] for name in names))
        backward = list(import_directories(glass_data_dirs[name] for name in reversed(names)))
        assert forward[-1] == backward[-1]
        assert max(single_counts[name] for name in names) <= forward[-1]["strings_seen"] <= GLASS_TOWER_STRING_COUNT
        for towers in (forward, backward):
            assert all(first["strings_seen"] <= second["strings_seen"] for first, second in itertools.pairwise(towers))
            assert all(tower["verdict"] != "nothing_found" for tower in towers)


def is_on_labelled_defect(properties):
    """Whether the finding's box contains the center of a labelled missing disc."""
    photo = Path(properties["source"])
    left, top, right, bottom = properties["box"]
    labels = map(str.split, (photo.parents[2] / f"labels/test/{photo.stem}.txt").read_text().splitlines())
    centers = [(4000 * float(x), 2250 * float(y)) for class_index, x, y, *_ in labels if class_index == "3"]
    return any(left < x < right and top < y < bottom for x, y in centers)


def test_real_photos_give_at_most_one_finding_for_each_defect(glass_card_data_dir):
    findings = export_findings(glass_card_data_dir)
    true_findings = [finding["properties"] for finding in findings if is_on_labelled_defect(finding["properties"])]
    # A and B are triangulated. C is only in two photos from one position.
    sources_of_c = [Path(finding["source"]).stem for finding in true_findings if finding["method"] != "triangulated"]
    assert sources_of_c in ([], ["DJI_0040"], ["DJI_0042"])
    assert len(findings) - len(true_findings) <= 2
    triangulated = [finding for finding in findings if finding["properties"]["method"] == "triangulated"]
    for latitude, longitude, height_m in GLASS_DEFECT_POSITIONS:
        errors_m = [
            math.hypot(
                *get_offset_m(finding, latitude, longitude), finding["properties"]["height_above_home_m"] - height_m
            )
            for finding in triangulated
        ]
        assert sum(error_m < 2 for error_m in errors_m) == 1, errors_m
