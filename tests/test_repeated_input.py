"""Repeating a replay or an import changes nothing, and their order does not affect any tower's status."""

import os
import random
import shutil
import signal
from pathlib import Path

import pytest

from support.binary import export_findings, export_properties, get_coverage, get_verdicts, run_cli
from support.photos import save_photo, save_photo_set, write_tower_list
from support.polling import wait_until
from support.review_client import set_finding_field
from support.scenes import save_stills
from support.stub_model import add_latency, save_stub_model

ORDER_COUNT = 4


def read_data_dir():
    """Returns the findings, and the names of the evidence files."""
    return export_findings(), sorted(os.listdir("pylonwatch-data/evidence"))


def test_second_replay_of_video_without_telemetry_changes_nothing(defect_video, replay):
    replay(defect_video)
    expected = read_data_dir()
    assert len(expected[0]) == 1
    replay(defect_video)
    assert read_data_dir() == expected


def test_second_replay_of_photos_changes_nothing_and_keeps_reviews(replay):
    towers_flag = write_tower_list(("T1", 0, 1), ("T2", 300, 2), ("T3", 600, 1))
    save_photo_set("card/a", has_defect=True)
    save_photo("card/b/healthy.jpg", 300)
    save_photo("card/c/defective.jpg", 600, has_defect=True)
    replay("card", towers_flag)
    finding_ids = {finding["tower"]: finding["id"] for finding in export_properties()}
    set_finding_field("review", "rejected", finding_ids["T3"])
    assert get_verdicts() == {"T1": "defect", "T2": "not_seen_well", "T3": "nothing_found"}
    expected = read_data_dir(), get_coverage()
    assert "; 0 new findings" in replay("card", towers_flag).stdout
    assert (read_data_dir(), get_coverage()) == expected


def test_renamed_copy_of_a_photo_is_the_same_observation(replay):
    shutil.copy(save_photo("photo.jpg", has_defect=True, has_position=False), "copy.jpg")
    replay("photo.jpg")
    [expected] = export_properties()
    replay("copy.jpg")
    assert [finding["id"] for finding in export_properties()] == [expected["id"]]


def test_other_photo_with_the_same_file_name_is_a_new_observation(replay):
    for card in ("first", "second"):
        os.replace(save_photo(f"{card}.jpg", has_defect=True, has_position=False), "DJI_0001.JPG")
        replay("DJI_0001.JPG")
    assert len(export_findings()) == 2


def test_photo_replayed_on_two_computers_is_one_finding_after_import(replay):
    photo = save_photo("photo.jpg", has_defect=True, has_position=False)
    replay(photo)
    replay(photo, "--data-dir=other")
    run_cli("import", "other")
    assert len(export_findings()) == 1


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL], ids=["interrupt", "kill"])
def test_rerun_of_interrupted_replay_stores_each_finding_once(signal_number, start_process):
    photo_count = 6
    save_stills(photo_count)
    arguments = (
        "replay",
        "stills",
        "--no-close-look",
        "--model",
        save_stub_model("slow.onnx", postprocess=add_latency),
    )
    process = start_process(*arguments)
    wait_until(lambda: any(Path("pylonwatch-data/evidence").glob("*.jpg")))
    process.process.send_signal(signal_number)
    process.wait()
    assert 0 < len(export_findings()) < photo_count
    run_cli(*arguments)
    findings = export_properties()
    assert sorted(Path(finding["source"]).name for finding in findings) == sorted(os.listdir("stills"))
    assert len({finding["number"] for finding in findings}) == photo_count
    assert all(Path("pylonwatch-data", finding["crop"]).is_file() for finding in findings)


def test_status_is_independent_of_the_order_of_replays_imports_repeats_and_reviews(replay, multi_string_model):
    towers_flag = write_tower_list(*((f"T{index + 1}", 300 * index, 1) for index in range(6)))
    january = "2027-01-10T10:00:00+01:00"
    july = "2027-07-10T10:00:00+02:00"
    for index in range(5):
        save_photo(f"january/{index}.jpg", 300 * index, has_defect=index < 3, captured_at=january)
    save_photo("july/0.jpg", 0, captured_at=july)
    save_photo("july/3.jpg", 900, string_count=0, captured_at=july)
    replay("january", towers_flag, "--data-dir=drone")
    replay("july", "--data-dir=drone-without-list")
    finding_ids = {finding["tower"]: finding["id"] for finding in export_properties("--data-dir=drone")}
    reviews_by_directory = {"office": {"T2": "rejected", "T3": "rejected"}, "field": {"T3": "confirmed"}}
    for data_dir, reviews in reviews_by_directory.items():
        run_cli("import", "drone", "--data-dir", data_dir)
        for tower, review in reviews.items():
            set_finding_field("review", review, finding_ids[tower], data_dir)

    steps = [("import", data_dir) for data_dir in ("drone", "drone-without-list", *reviews_by_directory)]
    steps += [("replay", card, towers_flag, "--model", multi_string_model) for card in ("january", "july")]
    results = []
    for seed in range(ORDER_COUNT):
        random_generator = random.Random(seed)
        ordered_steps = steps + random_generator.sample(steps, 2)
        random_generator.shuffle(ordered_steps)
        print(f"seed {seed}: {[step[:2] for step in ordered_steps]}")
        data_dir_flag = f"--data-dir=order-{seed}"
        for step in ordered_steps:
            run_cli(*step, data_dir_flag)
        results.append(get_coverage(towers_flag, data_dir_flag))
        findings = export_properties(towers_flag, data_dir_flag)
        assert sorted((finding["tower"], finding["status"], bool(finding["conflicts"])) for finding in findings) == [
            ("T1", "open", False),
            ("T2", "rejected", False),
            ("T3", "open", True),
        ]
    assert results == [results[0]] * ORDER_COUNT
    assert {tower["tower"]: tower["verdict"] for tower in results[0]} == {
        "T1": "defect",
        "T2": "nothing_found",
        "T3": "defect",
        "T4": "not_seen_well",
        "T5": "nothing_found",
        "T6": "not_visited",
    }
