#!/usr/bin/env bash
# Installs what a preset for another CPU or C library needs, on Debian or Ubuntu.
set -euo pipefail
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(realpath "$0")")/../tools/scripts/common.sh"

usage="Usage: toolchains/install.sh PRESET
  aarch64  A static program for 64-bit ARM
  armv7    A static program for 32-bit ARM
  arm64    A dynamic program for 64-bit ARM with every command, its libraries and its packages
  musl     The library and its tests against musl, on x86-64"

# Debian's static PCRE2 and utf8proc call nothing that musl lacks.
install_musl_root() {
  local musl=$root/build/musl-root
  install_build_packages doctest-dev qemu-user
  install_python_environment "$musl" ziglang==0.17.1
  ln -sf "$musl"/lib/python*/site-packages/ziglang/zig "$musl/bin"
  ln -sf /usr/include/{doctest,pcre2.h,utf8proc.h,xsimd} "$musl/include"
  ln -sf /usr/lib/x86_64-linux-gnu/lib{pcre2-8,utf8proc}.a "$musl/lib"
}

case $* in
  aarch64) install_cross_packages aarch64-linux-gnu arm64 ;;
  armv7) install_cross_packages arm-linux-gnueabihf armhf ;;
  arm64)
    # Only one architecture's libhttp-parser-dev can be installed, but its header suits all.
    install_cross_packages aarch64-linux-gnu arm64 dpkg-dev file libhttp-parser-dev pkg-config \
      python3 qemu-user \
      {libcurl4-openssl-dev,libedit-dev,libhttp-parser2.9,libssl-dev,libgomp1,libstdc++6}:arm64
    ;;
  musl) install_musl_root ;;
  -h | --help) echo "$usage" && exit ;;
  *) say "$usage" && exit 2 ;;
esac
say "Now run: cmake --preset $1 && cmake --build --preset $1"
