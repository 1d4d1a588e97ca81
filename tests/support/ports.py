"""Allocates loopback ports."""

import socket


def find_free_port(socket_type=socket.SOCK_DGRAM):
    with socket.socket(type=socket_type) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
