"""Replay of recorded event logs."""

from pathlib import Path

import pytest

from support.binary import ROOT, export_findings, get_coverage, run_cli, run_expecting_error
from support.records import clear_properties
from support.scenes import draw_scene, save_video
from support.synthetic_flight import write_tower_config

FORMAT_1_EVENT_LOG = ROOT / "tests/fixtures/events-format-1.jsonl"


def test_event_log_of_live_run_replays_to_same_findings_without_model(start_daemon, start_autopilot):
    video = save_video("clip.mp4", [draw_scene(defects=[])] * 20 + [draw_scene()] * 20, frame_rate=10)
    autopilot = start_autopilot()
    daemon = start_daemon(autopilot, write_tower_config(), source=video)
    assert daemon.wait() == 0
    event_log = Path("pylonwatch-data/events/000001.jsonl")
    live_results = export_findings(), get_coverage()
    run_cli("replay", event_log)
    assert (export_findings(), get_coverage()) == live_results
    # A power loss leaves a truncated last line.
    event_log.write_text(event_log.read_text() + '{"frame":{"sou')
    stdout = run_cli("replay", event_log, "--data-dir=replayed", env={"ORT_DYLIB_PATH": "/nowhere"}).stdout
    assert autopilot.get_statustexts("Defect")[0] in stdout
    # The event log contains neither images nor the drone id.
    expected = [clear_properties(finding, "thumbnail", "crop", "context", "drone") for finding in export_findings()]
    assert expected
    assert export_findings("replayed") == expected
    assert get_coverage("--data-dir=replayed") == get_coverage()


def test_format_1_event_log_is_readable():
    run_cli("replay", FORMAT_1_EVENT_LOG)
    [finding] = export_findings()
    assert finding["properties"]["tower"] == "T1"
    assert "give a new --data-dir" in run_expecting_error("replay", FORMAT_1_EVENT_LOG)


@pytest.mark.parametrize(
    ("corrupt_text", "expected_error"),
    [
        (lambda text: "a,b\n", "not an event log header"),
        (lambda text: text.replace('"pylonwatch_events":1', '"pylonwatch_events":9'), "format 9"),
        (lambda text: text.replace('"class":1', '"class":7'), "line 2: invalid detection: class is 7"),
    ],
)
def test_corrupt_event_log_is_rejected(corrupt_text, expected_error):
    Path("events.jsonl").write_text(corrupt_text(FORMAT_1_EVENT_LOG.read_text()))
    assert expected_error in run_expecting_error("replay", "events.jsonl")
