#!/usr/bin/env bash
# Provisions a drone without a network, from the directory that contains this script:
#   *.deb                     pylonwatch for this architecture, and any dependencies that the board lacks
#   onnxruntime_gpu*.whl      optional
#   pylonwatch.toml           optional: the fleet's settings
#   airframe-*.toml           optional: per-airframe settings
#   drone-credential.toml, signing.key, towers.*    optional: files that the settings name
set -euo pipefail
shopt -s nullglob
cd "$(dirname "$0")"
[ "$(id -u)" = 0 ] || { echo "run it with sudo" >&2; exit 1; }

architecture=$(dpkg --print-architecture)
packages=(./*_"$architecture".deb ./*_all.deb)
[ ${#packages[@]} -gt 0 ] || { echo "there is no package for $architecture beside this script" >&2; exit 1; }
dpkg --force-confold --install "${packages[@]}"

# Mode 640: these files contain secrets and camera passwords.
for file in pylonwatch.toml drone-credential.toml signing.key towers.*; do
    [ ! -f "$file" ] || install --backup=simple -m 640 -g pylonwatch "$file" /etc/pylonwatch
done
for file in airframe-*.toml; do install -m 640 -g pylonwatch "$file" /etc/pylonwatch/pylonwatch.toml.d; done
for wheel in onnxruntime*.whl; do pylonwatch adopt-runtime "$wheel"; done

# On a Jetson, nvgetty holds the header's serial port open.
systemctl disable --now nvgetty.service 2>/dev/null || true
systemctl stop pylonwatch.service
(cd / && runuser -u pylonwatch -- pylonwatch prepare)
systemctl enable --now pylonwatch.service
# Flush to disk, since power may be cut right after installation.
sync
pylonwatch doctor
