"""Fixtures shared by the end-to-end tests."""

import contextlib
import fcntl
import os
import signal

import pytest

from support.autopilot import FakeAutopilot
from support.binary import ROOT, export_findings, run_cli
from support.cameras import NOISE_SOURCE
from support.disk import CAN_MOUNT_LOOP_DEVICES, LoopDisk
from support.ground import GroundStation
from support.process import BackgroundProcess
from support.scenes import CENTERED_DEFECT_BOX, CENTERED_STRING_BOX, draw_scene, save_stills, save_video
from support.stub_model import save_stub_model

# A shell starts a background job with SIGINT ignored, which the binary under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def lock_cpu(tmp_path_factory):
    """A context manager that excludes the other workers. It keeps long inference on all cores apart from real-time
    tests, which would drop most of their frames."""

    @contextlib.contextmanager
    def lock():
        with open(tmp_path_factory.getbasetemp().parent / "cpu.lock", "w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)
            yield

    return lock


@pytest.fixture
def cpu_lock(lock_cpu):
    with lock_cpu():
        yield


@pytest.fixture(scope="session")
def shared_dir():
    """The directory of third-party images, logs and reference models, which are not in the repository."""
    directory = ROOT.parent / "shared"
    if not directory.is_dir():
        reason = "needs the data in ../shared"
        if os.environ.get("CI"):
            pytest.fail(reason)
        pytest.skip(reason)
    return directory


@pytest.fixture(scope="session")
def reference_model(shared_dir):
    """The path of a trained YOLOv8n export."""
    return shared_dir / "reference/yolov8n.onnx"


@pytest.fixture(scope="session")
def real_tlog(shared_dir):
    """The path of the telemetry log of a real ArduCopter flight."""
    return shared_dir / "data/telemetry/arducopter_real.tlog"


@pytest.fixture(scope="session")
def stub_model(tmp_path_factory):
    """The path of a model that detects blue as a string and red as a defect."""
    return save_stub_model(tmp_path_factory.mktemp("model") / "stub.onnx")


@pytest.fixture(scope="session")
def multi_string_model(tmp_path_factory):
    """The path of a `stub_model` that detects up to three strings side by side."""
    return save_stub_model(tmp_path_factory.mktemp("model") / "multi-string.onnx", max_string_count=3)


@pytest.fixture
def replay(multi_string_model):
    """A function that runs `replay` with `multi_string_model`, and returns the `CompletedProcess`."""
    return lambda *arguments: run_cli("replay", "--model", multi_string_model, *arguments)


@pytest.fixture(scope="session")
def defect_video(tmp_path_factory):
    """The path of a video of one defect on one string: 60 frames in 2 s."""
    return save_video(tmp_path_factory.mktemp("video") / "defect.mp4", [draw_scene()] * 60)


@pytest.fixture(scope="session")
def delayed_defect_video(tmp_path_factory):
    """The path of a video in which a centered defect appears after 3 s, when telemetry has been received."""
    healthy = draw_scene(strings=[CENTERED_STRING_BOX], defects=[])
    defective = draw_scene(strings=[CENTERED_STRING_BOX], defects=[CENTERED_DEFECT_BOX])
    path = tmp_path_factory.mktemp("video") / "delayed.mp4"
    return save_video(path, [healthy] * 30 + [defective] * 10, frame_rate=10)


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def auto_close():
    """A function that returns its argument and calls that object's `close()` at teardown."""
    with contextlib.ExitStack() as stack:
        yield lambda resource: stack.enter_context(contextlib.closing(resource))


@pytest.fixture
def start_process(auto_close):
    """A function that starts a `BackgroundProcess`, which is killed at teardown."""
    return lambda *arguments, **environment: auto_close(BackgroundProcess(*arguments, **environment))


@pytest.fixture
def start_daemon(start_process, stub_model):
    """A function that starts `pylonwatch run`, connected to `autopilot`."""

    def start(autopilot, *flags, source=NOISE_SOURCE, model=stub_model, **environment):
        return start_process(
            "run", *flags, "--source", source, "--mavlink", autopilot.address, "--model", model, **environment
        )

    return start


@pytest.fixture
def start_ground(auto_close):
    """A function that starts a `GroundStation`, which is killed at teardown."""
    return lambda *arguments, **options: auto_close(GroundStation(*arguments, **options))


@pytest.fixture
def ground(start_ground):
    return start_ground()


@pytest.fixture
def start_autopilot(auto_close):
    """A function that starts a `FakeAutopilot`, which is stopped at teardown."""
    return lambda *arguments, **options: auto_close(FakeAutopilot(*arguments, **options))


@pytest.fixture
def disk(auto_close):
    if not CAN_MOUNT_LOOP_DEVICES:
        pytest.skip("needs root and loop devices")
    return auto_close(LoopDisk())


@pytest.fixture
def record_findings(stub_model):
    """A function that stores `count` undelivered findings in the default data directory."""

    def record(count):
        save_stills(count)
        run_cli("replay", "stills", "--model", stub_model)
        assert len(export_findings()) == count

    return record
