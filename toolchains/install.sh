#!/usr/bin/env bash
# Installs what a preset for ARM needs, on Debian or Ubuntu.
set -euo pipefail
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(realpath "$0")")/../tools/scripts/common.sh"

usage="Usage: toolchains/install.sh PRESET
  aarch64  A static program for 64-bit ARM
  armv7    A static program for 32-bit ARM
  arm64    A dynamic program for 64-bit ARM with every command, its libraries and its packages"

case $* in
  aarch64) install_cross_packages aarch64-linux-gnu arm64 ;;
  armv7) install_cross_packages arm-linux-gnueabihf armhf ;;
  arm64)
    # Only one architecture's libhttp-parser-dev can be installed, but its header suits all.
    install_cross_packages aarch64-linux-gnu arm64 dpkg-dev file libhttp-parser-dev pkg-config \
      python3 qemu-user \
      {libcurl4-openssl-dev,libedit-dev,libhttp-parser2.9,libssl-dev,libgomp1,libstdc++6}:arm64
    ;;
  -h | --help) echo "$usage" && exit ;;
  *) say "$usage" && exit 2 ;;
esac
say "Now run: cmake --preset $1 && cmake --build --preset $1"
