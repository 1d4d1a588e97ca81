"""The ground station's web UI, in Chromium."""

import csv
import io
import re
import sqlite3
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.binary import export_findings, run_cli, run_expecting_error
from support.browser import BrowserTab, launch_chromium
from support.polling import wait_until
from support.protocol import make_finding_id, make_report, make_status, make_tower_result
from support.radio import FakeRadio

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture
def open_tab(browser, auto_close):
    return lambda url, **options: auto_close(BrowserTab(browser, url, **options))


def get_stored_reviews():
    return [(finding["properties"]["review"], finding["properties"]["note"]) for finding in export_findings("ground")]


def test_alert_is_displayed_reviewed_by_keyboard_and_exported(
    delayed_defect_video, ground, open_tab, start_daemon, start_autopilot
):
    tab = open_tab(ground.url)
    page = tab.page
    expect(page.locator("#connection")).to_have_text("Connected")
    autopilot = start_autopilot(radio=FakeRadio(ground.radio_address))
    start_daemon(autopilot, f"--ground={ground.url}", source=delayed_defect_video)
    card = page.locator("#alerts > *")
    expect(card).to_contain_text("Missing disc")
    expect(card.locator("img")).to_have_js_property("naturalWidth", 384)
    expect(page.locator("#drones")).to_contain_text("Drone 42")

    card.click()
    expect(page.locator("#finding h2")).to_have_text("Defect 1: Missing disc")
    page.keyboard.press("n")
    page.keyboard.type("crack, third disc")
    page.keyboard.press("Escape")
    page.keyboard.press("c")
    page.click("#export summary")
    with page.expect_download() as download:
        page.click("a[href='/export/findings.csv']")
    csv_text = Path(download.value.path()).read_text("utf-8-sig")
    [row] = csv.DictReader(io.StringIO(csv_text))
    assert row["class"] == "missing"
    assert row["review"] == "confirmed"
    assert row["note"] == "crack, third disc"
    assert tab.problems == []


def test_markup_in_names_and_notes_is_escaped(ground, open_tab):
    ground.deliver_parcels(
        make_report(1, tower=MARKUP, defect_class=MARKUP),
        make_tower_result(1, tower=MARKUP),
        make_status(drone=7, provider=MARKUP),
    )
    ground.put_review(1, None, MARKUP)
    run_cli("export", "--data-dir=ground", "-o", "report.html")
    selectors_by_url = {f"{ground.url}/#{view}": f"#{view}" for view in ("live", "review", "towers")}
    selectors_by_url[Path("report.html").absolute().as_uri()] = "body"
    for url, selector in selectors_by_url.items():
        tab = open_tab(url)
        expect(tab.page.locator(selector)).to_contain_text(MARKUP)
        assert tab.page.locator("img[src=x]").count() == 0
        assert tab.problems == []


def test_disconnection_marks_data_stale_and_pending_review_is_sent_after_restart(start_ground, open_tab):
    ground = start_ground()
    ground.deliver_parcels(make_report(1), make_report(2), make_status(drone=7))
    page = open_tab(ground.url).page
    expect(page.locator("#drones")).to_contain_text("Inspecting")
    ground.close()
    expect(page.locator("#connection-lost")).to_be_visible()
    expect(page.locator("#drones")).to_contain_text("Stale")
    page.locator("#alerts > *").last.click()
    expect(page.locator("#finding h2")).to_contain_text("Defect 1")
    page.keyboard.press("r")
    ground = start_ground(listen=ground.address)
    wait_until(lambda: get_stored_reviews() == [("rejected", ""), (None, "")])
    ground.deliver_parcels(make_report(2, revision=2, merged_into=make_finding_id(1).bytes))
    # The rejection does not extend to the merged finding, so the one remaining defect returns for review.
    wait_until(lambda: get_stored_reviews() == [(None, "")])
    expect(page.locator("#finding")).to_contain_text(re.compile("new evidence", re.IGNORECASE))
    page.keyboard.press("r")
    expect(page.locator("#unreviewed-count")).to_be_hidden()


def test_towers_view_applies_deltas_and_filters_towers_to_fly_again(ground, open_tab):
    ground.deliver_parcels(make_tower_result(0), make_tower_result(1))
    tab = open_tab(f"{ground.url}/#towers", viewport={"width": 390, "height": 844})
    rows = tab.page.locator("#tower-list .tower-row")
    expect(rows).to_have_count(2)
    incomplete_result = make_tower_result(0, revision=2, verdict="VERDICT_DEFECT", strings_seen=3)
    ground.deliver_parcels(make_tower_result(2), make_report(0), incomplete_result)
    expect(rows.locator("[data-part=name]")).to_have_text(["T0", "T1", "T2"])
    expect(rows.first.locator("[data-part=verdict]")).to_have_text("Defect")
    tab.page.get_by_role("button", name="To fly again").click()
    expect(rows.locator("[data-part=name]")).to_have_text(["T0"])
    rows.get_by_role("button", name="1 finding").click()
    expect(tab.page.locator("#finding h2")).to_contain_text("Defect 0")
    assert tab.problems == []


def test_non_loopback_listener_requires_access_key(start_ground, open_tab):
    key = re.search(r"key=(\w+)", run_cli("pair", "--data-dir=ground").stdout)[1]
    ground = start_ground(listen="0.0.0.0:0")
    page = open_tab(ground.url, ignore_https_errors=True).page
    page.fill("#key", key)
    page.keyboard.press("Enter")
    expect(page.locator("#connection")).to_have_text("Connected")
    assert key not in page.url
    assert key not in page.evaluate("document.cookie")


def test_mbtiles_rows_are_flipped_to_xyz_order(start_ground, open_tab):
    database = sqlite3.connect("map.mbtiles", isolation_level=None)
    database.execute("CREATE TABLE tiles (zoom_level, tile_column, tile_row, tile_data)")
    assert "contains no tiles" in run_expecting_error("ground", "--listen=127.0.0.1:0", "--tiles=map.mbtiles")
    northwest_tile = io.BytesIO()
    Image.new("RGB", (256, 256), "green").save(northwest_tile, "PNG")
    database.execute("INSERT INTO tiles VALUES (1, 0, 1, ?)", [northwest_tile.getvalue()])
    ground = start_ground("--tiles=map.mbtiles")
    ground.deliver_parcels(make_report(1))
    page = open_tab(ground.url).page
    expect(page.locator("img[src='/tiles/1/0/0']")).to_have_js_property("naturalWidth", 256)
