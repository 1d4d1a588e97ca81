"""Reviews by several people, through the web UI, the HTTP API and `import`: no decision is lost or extended."""

import io
import json
import zipfile

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.binary import run_cli
from support.browser import BrowserTab, launch_chromium
from support.ground import make_review_event
from support.polling import wait_until
from support.protocol import make_evidence_image, make_finding_id, make_report, make_tower_result

# Longer than the page's double tap interval, and than its delay before replaced evidence counts as shown.
REACTION_TIME_MS = 700


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def open_finding(browser, auto_close, ground):
    """A function that opens a finding in a new browser profile, and waits until its image has loaded."""

    def open_tab(finding_number, author=""):
        tab = auto_close(BrowserTab(browser, f"{ground.url}/#review/{make_finding_id(finding_number)}"))
        expect(tab.page.locator("[data-part=crop]")).to_have_js_property("naturalWidth", 96)
        tab.page.fill("#author", author)
        tab.page.keyboard.press("Escape")
        return tab

    return open_tab


def deliver_findings(ground, *finding_numbers):
    for number in finding_numbers:
        assert ground.deliver_parcels(make_report(number), make_evidence_image(number)) == ["", ""]


def deliver_better_evidence(ground, number):
    assert ground.deliver_parcels(make_report(number, revision=2), make_evidence_image(number, revision=2)) == ["", ""]


def deliver_merge(ground, number, target_number):
    parcel = make_report(number, revision=3, merged_into=make_finding_id(target_number).bytes)
    assert ground.deliver_parcels(parcel) == [""]


def post_review(ground, number, field, value, **overrides):
    assert ground.post_reviews(make_review_event(ground.get_finding(number), field, value, **overrides)) == 204


def assert_finding(ground, number, **expected):
    finding = ground.get_finding(number)
    assert {key: finding[key] for key in expected} == expected


def wait_until_saved(tab):
    expect(tab.page.locator("#save-status")).to_have_text("Saved")


def test_note_written_offline_keeps_another_persons_confirmation(ground, open_finding):
    deliver_findings(ground, 1)
    ana, ben = open_finding(1, "Ana"), open_finding(1, "Ben")
    ben.disconnect()
    ana.page.click("#confirm")
    wait_until_saved(ana)
    ben.page.fill("#note", "third disc")
    expect(ben.page.locator("#save-failures")).to_contain_text("not saved yet")
    ben.reconnect()
    wait_until_saved(ben)
    assert_finding(ground, 1, review="confirmed", reviewed_by="Ana", note="third disc", conflicts=[])


def test_concurrent_edits_of_one_field_are_a_conflict_until_settled(ground, open_finding):
    deliver_findings(ground, 1)
    ana, ben = open_finding(1, "Ana"), open_finding(1, "Ben")
    ben.disconnect()
    for tab, note, button in [(ana, "cracked", "#confirm"), (ben, "only a shadow", "#reject")]:
        tab.page.fill("#note", note)
        tab.page.click(button)
    wait_until_saved(ana)
    ben.reconnect()
    wait_until_saved(ben)
    assert_finding(ground, 1, status="open", review=None, note="cracked\nonly a shadow", conflicts=["review", "note"])

    ana.page.select_option("#filters [name=review]", "conflict")
    expect(ana.page.locator("#finding-list .review-mark.conflict")).to_have_count(1)
    options = ana.page.locator("#notices p")
    expect(options).to_contain_text(["Confirmed Ana", "Rejected Ben", "cracked Ana", "only a shadow Ben"])
    options.first.get_by_role("button").click()
    ana.page.get_by_role("button", name="Keep all notes").click()
    wait_until_saved(ana)
    assert_finding(ground, 1, review="confirmed", note="cracked\nonly a shadow", conflicts=[])


def test_undo_after_another_persons_later_verdict_is_a_conflict(ground, open_finding):
    deliver_findings(ground, 1)
    ana = open_finding(1, "Ana")
    ana.page.click("#reject")
    wait_until_saved(ana)
    post_review(ground, 1, "review", "confirmed", author="Ben")
    expect(ana.page.locator("#finding > header .status")).to_have_text("Confirmed")
    ana.page.click("#undo")
    expect(ana.page.locator("#notices")).to_contain_text("Confirmed Ben")
    assert_finding(ground, 1, status="open", conflicts=["review"])


