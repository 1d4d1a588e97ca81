"""The autopilot's end of a serial, TCP or UDP connection to the daemon."""

import contextlib
import os
import select
import socket
import tty
from pathlib import Path

from support.ports import find_free_port

# A symbolic link to the pseudo-terminal, in the working directory.
SERIAL_DEVICE = "tty"


class Transport:
    """`kind` is the daemon's address scheme (serial, tcpout, udpin or udpout); `address` is its --mavlink value."""

    def __init__(self, kind):
        self.kind = kind
        self._connection = None
        self._listener = None
        self._daemon_udp_address = None
        if kind == "serial":
            self.address = f"serial:{Path(SERIAL_DEVICE).absolute()}:921600"
            self._open_pseudo_terminal()
        elif kind == "tcpout":
            self._listener = socket.create_server(("127.0.0.1", 0))
            self.address = f"tcpout:127.0.0.1:{self._listener.getsockname()[1]}"
        else:
            self._connection = socket.socket(type=socket.SOCK_DGRAM)
            self._connection.bind(("127.0.0.1", 0))
            if kind == "udpin":
                port = find_free_port()
                self._daemon_udp_address = ("127.0.0.1", port)
            else:
                port = self._connection.getsockname()[1]
            self.address = f"{kind}:127.0.0.1:{port}"

    def _open_pseudo_terminal(self):
        controller_fd, self._device_fd = os.openpty()
        tty.setraw(self._device_fd)
        os.set_blocking(controller_fd, False)
        self._connection = os.fdopen(controller_fd, "r+b", buffering=0)
        Path(SERIAL_DEVICE).unlink(missing_ok=True)
        Path(SERIAL_DEVICE).symlink_to(os.ttyname(self._device_fd))

    def disconnect(self):
        """Closes the current connection. The daemon can reconnect immediately."""
        self._connection.close()
        self._connection = None
        if self.kind == "serial":
            os.close(self._device_fd)
            self._open_pseudo_terminal()

    def remove_serial_device(self):
        """Disconnects and removes the device path, as unplugging a USB serial adapter does."""
        self.disconnect()
        os.rename(SERIAL_DEVICE, "unplugged")

    def restore_serial_device(self):
        os.rename("unplugged", SERIAL_DEVICE)

    def read(self, timeout_s):
        """Returns the bytes that arrive within `timeout_s`, if any. Accepts a pending TCP connection."""
        readable, _, _ = select.select([self._connection or self._listener], [], [], timeout_s)
        if not readable:
            return b""
        if self._connection is None:
            self._connection, _ = self._listener.accept()
            return b""
        if self.kind.startswith("udp"):
            data, self._daemon_udp_address = self._connection.recvfrom(4096)
            return data
        with contextlib.suppress(OSError):
            return os.read(self._connection.fileno(), 4096)
        return b""

    def write(self, data):
        """Sends `data`, or discards it if the daemon is not connected."""
        with contextlib.suppress(OSError):
            if self._daemon_udp_address:
                self._connection.sendto(data, self._daemon_udp_address)
            elif self._connection and self.kind != "udpout":
                os.write(self._connection.fileno(), data)
