"""Fake cameras: GStreamer test sources, and RTSP and RTP senders on loopback."""

import itertools
import socket
import subprocess
import threading
import time
from pathlib import Path

from support.ports import find_free_port

ENCODERS = {"h264": "x264enc", "h265": "x265enc log-level=none"}


def make_test_source(pattern):
    """Returns a --source value for a live `videotestsrc` with `pattern`."""
    return (
        f"gst:videotestsrc is-live=true pattern={pattern} ! video/x-raw,format=I420,width=320,height=240,framerate=10/1"
    )


# Gray noise: it changes in every frame, and the stub model detects nothing in it.
NOISE_SOURCE = make_test_source("snow")
# Noise between two shades of red, which the stub model detects as a defect. A solid color would count as frozen.
DEFECT_PATTERN = "snow foreground-color=0xffff3030 background-color=0xffd00000"
DEFECT_SOURCE = make_test_source(DEFECT_PATTERN)


def make_defect_pipeline(codec="h264", width=320, height=240):
    """Returns a GStreamer pipeline that produces red video as RTP packets."""
    caps = f"video/x-raw,format=I420,width={width},height={height},framerate=15/1"
    encoder = f"{ENCODERS[codec]} tune=zerolatency speed-preset=ultrafast key-int-max=10"
    return f"videotestsrc is-live=true pattern={DEFECT_PATTERN} ! {caps} ! {encoder} ! rtp{codec}pay config-interval=-1"


class RtspCamera:
    """An RTSP server at `url`, which is down until `serve_pipeline` is called."""

    def __init__(self):
        self.port = find_free_port(socket.SOCK_STREAM)
        self.url = f"rtsp://127.0.0.1:{self.port}/main.264"
        self.process = None

    def serve_pipeline(self, pipeline):
        """Starts or restarts the server with `pipeline`, which must end in an RTP payloader."""
        self.close()
        script = Path(__file__).with_name("rtsp_server.py")
        self.process = subprocess.Popen(["/usr/bin/python3", script, str(self.port), pipeline], stdout=subprocess.PIPE)
        assert self.process.stdout.readline() == b"listening\n"

    def close(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None


class RtpCamera:
    """Sends red video to `url`."""

    def __init__(self, codec, port=None):
        self.port = port or find_free_port()
        self.url = f"rtp://127.0.0.1:{self.port}?codec={codec}"
        command = f"gst-launch-1.0 -q {make_defect_pipeline(codec)} ! udpsink host=127.0.0.1 port={self.port}"
        self.process = subprocess.Popen(command.split())

    def close(self):
        self.process.kill()
        self.process.wait()


class FaultInjectingCamera:
    """Sends the images from `draw_frame(index)` to `url` over RTP.

    Clear `is_connected` to stop sending. Set `is_frozen` to repeat the last frame index.
    """

    def __init__(self, draw_frame, frame_rate=10):
        port = find_free_port()
        self.url = f"rtp://127.0.0.1:{port}"
        self.is_connected = True
        self.is_frozen = False
        self._draw_frame = draw_frame
        self._frame_rate = frame_rate
        self._is_running = True
        width, height = draw_frame(0).size
        # Intra-only coding at a constant quantizer, so that identical images decode identically.
        pipeline = (
            f"fdsrc ! rawvideoparse format=rgb width={width} height={height} framerate={frame_rate}/1 ! videoconvert "
            "! video/x-raw,format=I420 ! x264enc tune=zerolatency speed-preset=ultrafast key-int-max=1 pass=quant "
            f"quantizer=30 ! rtph264pay config-interval=-1 ! udpsink host=127.0.0.1 port={port} sync=false"
        )
        self.process = subprocess.Popen(["gst-launch-1.0", "-q", *pipeline.split()], stdin=subprocess.PIPE)
        self._thread = threading.Thread(target=self._send_frames)
        self._thread.start()

    def _send_frames(self):
        started_at = time.monotonic()
        frame_index = 0
        for tick in itertools.count():
            if not self._is_running:
                return
            time.sleep(max(0, started_at + tick / self._frame_rate - time.monotonic()))
            if not self.is_frozen:
                frame_index += 1
            if self.is_connected:
                self.process.stdin.write(self._draw_frame(frame_index).tobytes())
                self.process.stdin.flush()

    def close(self):
        self._is_running = False
        self._thread.join()
        self.process.kill()
        self.process.communicate()
