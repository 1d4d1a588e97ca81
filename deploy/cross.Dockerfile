# Debian 11 has JetPack 5's glibc, 2.31. The images that come with cross are much older or newer.
FROM debian:11-slim
RUN dpkg --add-architecture arm64 && apt-get update && apt-get install -y --no-install-recommends \
    gcc libc6-dev pkg-config crossbuild-essential-arm64 libgstreamer1.0-dev:arm64 libgstreamer-plugins-base1.0-dev:arm64
ENV CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
    PKG_CONFIG_ALLOW_CROSS=1 \
    PKG_CONFIG_LIBDIR=/usr/lib/aarch64-linux-gnu/pkgconfig:/usr/share/pkgconfig
