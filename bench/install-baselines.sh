#!/usr/bin/env bash
# Usage: install-baselines.sh DIRECTORY
# Installs the baselines that `make bench` measures. They are AGPL-licensed, so they stay outside the repository.
# On a Jetson, ORT_WHEEL names the GPU build of ONNX Runtime for Python, and PEER_PYTHON the version that it needs.
set -euo pipefail
baselines_dir=$1
root=$(dirname "$0")/..

"$root/scripts/apt-install.sh" libgl1 ffmpeg gstreamer1.0-tools time
"$root/.venv/bin/pip" install --quiet uv
test -d "$baselines_dir/python" || "$root/.venv/bin/uv" venv --quiet --python "${PEER_PYTHON:-3.11}" "$baselines_dir/python"
"$root/.venv/bin/uv" pip install --quiet --python "$baselines_dir/python/bin/python" \
    ultralytics==8.4.190 "${ORT_WHEEL:-onnxruntime==$ORT_VERSION}" openvino onnx lap \
    blake3 grpcio-tools playwright pycocotools pymavlink
if [ "$(uname -m)" = x86_64 ]; then
    "$root/.venv/bin/uv" pip install --quiet --python "$baselines_dir/python/bin/python" --no-deps \
        --target "$baselines_dir/openvino-runtime" "onnxruntime-openvino==$OPENVINO_ORT_VERSION"
fi
if [ ! -x "$baselines_dir/rust/bin/ultralytics-inference" ]; then
    "$root/scripts/apt-install.sh" libclang-dev \
        libavcodec-dev libavdevice-dev libavfilter-dev libavformat-dev libavutil-dev libswscale-dev
    cargo install --root "$baselines_dir/rust" ultralytics-inference@0.0.55 \
        --no-default-features --features video,annotate,ort/load-dynamic
fi
