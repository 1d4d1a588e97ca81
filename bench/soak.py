"""Soak test at 1080p with recurring faults: measures notification and recovery times, and resource growth."""

import argparse
import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

from support.autopilot import FaultInjectingAutopilot
from support.binary import export_findings, get_status, run_cli, write_config
from support.clock import make_adjustable_clock_env, set_clock_offset
from support.disk import LoopDisk
from support.ground import QUIET_LOG_FILTER, GroundStation
from support.polling import wait_until
from support.ports import find_free_port
from support.process import BackgroundProcess
from support.radio import FakeRadio

FAULT_DURATION_S = 7
PAUSE_BETWEEN_FAULTS_S = 23
MAX_RESIDENT_MB = 250
# Applies to both the notification of a fault and the recovery from it.
MAX_DELAY_S = 3
# Between the second quarter of the run and the last.
MAX_GROWTH = {"MB": 10, "threads": 2, "descriptors": 3}


@dataclass
class Fault:
    name: str
    activate: Callable[[], contextlib.AbstractContextManager[object]]
    """Returns a context in which the fault is present."""
    expected_statustext: str | None
    """None if the fault causes no notification, or disconnects the pilot."""
    notification_delays_s: list[float] = field(default_factory=list)
    recovery_delays_s: list[float] = field(default_factory=list)


@contextlib.contextmanager
def apply_temporarily(apply: Callable[[], object], revert: Callable[[], object]) -> Iterator[None]:
    apply()
    yield
    revert()


@contextlib.contextmanager
def keep_disk_full(disk: LoopDisk) -> Iterator[None]:
    """Refills the disk continuously, because the daemon frees space by deleting old files."""
    stop_event = threading.Event()

    def refill_until_stopped() -> None:
        while not stop_event.wait(0.02):
            disk.fill_free_space()

    disk.fill_free_space()
    thread = threading.Thread(target=refill_until_stopped)
    thread.start()
    yield
    stop_event.set()
    thread.join()
    disk.release_free_space()


class LoopingCamera:
    """Sends a pre-encoded rendered flight over RTP in a loop."""

    def __init__(self, frame_rate: int) -> None:
        self.url = f"rtp://127.0.0.1:{find_free_port()}"
        config_flag = write_config(f"simulate = {{ size = [1920, 1080], frame_rate = {frame_rate} }}")
        run_cli("simulate", config_flag, "--out=flight", "--flight=pass", "--seed=10004")
        encode = "ffmpeg -v error -i flight/flight.mp4 -preset veryfast -tune zerolatency -x264-params repeat-headers=1"
        subprocess.run(f"{encode} -crf 27 -g {frame_rate} moving.mp4".split(), check=True)
        subprocess.run(f"{encode} -qp 35 -g 1 -vf loop=-1:1 -frames:v {frame_rate} frozen.mp4".split(), check=True)
        self.process: subprocess.Popen[bytes] | None = None

    def send_video(self, name: str = "moving") -> None:
        """`name` is "moving" or "frozen"."""
        self.close()
        command = f"ffmpeg -v error -re -stream_loop -1 -i {name}.mp4 -c copy -f rtp {self.url}"
        self.process = subprocess.Popen(command.split(), stdout=subprocess.DEVNULL, stdin=subprocess.DEVNULL)

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None


def make_faults(camera: LoopingCamera, autopilot: FaultInjectingAutopilot, disk: LoopDisk) -> list[Fault]:
    def clear_flag(attribute: str) -> contextlib.AbstractContextManager[None]:
        return apply_temporarily(
            lambda: setattr(autopilot, attribute, False), lambda: setattr(autopilot, attribute, True)
        )

    def unplug_serial_adapter() -> None:
        autopilot.schedule_call(autopilot.transport.remove_serial_device)

    disconnect_camera = partial(apply_temporarily, camera.close, camera.send_video)
    freeze_camera = partial(apply_temporarily, lambda: camera.send_video("frozen"), camera.send_video)
    shift_clock = partial(apply_temporarily, lambda: set_clock_offset("+10y"), lambda: set_clock_offset("-50y"))
    disconnect_serial = partial(apply_temporarily, unplug_serial_adapter, autopilot.transport.restore_serial_device)
    return [
        Fault("camera unplugged", disconnect_camera, "Inspection blind"),
        Fault("GPS lost", lambda: clear_flag("has_fix"), "Inspection has no position"),
        Fault("disk full", lambda: keep_disk_full(disk), "Inspection cannot save"),
        Fault("camera frozen", freeze_camera, "Inspection blind"),
        Fault("autopilot rebooted", lambda: clear_flag("is_powered"), None),
        Fault("clock jumped", shift_clock, None),
        Fault("serial adapter unplugged", disconnect_serial, None),
        Fault("disk stalled", disk.block_writes, None),
    ]


