# Each target installs what it needs first.

export ORT_VERSION := 1.32.0
# The oldest official build that ships the library on its own.
OLDEST_ORT_VERSION := 1.19.2
export OPENVINO_ORT_VERSION := 1.24.1
VENV := .venv
PEERS ?= $(HOME)/.cache/pylonwatch-peers

WITH_RELEASE := PYLONWATCH_BINARY=$(abspath target/release/pylonwatch) PYTHONPATH=tests

BUILD_PACKAGES := build-essential pkg-config python3-venv libgstreamer1.0-dev libgstreamer-plugins-base1.0-dev \
	$(addprefix gstreamer1.0-,plugins-base plugins-good plugins-bad plugins-ugly libav)
TEST_PACKAGES := chromium e2fsprogs iproute2 strace systemd faketime gdal-bin ffmpeg libgl1 gstreamer1.0-tools python3-gi gir1.2-gst-rtsp-server-1.0

# Only the wheel's library is used, so one wheel serves whichever Python the system has.
fetch-runtime = test -f $2/onnxruntime/capi/libonnxruntime.so.$1 || $(VENV)/bin/pip install --quiet --upgrade \
	--no-deps --only-binary :all: --python-version 3.11 --target $2 onnxruntime$3==$1

.PHONY: deb deb-amd64 deb-arm64 test-packages soak
.PHONY: build setup test-setup test lint lint-web test-build test-rust test-binary test-kit demo fuzz bench bench-close-look

build: setup
	cargo build --release --locked

demo: build
	target/release/pylonwatch demo

deb: deb-amd64 deb-arm64

deb-amd64: build
	test `uname -m` = x86_64
	deploy/build-deb.sh amd64 target/release/pylonwatch

deb-arm64: build
	deploy/cross-build.sh
	deploy/build-deb.sh arm64 target/cross/build/aarch64-unknown-linux-gnu/release/pylonwatch

setup:
	scripts/apt-install.sh $(BUILD_PACKAGES)
	test -x $(VENV)/bin/pip || python3 -m venv $(VENV)
	$(call fetch-runtime,$(ORT_VERSION),$(VENV)/lib/python3.11/site-packages)

test-setup: setup
	scripts/apt-install.sh $(TEST_PACKAGES)
	$(VENV)/bin/pip install --quiet uv
	$(VENV)/bin/uv pip install --quiet --python $(VENV)/bin/python -r tests/requirements.txt
	$(call fetch-runtime,$(OLDEST_ORT_VERSION),$(VENV)/oldest-runtime)
	test `uname -m` != x86_64 || $(call fetch-runtime,$(OPENVINO_ORT_VERSION),$(VENV)/openvino-runtime,-openvino)

# Installing and the binary's tests both leave a core idle, so each runs beside other work.
test: setup
	$(MAKE) --jobs 2 test-setup test-build
	$(MAKE) lint test-rust
	$(MAKE) --jobs 2 --output-sync=recurse test-binary test-kit

lint: test-setup lint-web
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	cargo clippy --locked --all-targets --no-default-features -- -D warnings
	$(VENV)/bin/ruff check tests bench
	$(VENV)/bin/ruff format --check tests bench
	$(VENV)/bin/mypy --strict --ignore-missing-imports bench

lint-web:
	command -v npm >/dev/null || scripts/apt-install.sh nodejs npm
	npm ci --ignore-scripts --no-audit --no-fund
	npm run lint

# Built together, so that Cargo settles on one set of features and compiles each dependency once.
# It would otherwise look for Make's job server.
test-build: setup
	MAKEFLAGS= cargo build --locked --all-targets

test-rust: test-build
	cargo test --locked --lib

# Most of these wait on real time, so there are more workers than cores.
test-binary: test-setup test-build
	$(VENV)/bin/pytest tests --numprocesses 3 --dist loadfile

# It yields to the tests that keep real time.
test-kit: test-setup
	PATH="$(abspath $(VENV))/bin:$$PATH" nice -n 19 $(MAKE) -C models test

# Without a sanitizer it needs no nightly compiler; the decoders have no unsafe code.
fuzz:
	cargo fuzz --version || cargo install --locked cargo-fuzz
	cp Cargo.lock fuzz && cp fuzz/manifest.toml fuzz/Cargo.toml
	cargo fuzz run --sanitizer none radio -- -max_total_time=$(or $(SECONDS_OF_FUZZING),300)

bench: build
	bench/install-baselines.sh $(PEERS)
	$(WITH_RELEASE) $(PEERS)/python/bin/python bench/bench.py --peers $(PEERS) $(BENCH_FLAGS)

bench-close-look: build test-setup
	test -d $(PEERS)/sahi || $(VENV)/bin/uv venv --quiet $(PEERS)/sahi
	$(VENV)/bin/uv pip install --quiet --python $(PEERS)/sahi/bin/python sahi==0.12.8 onnxruntime==$(ORT_VERSION)
	$(PEERS)/sahi/bin/python bench/tiled_pass.py $(BENCH_FLAGS)

# These two need root.
soak: build test-setup
	$(WITH_RELEASE) $(VENV)/bin/python bench/soak.py $(BENCH_FLAGS)

test-packages: deb test-setup
	scripts/apt-install.sh debootstrap mmdebstrap qemu-user-static systemd-container
	$(WITH_RELEASE) $(VENV)/bin/python -m pytest tests/packages.py
