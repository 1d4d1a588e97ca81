#!/usr/bin/env bash
# Packages a built binary: build-deb.sh amd64|arm64 BINARY. `make deb` calls it.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

architecture=$1 binary=$2
version=${DEB_VERSION:-$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)}
machine=$([ "$architecture" = arm64 ] && echo aarch64 || echo x86_64)
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

runtime=target/runtime-$machine-$ORT_VERSION
[ -d "$runtime" ] || .venv/bin/pip install --quiet --no-deps --only-binary :all: --python-version 3.11 \
    --platform "manylinux_2_28_$machine" --target "$runtime" "onnxruntime==$ORT_VERSION"
docs=$root/usr/share/doc/pylonwatch
install -D "$binary" "$root/usr/bin/pylonwatch"
install -Dm644 -t "$root/usr/lib/pylonwatch" "$runtime/onnxruntime/capi/libonnxruntime.so.$ORT_VERSION"
install -Dm644 -t "$root/etc/pylonwatch" deploy/{pylonwatch,ground}.toml
install -d "$root/etc/pylonwatch/pylonwatch.toml.d"
install -Dm644 -t "$root/lib/systemd/system" systemd/*.service
install -Dm644 -t "$docs" README.md CHANGELOG.md deploy/{airframe.toml,ardupilot.param,px4.params} LICENSE-*
# The manual keeps its directory layout, so that its relative links resolve.
for file in docs/*.png docs/*/*.md models/{CARD,README}.md; do install -Dm644 "$file" "$docs/$file"; done
install -Dm644 -t "$docs/onnxruntime" "$runtime"/onnxruntime/{LICENSE,ThirdPartyNotices.txt}
install -Dm644 -t "$docs/leaflet" web/vendor/leaflet/LICENSE
"${HOST_BINARY:-target/release/pylonwatch}" manual "$root/usr/share"
gzip -9n "$root"/usr/share/man/man1/*

install -D -t "$root/DEBIAN" deploy/debian/*
printf '/etc/pylonwatch/%s.toml\n' pylonwatch ground >"$root/DEBIAN/conffiles"
glibc=$(readelf -V "$binary" "$root"/usr/lib/pylonwatch/* | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -1)
cat >"$root/DEBIAN/control" <<CONTROL
Package: pylonwatch
Version: $version
Architecture: $architecture
Maintainer: The pylonwatch project
Section: science
Priority: optional
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: libc6 (>= ${glibc#GLIBC_}), libstdc++6, passwd, libgstreamer1.0-0 (>= 1.16), gstreamer1.0-plugins-base,
 gstreamer1.0-plugins-good, gstreamer1.0-plugins-bad, gstreamer1.0-libav
Recommends: gstreamer1.0-plugins-ugly
Description: finds power-line insulator defects from a drone
 The onboard daemon with its models, the ground station, and ONNX Runtime for the CPU.
CONTROL
mkdir -p dist
# JetPack 5's dpkg reads xz whichever way it was built.
dpkg-deb --root-owner-group -Zxz -z3 --build "$root" "dist/pylonwatch_${version}_$architecture.deb"
