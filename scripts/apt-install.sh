#!/usr/bin/env bash
# Usage: apt-install.sh PACKAGE...
# Installs each Debian or Ubuntu PACKAGE that is not installed yet.
set -euo pipefail

missing_packages=()
for package; do
    [ "$(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing_packages+=("$package")
done
[ ${#missing_packages[@]} -gt 0 ] || exit 0

root_command_prefix=(env DEBIAN_FRONTEND=noninteractive)
[ "$(id -u)" = 0 ] || root_command_prefix=(sudo "${root_command_prefix[@]}")
"${root_command_prefix[@]}" apt-get update -qq
"${root_command_prefix[@]}" apt-get install -y -qq --no-install-recommends "${missing_packages[@]}"
