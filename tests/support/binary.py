"""Runs pylonwatch commands to completion and parses their output."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("PYLONWATCH_BINARY", ROOT / "target/debug/pylonwatch"))
NON_ERROR_LOG_LEVELS = {"INFO", "WARN"}


def run_cli(*arguments, exit_code=0, **subprocess_options):
    """Runs the binary, asserts its `exit_code`, and returns the `CompletedProcess`."""
    command = [BINARY, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **subprocess_options)
    assert result.returncode == exit_code, result.stderr
    return result


def run_expecting_error(*arguments, **subprocess_options):
    """Asserts that the command fails with exactly one `error:` line, and returns that line."""
    stderr = run_cli(*arguments, exit_code=1, **subprocess_options).stderr
    lines = [line for line in stderr.splitlines() if line[:5].strip() not in NON_ERROR_LOG_LEVELS]
    assert len(lines) == 1, lines
    assert lines[0].startswith("error: "), lines
    return lines[0]


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def run_detect(*arguments, **subprocess_options):
    """Returns one `detect --json` record per frame."""
    return parse_json_lines(run_cli("detect", "--json", *arguments, **subprocess_options).stdout)


def export_findings(data_dir="pylonwatch-data"):
    """Returns the findings stored in `data_dir` as GeoJSON features."""
    return json.loads(run_cli("export", "--data-dir", data_dir, "--format", "geojson").stdout)["features"]


def export_properties(*flags):
    """Returns the columns of each row of `export`: of each finding, or of each tower with --of=towers."""
    features = json.loads(run_cli("export", "--format=geojson", *flags).stdout)["features"]
    return [feature["properties"] for feature in features]


def get_coverage(*flags):
    """Returns one `coverage --json` record per tower."""
    return parse_json_lines(run_cli("coverage", "--json", *flags).stdout)


def get_verdicts(*flags):
    """Returns the `verdict` of each tower by its name, which must be unique."""
    towers = get_coverage(*flags)
    verdicts = {tower["tower"]: tower["verdict"] for tower in towers}
    assert len(verdicts) == len(towers), towers
    return verdicts


def get_status(*flags):
    """Returns the running daemon's `status --json`."""
    return json.loads(run_cli("status", "--json", *flags).stdout)


def write_config(toml_text):
    """Writes settings.toml in the working directory and returns the flag that selects it."""
    Path("settings.toml").write_text(toml_text)
    return "--config=settings.toml"


def find_runtime_library(name):
    """Returns the ONNX Runtime library that `make test-setup` installs in `.venv/{name}-runtime`."""
    [library] = (ROOT / f".venv/{name}-runtime/onnxruntime/capi").glob("libonnxruntime.so*")
    return library
