"""Ground station performance with many findings: ingestion, loading the web UI, and each export."""

import contextlib
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

from inputs import Inputs
from support.binary import run_cli
from support.browser import BrowserTab, launch_chromium
from support.ground import QUIET_LOG_FILTER, GroundStation
from support.protocol import make_evidence_image, make_report, make_tower_result
from table import print_header, print_row

EXPORT_FILES = [
    "findings.geojson",
    "findings.csv",
    "findings.kml",
    "towers.csv",
    "report.html",
    "pois.txt",
    "dataset.zip",
]
# A view has loaded when its selector matches: the alerts are drawn, or the first finding can be reviewed.
SELECTORS_BY_VIEW = {"live": "#alerts > *", "review": "#finding:not([hidden]) #confirm"}
FINDING_COUNTS = (1000, 10_000)
REVIEW_COUNT = 200


def measure_median_s(function: Callable[[], object], round_count: int = 5) -> float:
    durations_s = []
    for _ in range(round_count):
        started_at = time.perf_counter()
        function()
        durations_s.append(time.perf_counter() - started_at)
    return statistics.median(durations_s)


def make_noise_image(size_px: int, grain_px: int) -> Image.Image:
    """Returns a square image whose JPEG is about as large as a photograph's."""
    cell_count = size_px // grain_px
    pixels = np.random.default_rng(0).integers(0, 255, (cell_count, cell_count, 3), dtype=np.uint8)
    return Image.fromarray(pixels).resize((size_px, size_px))


def measure_web_ui_loading(ground: GroundStation) -> dict[str, float]:
    results = {}
    with launch_chromium() as browser:
        for view, selector in SELECTORS_BY_VIEW.items():
            durations_s = []
            for _ in range(5):
                with contextlib.closing(BrowserTab(browser, f"{ground.url}/#{view}")) as tab:
                    script = f"() => document.querySelector('{selector}') && performance.now()"
                    durations_s.append(tab.page.wait_for_function(script).json_value() / 1e3)
            results[f"web UI, {view}"] = statistics.median(durations_s)
    return results


def measure_ground_station(finding_count: int) -> dict[str, float]:
    """Returns each measurement by its row label."""
    parcels = [make_report(number) for number in range(finding_count)]
    parcels += [make_tower_result(index) for index in range(finding_count // 10)]
    for kind, image in {"THUMBNAIL": make_noise_image(96, 24), "CROP": make_noise_image(384, 6)}.items():
        jpeg = make_evidence_image(0, kind, image).photo.jpeg
        parcels += [make_evidence_image(number, kind, jpeg=jpeg) for number in range(finding_count)]
    with contextlib.closing(GroundStation(PYLONWATCH_LOG=QUIET_LOG_FILTER)) as ground:
        results = {
            "ingest, with two images each": measure_median_s(partial(ground.deliver_parcels, *parcels), round_count=1)
        }
        for number in range(min(finding_count, REVIEW_COUNT)):
            ground.put_review(number, "confirmed")
        # A drone's computer has no browser.
        if shutil.which("chromium"):
            results |= measure_web_ui_loading(ground)
        for name in EXPORT_FILES:
            results[f"{name}, over HTTP"] = measure_median_s(partial(ground.send_request, f"/export/{name}"))
            flags = ["--of=towers"] if name.startswith("towers") else []
            results[f"{name}, by export"] = measure_median_s(
                partial(run_cli, "export", "--data-dir=ground", "-o", name, *flags)
            )
        results["station's resident MB"] = ground.get_resident_mb()
    return results


def measure_scaling(_inputs: Inputs) -> None:
    columns = []
    for finding_count in FINDING_COUNTS:
        os.chdir(tempfile.mkdtemp(dir="."))
        columns.append(measure_ground_station(finding_count))
        os.chdir("..")
    small, large = columns
    print_header("`ground` and `export`, in seconds", *(f"{count} findings" for count in FINDING_COUNTS), "Ratio")
    for label in small:
        print_row(label, f"{small[label]:.2f}", f"{large[label]:.2f}", f"{large[label] / small[label]:.1f}")
