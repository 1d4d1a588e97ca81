"""Runs commands in interleaved rounds and prints their throughput relative to a baseline."""

import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from table import print_header, print_row

Command = Sequence[str | Path]


@dataclass
class BenchmarkCase:
    name: str
    command: Command
    image_count: int
    # If true, the rate is parsed from the output and excludes start-up. Otherwise the whole process is timed.
    prints_rate: bool = False
    # Images per second in each round.
    rates: list[float] = field(default_factory=list)
    peak_mb: float = 0

    def run_round(self) -> None:
        """Runs the command in an empty directory, so that it does not find the store of an earlier round."""
        with tempfile.TemporaryDirectory() as directory:
            # GNU time measures the peak memory, because a direct child's maxrss starts at this process's size.
            command = ["time", "--format=%M", "--output=peak", *self.command]
            started_at = time.perf_counter()
            result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, cwd=directory)
            elapsed_s = time.perf_counter() - started_at
            if result.returncode:
                raise SystemExit(f"{self.name} failed:\n{result.stdout[-2000:]}")
            peak_kb = int(Path(directory, "peak").read_text())
        self.peak_mb = max(self.peak_mb, peak_kb / 1024)
        if self.prints_rate:
            printed_rates = re.findall(r"([\d.]+) frames/s", result.stdout)
            self.rates.append(float(printed_rates[-1]))
        else:
            self.rates.append(self.image_count / elapsed_s)

    @property
    def median_rate(self) -> float:
        return statistics.median(self.rates)

    @property
    def ms_per_image(self) -> float:
        return 1e3 / self.median_rate


def find_fastest(cases: Sequence[BenchmarkCase]) -> BenchmarkCase:
    return max(cases, key=lambda case: case.median_rate)


def run_comparison(
    title: str,
    round_count: int,
    cases: Sequence[BenchmarkCase],
    baselines: Sequence[BenchmarkCase],
    *extra_cases: BenchmarkCase,
) -> None:
    """Prints a table with ratios to the fastest of `baselines`, or to the first of `cases` if there are none."""
    all_cases = [*cases, *baselines, *extra_cases]
    for _ in range(round_count):
        for case in all_cases:
            case.run_round()
    baseline = find_fastest(baselines) if baselines else cases[0]
    print_header(f"{title}; medians of {round_count}", "Images/s", "Range", "ms each", "Ratio", "Peak MB")
    for case in all_cases:
        print_row(
            f"{case.name} (without start-up)" if case.prints_rate else case.name,
            f"{case.median_rate:.1f}",
            f"{min(case.rates):.1f} to {max(case.rates):.1f}",
            f"{case.ms_per_image:.2f}",
            f"{case.median_rate / baseline.median_rate:.2f}",
            f"{case.peak_mb:.0f}",
        )
