"""Waits for a condition that another process or thread makes true."""

import time


def wait_until(condition, timeout_s=40, interval_s=0.02):
    """Calls `condition` every `interval_s` and returns its first truthy result."""
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timeout: the condition is still false after {timeout_s} s"
        time.sleep(interval_s)
    return result