def test_consecutive_undos_restore_each_earlier_verdict(ground, open_finding):
    deliver_findings(ground, 1)
    tab = open_finding(1)
    for button, expected in [
        ("#confirm", "confirmed"),
        ("#reject", "rejected"),
        ("#undo", "confirmed"),
        ("#undo", None),
    ]:
        tab.page.wait_for_timeout(REACTION_TIME_MS)
        tab.page.click(button)
        wait_until_saved(tab)
        assert_finding(ground, 1, review=expected, conflicts=[])


def test_offline_rejection_does_not_cover_evidence_that_arrived_meanwhile(ground, open_finding):
    ground.deliver_parcels(make_tower_result(0))
    deliver_findings(ground, 0)
    tab = open_finding(0)
    tab.disconnect()
    deliver_better_evidence(ground, 0)
    tab.page.click("#reject")
    tab.reconnect()
    expect(tab.page.locator("#notices")).to_have_text("New evidence since it was rejected")
    assert_finding(ground, 0, status="open", review=None, has_unreviewed_evidence=True)
    assert [tower["verdict"] for tower in ground.get_state()["towers"]] == ["defect"]

    tab.page.wait_for_timeout(REACTION_TIME_MS)
    tab.page.click("#reject")
    wait_until_saved(tab)
    assert_finding(ground, 0, status="rejected", conflicts=[])


def test_importing_an_old_rejection_again_does_not_reject_newer_evidence(ground, start_ground):
    other_ground = start_ground(data_dir="other")
    deliver_findings(other_ground, 1)
    post_review(other_ground, 1, "review", "rejected")
    other_ground.close()
    run_cli("import", "other", "--data-dir=ground")
    assert_finding(ground, 1, status="rejected")
    deliver_better_evidence(ground, 1)
    run_cli("import", "other", "--data-dir=ground")
    assert_finding(ground, 1, status="open", review=None, has_unreviewed_evidence=True)


def test_importing_a_corrected_review_replaces_the_rejection(ground, start_ground):
    for status in ["rejected", "confirmed"]:
        other_ground = start_ground(data_dir="other")
        deliver_findings(other_ground, 1)
        post_review(other_ground, 1, "review", status)
        other_ground.close()
        run_cli("import", "other", "--data-dir=ground")
        assert_finding(ground, 1, review=status, conflicts=[])


def test_reviewed_image_is_kept_and_is_the_only_one_labelled(ground):
    deliver_findings(ground, 1)
    post_review(ground, 1, "review", "confirmed")
    reviewed_path = ground.get_finding(1)["crop"]
    reviewed_jpeg = ground.get_body(f"/{reviewed_path}")
    ground.deliver_parcels(make_evidence_image(1, image=Image.new("RGB", (96, 96), "red"), revision=2))
    finding = ground.get_finding(1)
    assert finding["review"] == "confirmed"
    assert [image["path"] for image in finding["members"][0]["images"]] == [reviewed_path, finding["crop"]]
    assert ground.send_request(f"/{reviewed_path}") == (200, reviewed_jpeg)
    with zipfile.ZipFile(io.BytesIO(ground.get_body("/export/dataset.zip"))) as archive:
        assert [archive.read(name) for name in archive.namelist() if name.endswith(".jpg")] == [reviewed_jpeg]


def test_link_to_a_merged_finding_opens_the_survivor_and_the_merge_can_be_undone(ground, open_finding):
    deliver_findings(ground, 1, 2)
    deliver_merge(ground, 2, 1)
    page = open_finding(2).page
    expect(page.locator("#finding h2")).to_contain_text("Defect 1")
    expect(page.locator("#history img")).to_have_count(2)
    page.get_by_role("button", name="Not the same defect").click()
    expect(page.locator("#finding-count")).to_have_text("2 findings")
    page.click("#undo")
    expect(page.locator("#finding-count")).to_have_text("1 finding")

    page.goto(f"{ground.url}/#review/{make_finding_id(99)}")
    expect(page.locator("#no-finding")).to_contain_text("no finding with the id")
    expect(page.locator("#finding")).to_be_hidden()


