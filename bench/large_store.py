"""The cost of deliveries and reviews in a large store, relative to an empty one, while a client polls for changes.

It needs no baselines: PYLONWATCH_BINARY=$PWD/target/release/pylonwatch PYTHONPATH=tests python bench/large_store.py
"""

import argparse
import json
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from network_model import (
    FINDINGS_PER_INSPECTED_TOWER,
    Tower,
    generate_towers,
    make_tower_parcels,
    write_format_2_store,
    write_tower_list,
)
from runner import BenchmarkCase
from support.binary import BINARY
from support.ground import QUIET_LOG_FILTER, GroundStation, make_review_event
from support.review_client import serve_data_dir
from table import print_header, print_row

FINDING_COUNT = 100_000
TOWER_COUNT = 200_000
# Each tower takes four messages.
DELIVERED_TOWER_COUNT = 1000
REVIEW_COUNT = 200
POLL_TIMEOUT_S = 120
MAX_COST_RATIO = 2

Row = dict[str, Any]


class PollingClient:
    """Follows `GET /api/state` as the page does. The constructor loads the full snapshot."""

    def __init__(self, ground: GroundStation) -> None:
        self.ground = ground
        started_at = time.perf_counter()
        body = ground.get_body("/api/state")
        self.snapshot_s = time.perf_counter() - started_at
        self.snapshot_byte_count = len(body)
        state = json.loads(body)
        self.cursor = state["cursor"]
        self.finding_count = len(state["findings"])

    def poll_findings(self, predicate: Callable[[Row], bool], count: int) -> tuple[list[Row], int]:
        """Polls until `count` changed findings satisfy `predicate`. Returns them, and the number of bytes received."""
        deadline = time.monotonic() + POLL_TIMEOUT_S
        rows_by_id: dict[str, Row] = {}
        byte_count = 0
        while len(rows_by_id) < count:
            assert time.monotonic() < deadline, f"timeout: {len(rows_by_id)} of {count} findings reached the client"
            body = self.ground.get_body(f"/api/state?after={self.cursor}")
            byte_count += len(body)
            state = json.loads(body)
            self.cursor = state["cursor"]
            for finding_id in state["removed"]:
                rows_by_id.pop(finding_id, None)
            rows_by_id |= {row["id"]: row for row in state["findings"] if predicate(row)}
        return list(rows_by_id.values()), byte_count


def measure_updates(client: PollingClient, towers: Sequence[Tower]) -> dict[str, float]:
    """Delivers an inspection of `towers`, then reviews. Each time lasts until the client has received the changes."""
    parcels = [parcel for tower in towers for parcel in make_tower_parcels(tower)]
    with ThreadPoolExecutor(1) as executor:
        started_at = time.perf_counter()
        # Only the delivered findings have a thumbnail.
        polling = executor.submit(client.poll_findings, lambda row: bool(row["thumbnail"]), len(towers))
        errors = set(client.ground.deliver_parcels(*parcels))
        assert errors == {""}, errors
        rows, delivery_byte_count = polling.result()
        delivery_s = time.perf_counter() - started_at

    reviewed_rows = rows[:REVIEW_COUNT]
    review_byte_count = 0
    started_at = time.perf_counter()
    for row in reviewed_rows:
        status = client.ground.post_reviews(make_review_event(row, "review", "confirmed"))
        assert status == 204, status
        review_byte_count += client.poll_findings(lambda changed: changed["review"] == "confirmed", 1)[1]
    review_s = time.perf_counter() - started_at
    return {
        f"Deliver {len(parcels)} messages, s": delivery_s,
        "Sent to the page for them, MB": delivery_byte_count / 1e6,
        "One review, ms": 1e3 * review_s / len(reviewed_rows),
        "Sent to the page for it, kB": review_byte_count / 1e3 / len(reviewed_rows),
    }


