"""Live video sources: reconnection, codecs, and frame dropping under overload."""

import signal
import time

import pytest

from support.binary import run_detect, write_config
from support.cameras import DEFECT_PATTERN, RtpCamera, RtspCamera, make_defect_pipeline
from support.polling import wait_until
from support.scenes import draw_scene, save_video
from support.stub_model import add_latency, save_stub_model


@pytest.fixture
def autopilot(start_autopilot):
    return start_autopilot()


def test_rtsp_recovers_from_each_fault_without_leaking_threads_or_descriptors(autopilot, start_daemon, auto_close):
    camera = auto_close(RtspCamera())
    daemon = start_daemon(autopilot, source=camera.url.replace("//", "//pilot:secret@"))
    daemon.wait_for_log("is down")
    camera.serve_pipeline(make_defect_pipeline())
    daemon.wait_for_log("is up at 320x240")
    daemon.wait_for_log("Defect 1")
    thread_count = daemon.count_threads()
    descriptor_count = daemon.count_file_descriptors()

    for connection_count in (2, 3, 4):
        camera.serve_pipeline(make_defect_pipeline())
        daemon.wait_for_log("is up at 320x240", count=connection_count)

    disconnection_count = len(daemon.search_log("is down"))
    camera.process.send_signal(signal.SIGSTOP)
    daemon.wait_for_log("is down", count=disconnection_count + 1)
    time.sleep(4)
    camera.process.send_signal(signal.SIGCONT)
    daemon.wait_for_log("is up at 320x240", count=5)

    camera.serve_pipeline(make_defect_pipeline(width=480, height=272))
    daemon.wait_for_log("is up at 480x272")
    # GLib keeps idle threads for 15 s.
    wait_until(
        lambda: daemon.count_threads() <= thread_count + 1 and daemon.count_file_descriptors() <= descriptor_count + 1
    )
    daemon.stop()
    assert daemon.search_log("Inspection blind")
    assert not daemon.search_log("secret")


def test_rtsp_source_can_switch_from_h265_to_h264(autopilot, start_daemon, auto_close):
    camera = auto_close(RtspCamera())
    camera.serve_pipeline(make_defect_pipeline("h265"))
    daemon = start_daemon(autopilot, source=camera.url)
    daemon.wait_for_log("Defect 1")
    camera.serve_pipeline(make_defect_pipeline("h264", width=352, height=288))
    daemon.wait_for_log("is up at 352x288")
    daemon.wait_for_log("Defect 2")


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_rtp_is_decoded(codec, autopilot, start_daemon, auto_close):
    camera = auto_close(RtpCamera(codec))
    daemon = start_daemon(autopilot, source=camera.url)
    daemon.wait_for_log("Defect 1")


def test_rtp_sender_restart_is_detected_before_stall_timeout(autopilot, start_daemon, auto_close):
    camera = auto_close(RtpCamera("h264"))
    daemon = start_daemon(autopilot, write_config("camera.stall_timeout_s = 600"), source=camera.url)
    for connection_count in (1, 2, 3):
        daemon.wait_for_log("is up", count=connection_count)
        camera.close()
        camera = auto_close(RtpCamera("h264", camera.port))


def test_custom_pipeline_is_restarted_after_end_of_stream(autopilot, start_daemon):
    pipeline = (
        f"videotestsrc pattern={DEFECT_PATTERN} num-buffers=20 ! video/x-raw,format=YUY2,framerate=20/1 ! appsink"
    )
    daemon = start_daemon(autopilot, source=pipeline)
    daemon.wait_for_log("Defect 1")
    daemon.wait_for_log("is up", count=2)


@pytest.mark.usefixtures("cpu_lock")
def test_slow_detector_drops_live_frames_but_not_file_frames(autopilot, start_daemon):
    model = save_stub_model("slow.onnx", postprocess=add_latency)
    source = "gst:videotestsrc is-live=true pattern=snow ! video/x-raw,format=I420,width=1280,height=720"
    daemon = start_daemon(autopilot, source=source, model=model)
    daemon.wait_for_log("Inspection ready")
    time.sleep(2)
    initial_resident_mb = daemon.get_resident_mb()
    time.sleep(8)
    # An unbounded queue would have grown by 300 MB, and its oldest frame would be about 8 s old.
    assert daemon.get_resident_mb() < initial_resident_mb + 40
    daemon.stop()
    summary = daemon.search_log(r"(\d+) frames analysed and (\d+) dropped.* (\d+) ms")[0]
    analyzed_count, dropped_count, max_frame_age_ms = map(int, summary.groups())
    assert dropped_count > analyzed_count > 0
    assert analyzed_count + dropped_count > 200
    assert max_frame_age_ms < 3000

    video = save_video("clip.mp4", [draw_scene()] * 15)
    frames = run_detect("--model", model, "--no-close-look", video)
    assert [frame["frame"] for frame in frames] == list(range(15))
