"""Training kit for pylonwatch's insulator defect models."""

import os

# ONNX Runtime's Linux wheels upload usage data unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