def print_command_cost(name: str, *arguments: str | Path) -> None:
    case = BenchmarkCase(name, [BINARY, *arguments], image_count=1)
    case.run_round()
    print_row(name, f"{1 / case.median_rate:.2f}", f"{case.peak_mb:.0f}")


def measure_empty_store(directory: Path, towers: Sequence[Tower]) -> dict[str, float]:
    """The tower list holds only `towers`."""
    directory.mkdir()
    write_tower_list(directory / "towers.csv", towers)
    towers_flag = f"--towers={directory / 'towers.csv'}"
    with serve_data_dir(directory / "data", towers_flag, PYLONWATCH_LOG=QUIET_LOG_FILTER) as ground:
        return measure_updates(PollingClient(ground), towers)


def measure_large_store(
    directory: Path, round_count: int, finding_count: int = FINDING_COUNT, tower_count: int = TOWER_COUNT
) -> None:
    """`directory` must be absolute. Each round delivers a second inspection of other towers that have findings."""
    towers = generate_towers(tower_count)
    inspected_towers = towers[: finding_count // FINDINGS_PER_INSPECTED_TOWER]
    batch_size = min(DELIVERED_TOWER_COUNT, len(inspected_towers) // round_count)
    data_dir = directory / "large"
    write_format_2_store(data_dir, inspected_towers)
    write_format_2_store(directory / "empty", [])
    write_tower_list(directory / "network.csv", towers)
    data_dir_flag = f"--data-dir={data_dir}"
    towers_flag = f"--towers={directory / 'network.csv'}"
    size_text = f"{FINDINGS_PER_INSPECTED_TOWER * len(inspected_towers)} findings and {tower_count} towers"

    print_header(f"Commands with {size_text}, without images", "Seconds", "Peak MB")
    # Importing an empty store only opens, and so migrates, the destination.
    print_command_cost("Migration from format 2", "import", directory / "empty", data_dir_flag)
    for rows in ("findings", "towers"):
        print_command_cost(f"`export` of {rows}", "export", f"--of={rows}", "-o", "out.csv", data_dir_flag, towers_flag)
    for name in ("`import` into an empty store", "The same `import` again"):
        print_command_cost(name, "import", data_dir, f"--data-dir={directory / 'imported'}")

    empty_rounds = []
    large_rounds = []
    started_at = time.perf_counter()
    with serve_data_dir(data_dir, towers_flag, PYLONWATCH_LOG=QUIET_LOG_FILTER) as ground:
        startup_s = time.perf_counter() - started_at
        client = PollingClient(ground)
        assert client.finding_count == FINDINGS_PER_INSPECTED_TOWER * len(inspected_towers), client.finding_count
        for index in range(round_count):
            batch = inspected_towers[index * batch_size : (index + 1) * batch_size]
            empty_rounds.append(measure_empty_store(directory / f"empty-{index}", batch))
            large_rounds.append(measure_updates(client, batch))
        peak_mb = ground.get_peak_resident_mb()

    title = f"`ground` with a polling client; medians of {round_count}"
    print_header(title, "Empty store", size_text, f"Ratio, at most {MAX_COST_RATIO}")
    for label in empty_rounds[0]:
        empty, large = (statistics.median(row[label] for row in rounds) for rounds in (empty_rounds, large_rounds))
        print_row(label, f"{empty:.2f}", f"{large:.2f}", f"{large / empty:.2f}")
    print_header(f"`ground` with {size_text}", "Value")
    print_row("Start-up, s", f"{startup_s:.2f}")
    print_row("First snapshot, s", f"{client.snapshot_s:.2f}")
    print_row("First snapshot, MB", f"{client.snapshot_byte_count / 1e6:.1f}")
    print_row("Peak resident MB", f"{peak_mb:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--findings", type=int, default=FINDING_COUNT)
    parser.add_argument("--towers", type=int, default=TOWER_COUNT)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_dir:
        measure_large_store(Path(temp_dir), options.rounds, options.findings, options.towers)


if __name__ == "__main__":
    main()
