"""Fake autopilots that send telemetry in real time and record the daemon's messages."""

import itertools
import threading
import time

from support import protocol
from support.polling import wait_until
from support.telemetry import (
    BOOT_UNIX_TIME_S,
    HOME,
    TICK_RATE_HZ,
    generate_cruise_telemetry,
    make_gps_message,
    make_heartbeat,
    make_position_message,
    mavlink,
    pack_message,
)
from support.transport import Transport


class FakeAutopilot:
    """Sends `telemetry`, an iterable of (time in seconds, frames), which defaults to a steady cruise.

    Each message in `received` has `arrival_s`, its time since `started_at`. With a `radio`, messages are also
    forwarded to and from the ground station.
    """

    def __init__(self, telemetry=None, transport="udpout", radio=None):
        if telemetry is None:
            telemetry = generate_cruise_telemetry()
        self.transport = Transport(transport)
        self.address = self.transport.address
        self.radio = radio
        self.received = []
        self.started_at = time.monotonic()
        self._scheduled_calls = []
        self._parser = mavlink.MAVLink(None)
        self._parser.robust_parsing = True
        self._is_running = True
        self._thread = threading.Thread(target=self._send_telemetry, args=(telemetry,))
        self._thread.start()

    def _send_telemetry(self, telemetry):
        for time_s, frames in telemetry:
            self._receive_until(self.started_at + time_s)
            if not self._is_running:
                return
            while self._scheduled_calls:
                function = self._scheduled_calls.pop(0)
                function()
            self.transport.write(frames)
            if self.radio:
                self.radio.send_telemetry(frames)

    def _receive_until(self, deadline):
        while self._is_running and (remaining_s := deadline - time.monotonic()) > 0:
            data = self.transport.read(min(remaining_s, 0.01))
            for message in self._parser.parse_buffer(data) or []:
                message.arrival_s = time.monotonic() - self.started_at
                self.received.append(message)
                if self.radio:
                    self.radio.forward_message(message)
            if self.radio and (uplink_data := self.radio.exchange_frames()):
                self.transport.write(uplink_data)

    def schedule_call(self, function):
        """Calls `function` on the thread that owns `transport`, before the next telemetry is sent."""
        self._scheduled_calls.append(function)

    def send_frame(self, frame):
        self.schedule_call(lambda: self.transport.write(frame))

    def get_messages(self, message_type):
        return [message for message in list(self.received) if message.get_type() == message_type]

    def get_statustext_messages(self, prefix=""):
        return [message for message in self.get_messages("STATUSTEXT") if message.text.startswith(prefix)]

    def get_statustexts(self, prefix=""):
        """Returns the texts for the pilot that start with `prefix`."""
        return [message.text for message in self.get_statustext_messages(prefix)]

    def wait_for_statustext(self, prefix):
        """Waits until a text that starts with `prefix` has been received, and returns all such texts."""
        return wait_until(lambda: self.get_statustexts(prefix))

    def get_parcels(self, field):
        """Returns the received `Parcel` messages that have `field` set, including retransmissions."""
        return [parcel for parcel in protocol.reassemble_parcels(self.get_messages("TUNNEL")) if parcel.HasField(field)]

    def get_reports(self):
        """Returns the received `Report` messages without retransmissions."""
        unique_reports = {parcel.SerializeToString(): parcel.report for parcel in self.get_parcels("report")}
        return list(unique_reports.values())

    def count_received_bytes(self):
        return sum(len(message.get_msgbuf()) for message in self.received)

    def close(self):
        self._is_running = False
        self._thread.join()


class FaultInjectingAutopilot(FakeAutopilot):
    """Clear `has_fix` to lose the GNSS fix. Clear `is_powered` to stop sending; setting it again is a reboot."""

    def __init__(self, transport="serial", radio=None):
        self.has_fix = True
        self.is_powered = True
        super().__init__(self._generate_telemetry(), transport, radio)

    def _generate_telemetry(self):
        boot_tick = -60 * TICK_RATE_HZ
        for tick in itertools.count():
            time_s = tick / TICK_RATE_HZ
            if not self.is_powered:
                boot_tick = tick
                yield time_s, b""
                continue
            boot_ms = (tick - boot_tick) * 50
            position = (round(HOME[0] * 1e7) + tick * 5, round(HOME[1] * 1e7), 520_000)
            messages = [mavlink.MAVLink_attitude_message(boot_ms, 0, 0, 1.57, 0, 0, 0)]
            if tick % 2 == 0:
                messages.append(make_position_message(boot_ms, position))
            if tick % 10 == 0:
                fix_type = mavlink.GPS_FIX_TYPE_3D_FIX if self.has_fix else mavlink.GPS_FIX_TYPE_NO_FIX
                messages += [
                    make_heartbeat(),
                    make_gps_message(position, fix_type),
                    mavlink.MAVLink_system_time_message(BOOT_UNIX_TIME_S * 10**6 + tick * 50_000, boot_ms),
                ]
            yield time_s, b"".join(map(pack_message, messages))