def test_note_typed_during_a_merge_is_saved_once_beside_the_other_note(ground, open_finding):
    deliver_findings(ground, 1, 2)
    post_review(ground, 1, "note", "disc 12", time="2020-01-01T00:00:00Z")
    tab = open_finding(2)
    tab.page.click("#note")
    tab.page.keyboard.type("disc")
    wait_until_saved(tab)
    deliver_merge(ground, 2, 1)
    expect(tab.page.locator("#finding h2")).to_contain_text("Defect 1")
    tab.page.keyboard.type(" 1")
    tab.page.keyboard.press("Escape")
    wait_until_saved(tab)
    assert_finding(ground, 1, note="disc 12\ndisc 1", conflicts=[])
    expect(tab.page.locator("#note")).to_have_value("disc 12\ndisc 1")


def test_double_tap_rejects_one_finding(ground, open_finding):
    deliver_findings(ground, 1, 2)
    page = open_finding(2).page
    page.locator("#reject").evaluate("button => { button.click(); button.click(); }")
    expect(page.locator("#finding h2")).to_contain_text("Defect 1")
    expect(page.locator("#unreviewed-count")).to_have_text("1")
    wait_until(lambda: ground.get_finding(2)["status"] == "rejected")
    assert_finding(ground, 1, heads=[])


def test_repair_is_marked_and_undone(ground, open_finding):
    deliver_findings(ground, 1)
    tab = open_finding(1, "Ana")
    for label, expected_status in [("Mark repaired", "repaired"), ("Not repaired", "open")]:
        tab.page.get_by_role("button", name=label).click()
        wait_until_saved(tab)
        assert_finding(ground, 1, status=expected_status, conflicts=[])


def test_queues_of_closed_tabs_and_of_the_previous_page_version_are_sent(ground, open_finding):
    deliver_findings(ground, 1, 2, 3)
    tab = open_finding(1)
    context = tab.page.context
    second_page = context.new_page()
    second_page.goto(f"{ground.url}/#review/{make_finding_id(2)}")
    expect(second_page.locator("#finding h2")).to_contain_text("Defect 2")
    tab.disconnect()
    legacy_item = [f"unsaved-review:{make_finding_id(3)}", json.dumps({"review": "confirmed", "note": "note 3"})]
    tab.page.evaluate("([key, value]) => localStorage.setItem(key, value)", legacy_item)
    for number, page in enumerate([tab.page, second_page], 1):
        page.fill("#note", f"note {number}")
        page.close()
    tab.reconnect()
    context.new_page().goto(ground.url)
    wait_until(lambda: [row["note"] for row in ground.get_state()["findings"]] == ["note 1", "note 2", "note 3"])
    assert_finding(ground, 3, review="confirmed")


def test_events_are_idempotent_and_an_invalid_one_fails_the_whole_request(ground):
    deliver_findings(ground, 1)
    event = make_review_event(ground.get_finding(1), "note", "cracked")
    for overrides, expected_status in [
        ({"finding": str(make_finding_id(99))}, 404),
        ({"field": "checked", "value": True}, 422),
        ({"field": "review", "value": "maybe"}, 422),
        ({"value": "x" * 10_001}, 413),
        ({"author": "x" * 101}, 413),
    ]:
        assert ground.post_reviews(event, event | {"id": str(make_finding_id(50))} | overrides) == expected_status
    assert_finding(ground, 1, heads=[])
    assert [ground.post_reviews(event), ground.post_reviews(event)] == [204, 204]
    assert_finding(ground, 1, heads=[event])


def test_put_changes_only_the_fields_that_are_present_and_differ(ground):
    deliver_findings(ground, 1)
    path = f"/api/review/{make_finding_id(1)}"
    for body in [{"review": "confirmed", "author": "Ana"}, {"review": "confirmed", "author": "Ben"}, {"note": "bent"}]:
        assert ground.get_http_status(path, "PUT", body) == 204
    assert_finding(ground, 1, review="confirmed", reviewed_by="Ana", note="bent")


def test_delta_after_a_review_has_only_the_affected_rows(ground):
    ground.deliver_parcels(make_tower_result(0), make_tower_result(1))
    deliver_findings(ground, 0, 10)
    cursor = ground.get_state()["cursor"]
    post_review(ground, 10, "review", "rejected")
    delta = json.loads(ground.get_body(f"/api/state?after={cursor}"))
    assert [finding["number"] for finding in delta["findings"]] == [10]
    assert [(tower["tower"], tower["defects"]) for tower in delta["towers"]] == [("T1", 0)]
