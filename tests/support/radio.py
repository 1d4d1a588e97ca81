"""Simulates the autopilot's MAVLink routing and a lossy telemetry radio between the daemon and the ground station."""

import contextlib
import random
import socket
import time

from support.telemetry import mavlink

# The autopilot drops forwarded frames when this many are queued.
MAX_QUEUED_FRAMES = 3
# 57,600 baud.
BYTES_PER_SECOND = 5760


class Channel:
    """One direction of the radio link."""

    def __init__(self, random_generator):
        self._random = random_generator
        self._queue = []
        # (arrival time, frame)
        self._in_transit = []
        self._busy_until = 0

    def enqueue_frame(self, frame):
        if len(self._queue) < MAX_QUEUED_FRAMES:
            self._queue.append(frame)

    def take_arrived_frames(self, loss_probability):
        """Transmits as many queued frames as the bandwidth allows, and returns those that have arrived."""
        now = time.monotonic()
        while self._queue and now >= self._busy_until:
            frame = self._queue.pop(0)
            self._busy_until = max(self._busy_until, now - 0.05) + len(frame) / BYTES_PER_SECOND
            if self._random.random() < loss_probability:
                continue
            is_duplicated = self._random.random() < loss_probability / 6
            for _ in range(2 if is_duplicated else 1):
                delay_s = self._random.random() * loss_probability
                self._in_transit.append((now + delay_s, frame))
        arrived = [frame for arrival, frame in sorted(self._in_transit) if arrival <= now]
        self._in_transit = [(arrival, frame) for arrival, frame in self._in_transit if arrival > now]
        return arrived


class FakeRadio:
    """Reordering and duplication grow with `loss_probability`. Messages of `blocked_types` are not forwarded."""

    def __init__(self, ground_address, loss_probability=0.0, blocked_types=()):
        self.loss_probability = loss_probability
        self.blocked_types = blocked_types
        self._ground_address = ground_address
        self._random = random.Random(1)
        self._downlink = Channel(self._random)
        self._uplink = Channel(self._random)
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._socket.setblocking(False)

    def forward_message(self, message):
        """Queues one of the daemon's messages for the ground station."""
        if message.get_type() not in self.blocked_types:
            self._downlink.enqueue_frame(bytes(message.get_msgbuf()))

    def send_telemetry(self, frames):
        """Sends the autopilot's own frames, which bypass the forwarding queue."""
        if self._random.random() >= self.loss_probability:
            self._socket.sendto(frames, self._ground_address)

    def exchange_frames(self):
        """Advances both directions, and returns the bytes that have arrived from the ground station."""
        for frame in self._downlink.take_arrived_frames(self.loss_probability):
            self._socket.sendto(frame, self._ground_address)
        with contextlib.suppress(BlockingIOError):
            while True:
                frame = self._socket.recv(4096)
                message_id = int.from_bytes(frame[7:9], "little")
                is_blocked = message_id == mavlink.MAVLINK_MSG_ID_TUNNEL and "TUNNEL" in self.blocked_types
                if not is_blocked:
                    self._uplink.enqueue_frame(frame)
        return b"".join(self._uplink.take_arrived_frames(self.loss_probability))
