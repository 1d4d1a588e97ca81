#!/usr/bin/env bash
# Builds the arm64 binary on Debian without Docker, for glibc 2.31, which is JetPack 5's.
set -euo pipefail
cd "$(dirname "$0")/.."
target=aarch64-unknown-linux-gnu tools=$PWD/target/cross

.venv/bin/pip install --quiet cargo-zigbuild==0.24.1 ziglang==0.16.0
export PATH=$PWD/.venv/bin:$PATH
if ! rustup target add $target 2>/dev/null; then
    rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    [ -d "$tools/rust" ] || micromamba create -qy -p "$tools/rust" -c conda-forge --no-deps \
        "rust=$rust" "rust-std-x86_64-unknown-linux-gnu=$rust" "rust-std-$target=$rust"
    export PATH=$tools/rust/bin:$PATH
fi

# The sysroot is used only for linking. The bindings use nothing newer than GStreamer 1.14.
if [ ! -d "$tools/sysroot" ]; then
    mkdir -p "$tools"/apt/{lists/partial,cache}
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
        -o Dir::State::Lists="$tools/apt/lists" -o Dir::Cache="$tools/apt/cache" -o Dir::State::Status=/dev/null)
    "${apt[@]}" update
    (cd "$tools/apt" && "${apt[@]}" download libglib2.0-{0,dev} libgstreamer{,-plugins-base}1.0-{0,dev})
    for package in "$tools"/apt/*.deb; do dpkg-deb --extract "$package" "$tools/unpacked"; done
    # Transitive dependencies are resolved on the target at run time.
    sed -i '/^Requires.private:/d' "$tools"/unpacked/usr/lib/*/pkgconfig/*.pc
    mv "$tools/unpacked" "$tools/sysroot"
fi

export PKG_CONFIG_ALLOW_CROSS=1 PKG_CONFIG_SYSROOT_DIR=$tools/sysroot
export PKG_CONFIG_LIBDIR=$tools/sysroot/usr/lib/aarch64-linux-gnu/pkgconfig
cargo zigbuild --release --locked --target $target.2.31 --target-dir "$tools/build"
