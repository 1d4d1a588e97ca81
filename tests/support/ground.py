"""Runs `pylonwatch ground`, with clients for its HTTP API and its gRPC service."""

import json
import ssl
import urllib.error
import urllib.request
import uuid

import grpc

from support import protocol
from support.ports import find_free_port
from support.process import BackgroundProcess

TLS_SERVER_NAME = "pylonwatch-ground"
# A PYLONWATCH_LOG value that suppresses the log line for each received finding.
QUIET_LOG_FILTER = "pylonwatch=info,pylonwatch::ground::state=off"


def make_review_event(row, field, value, **overrides):
    """Returns the event of a person who sees `row`, a finding or a tower of `GET /api/state`."""
    defaults = {
        "id": str(uuid.uuid4()),
        "tower" if "verdict" in row else "finding": row["id"],
        "field": field,
        "value": value,
        "author": "Ana",
        "time": "2027-01-15T08:30:00Z",
        "evidence": row["evidence"],
        "supersedes": [head["id"] for head in row["heads"] if head["field"] == field],
    }
    return defaults | overrides


class GroundStation(BackgroundProcess):
    """Stores into the directory `data_dir`, and receives MAVLink on `radio_address`."""

    def __init__(self, *arguments, listen="127.0.0.1:0", radio_port=None, data_dir="ground", **environment):
        self.radio_port = radio_port or find_free_port()
        self.radio_address = ("127.0.0.1", self.radio_port)
        mavlink_flag = f"--mavlink=udpin:127.0.0.1:{self.radio_port}"
        flags = (f"--listen={listen}", mavlink_flag, f"--data-dir={data_dir}")
        super().__init__("ground", *flags, *arguments, **environment)
        scheme, port = self.wait_for_log(r"the page is at (\w+)://[\d.]+:(\d+)").groups()
        self.address = f"127.0.0.1:{port}"
        self.url = f"{scheme}://{self.address}"

    def send_request(self, path, method="GET", body=None, **headers):
        """Returns the HTTP status and the response body. Underscores in `headers` names become hyphens.

        The TLS certificate is not verified here; `deliver_parcels` verifies it.
        """
        request_headers = {"Content-Type": "application/json"}
        for name, value in headers.items():
            request_headers[name.replace("_", "-")] = value
        data = json.dumps(body).encode() if body else None
        request = urllib.request.Request(self.url + path, data, request_headers, method=method)
        tls_handler = urllib.request.HTTPSHandler(context=ssl._create_unverified_context())
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls_handler)
        try:
            with opener.open(request, timeout=60) as response:
                return response.status, response.read()
        except urllib.error.HTTPError as error:
            return error.code, error.read()

    def get_http_status(self, *arguments, **headers):
        status, _ = self.send_request(*arguments, **headers)
        return status

    def get_body(self, path):
        _, body = self.send_request(path)
        return body

    def get_state(self):
        return json.loads(self.get_body("/api/state"))

    def get_finding(self, finding_number):
        """Returns the details of the defect that contains `protocol.make_report(finding_number)`."""
        return json.loads(self.get_body(f"/api/findings/{protocol.make_finding_id(finding_number)}"))

    def post_reviews(self, *events):
        """Returns the HTTP status."""
        return self.get_http_status("/api/reviews", "POST", list(events))

    def put_review(self, finding_number, review, note=""):
        """Reviews the finding of `protocol.make_report(finding_number)` and returns the HTTP status."""
        path = f"/api/review/{protocol.make_finding_id(finding_number)}"
        return self.get_http_status(path, "PUT", {"review": review, "note": note})

    def deliver_parcels(self, *parcels, certificate=None, token=None):
        """Sends `parcels` over gRPC and returns each one's error text, which is empty if it was stored."""
        options = [("grpc.enable_http_proxy", 0)]
        if certificate:
            credentials = grpc.ssl_channel_credentials(certificate.encode())
            options.append(("grpc.ssl_target_name_override", TLS_SERVER_NAME))
            channel = grpc.secure_channel(self.address, credentials, options)
        else:
            channel = grpc.insecure_channel(self.address, options)
        metadata = [("authorization", f"Bearer {token}")] if token else []
        with channel:
            stub = protocol.ground_pb2_grpc.GroundStub(channel)
            receipts = stub.Deliver(iter(parcels), metadata=metadata, timeout=120)
            return [receipt.refusal for receipt in receipts]
