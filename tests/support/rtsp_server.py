"""Serves a GStreamer pipeline on loopback: rtsp_server.py PORT PIPELINE. Requires the system Python, for `gi`."""

import sys

import gi

gi.require_version("Gst", "1.0")
gi.require_version("GstRtspServer", "1.0")
from gi.repository import GLib, Gst, GstRtspServer  # noqa: E402

Gst.init(None)
factory = GstRtspServer.RTSPMediaFactory()
factory.set_launch(f"( {sys.argv[2]} name=pay0 )")
server = GstRtspServer.RTSPServer(address="127.0.0.1", service=sys.argv[1])
server.get_mount_points().add_factory("/main.264", factory)
assert server.attach()
print("listening", flush=True)
GLib.MainLoop().run()