def inject_fault(fault: Fault, autopilot: FaultInjectingAutopilot, data_dir_flag: str) -> None:
    """Activates `fault` for FAULT_DURATION_S and appends the measured delays to it."""
    autopilot.received.clear()
    with fault.activate():
        started_at = time.monotonic()
        time.sleep(FAULT_DURATION_S)
    ended_at = time.monotonic()
    if fault.expected_statustext:
        messages = autopilot.get_statustext_messages(fault.expected_statustext)
        notified_at = autopilot.started_at + messages[0].arrival_s if messages else float("inf")
        fault.notification_delays_s.append(notified_at - started_at)

    def has_recovered() -> bool:
        time.sleep(0.1)
        status = get_status(data_dir_flag)
        return bool(status["radio"]["is_open"]) and set(status["faults"]) <= {"unacknowledged"}

    wait_until(has_recovered)
    fault.recovery_delays_s.append(time.monotonic() - ended_at)
    time.sleep(PAUSE_BETWEEN_FAULTS_S)


def format_median_and_max(delays_s: list[float]) -> str:
    if not delays_s:
        return " " * 12
    return f"{statistics.median(delays_s):6.1f}{max(delays_s):6.1f}"


def check_delays(faults: list[Fault]) -> bool:
    """Prints the delays and returns whether all are within MAX_DELAY_S."""
    print(f"{'Seconds, median and worst':28}{'Count':>6}{'Notified':>12}{'Recovered':>12}")
    all_delays_s = []
    for fault in faults:
        notification = format_median_and_max(fault.notification_delays_s)
        recovery = format_median_and_max(fault.recovery_delays_s)
        print(f"{fault.name:28}{len(fault.recovery_delays_s):6}{notification}{recovery}")
        all_delays_s += fault.notification_delays_s + fault.recovery_delays_s
    return max(all_delays_s) <= MAX_DELAY_S


def check_resource_usage(samples: list[dict[str, float]], peak_mb: float) -> bool:
    """Prints the resource usage and returns whether it is within MAX_RESIDENT_MB and MAX_GROWTH."""
    print(f"peak {peak_mb:.0f} MB")
    is_within_limits = peak_mb < MAX_RESIDENT_MB
    quarter_length = len(samples) // 4
    for resource, max_growth in MAX_GROWTH.items():
        values = [sample[resource] for sample in samples]
        early_median = statistics.median(values[quarter_length : 2 * quarter_length])
        late_median = statistics.median(values[-quarter_length:])
        print(f"{resource}: {early_median:.0f} in the second quarter, {late_median:.0f} in the last")
        if late_median - early_median > max_growth:
            is_within_limits = False
    return is_within_limits


def run_soak_test(duration_minutes: float, frame_rate: int, stack: contextlib.ExitStack) -> bool:
    """Returns whether every measurement is within its limit."""
    camera = stack.enter_context(closing(LoopingCamera(frame_rate)))
    disk = stack.enter_context(closing(LoopDisk(size_mb=300)))
    ground = stack.enter_context(closing(GroundStation(PYLONWATCH_LOG=QUIET_LOG_FILTER)))
    radio = FakeRadio(ground.radio_address, loss_probability=0.1)
    autopilot = stack.enter_context(closing(FaultInjectingAutopilot(radio=radio)))
    set_clock_offset("-50y")
    environment = make_adjustable_clock_env() | {"FAKETIME_CACHE_DURATION": "1"}
    data_dir_flag = f"--data-dir={disk.data_dir}"
    config_flag = write_config("camera.horizontal_fov_deg = 70\nstore = { quota_mb = 20, min_free_mb = 0 }")
    link_flags = (f"--source={camera.url}", f"--mavlink={autopilot.address}", f"--ground={ground.url}")
    faults = make_faults(camera, autopilot, disk)
    samples = []
    camera.send_video()
    with contextlib.redirect_stdout(sys.stderr):
        daemon = BackgroundProcess("run", config_flag, data_dir_flag, *link_flags, "--provider=cpu", **environment)
        stack.callback(daemon.close)
        daemon.wait_for_log("Inspection ready")
        time.sleep(10)
        deadline = time.monotonic() + 60 * duration_minutes
        for fault in itertools.cycle(faults):
            if time.monotonic() >= deadline:
                break
            inject_fault(fault, autopilot, data_dir_flag)
            sample = {
                "MB": daemon.get_resident_mb(),
                "threads": daemon.count_threads(),
                "descriptors": daemon.count_file_descriptors(),
            }
            samples.append(sample)
            print(fault.name, fault.notification_delays_s[-1:], fault.recovery_delays_s[-1:], sample)
        frames = get_status(data_dir_flag)["frames"]
        peak_mb = daemon.get_peak_resident_mb()
        daemon.stop()

    print(f"{duration_minutes:g} minutes, {frames['analysed']} frames analysed, {frames['dropped']} dropped")
    print(f"{len(export_findings(disk.data_dir))} findings, {len(export_findings('ground'))} on the ground")
    delays_passed = check_delays(faults)
    resources_passed = check_resource_usage(samples, peak_mb)
    return delays_passed and resources_passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60, help="duration; every fault occurs once in 4 minutes")
    parser.add_argument("--frame-rate", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temp_dir, contextlib.ExitStack() as stack:
        os.chdir(temp_dir)
        has_passed = run_soak_test(options.minutes, options.frame_rate, stack)
    if not has_passed:
        sys.exit(f"a limit was exceeded: {MAX_DELAY_S=}, {MAX_RESIDENT_MB=}, {MAX_GROWTH=}")


if __name__ == "__main__":
    main()
