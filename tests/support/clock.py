"""Fakes a process's wall clock with libfaketime. The monotonic clock is unaffected."""

import os
from pathlib import Path

# The dynamic loader expands $LIB.
LIBFAKETIME_ENV = {"LD_PRELOAD": "/usr/$LIB/faketime/libfaketime.so.1", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
# The environment of a computer that has booted without a real-time clock battery.
CLOCK_1970_ENV = LIBFAKETIME_ENV | {"FAKETIME": "@1970-01-01 00:00:05"}
OFFSET_FILE = "clock-offset"


def make_adjustable_clock_env():
    """Returns the environment for a process whose clock follows `set_clock_offset`."""
    return LIBFAKETIME_ENV | {"FAKETIME_TIMESTAMP_FILE": os.path.abspath(OFFSET_FILE)}


def set_clock_offset(offset):
    """Atomically sets the `offset` from real time, in libfaketime's syntax, such as "+10y"."""
    temporary_file = Path(f"{OFFSET_FILE}.tmp")
    temporary_file.write_text(offset)
    temporary_file.replace(OFFSET_FILE)
