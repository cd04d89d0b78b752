#!/usr/bin/env bash
# Installs what is missing, and builds all that a release offers for download. It publishes nothing.
set -euo pipefail
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(realpath "$0")")/scripts/common.sh"
cd "$root"

dist=$root/build/dist
tools=$root/build/release-tools
usage="Usage: tools/release.sh
Writes wheels, Debian packages, static programs and SHA256SUMS to build/dist. It needs Debian on
x86-64."
case $* in
  '') ;;
  -h | --help) echo "$usage" && exit ;;
  *) say "$usage" && exit 2 ;;
esac
on_x86 || die "a release is built on x86-64, with cross compilers for ARM"

# make_deb PRESET
make_deb() {
  say "Building the package of $1"
  build_preset "$1" all
  quietly cpack --config "build/$1/CPackConfig.cmake" -G DEB -B "$work/deb"
  mv "$work"/deb/*.deb "$work/dist"
}

# make_wheel ARCHITECTURE [SETTING OF scikit-build-core...]. auditwheel copies into the wheel the
# libraries that it needs, and tags it with the oldest glibc that it runs on.
make_wheel() {
  say "Building the wheel for $1"
  _PYTHON_HOST_PLATFORM=linux-$1 CMAKE_BUILD_PARALLEL_LEVEL=$(job_count) \
    quietly "$tools/bin/pip" wheel --no-deps --no-build-isolation --wheel-dir "$work/$1" \
    --config-settings="build-dir=build/wheel-$1" "${@:2}" .
  PATH=$tools/bin:$PATH AUDITWHEEL_LD_LIBRARY_PATH=/usr/lib/$1-linux-gnu \
    quietly auditwheel repair --wheel-dir "$work/dist" "$work/$1"/*.whl
}

# make_static PRESET
make_static() {
  say "Building the static program for $1"
  build_preset "$1" shears
  cp "build/$1/shears" "$work/dist/shears-$version-$1"
}

# With ccache, a wheel takes most of its objects from the package that was built before it.
install_build_packages ccache dpkg-dev file
for preset in aarch64 armv7 arm64; do quietly toolchains/install.sh $preset; done
install_python_environment "$tools" auditwheel==6.8.2 patchelf==0.19.3.0 scikit-build-core==1.2.1

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/dist"

make_deb release
version=$(build/release/shears --version) && version=${version#shears }
make_wheel x86_64
make_deb arm64
make_wheel aarch64 --config-settings="cmake.toolchain-file=$root/toolchains/aarch64.cmake"
for preset in x86_64 aarch64 armv7; do make_static $preset; done

(cd "$work/dist" && sha256sum -- * >../SHA256SUMS && mv ../SHA256SUMS .)
rm -rf "$dist"
mv "$work/dist" "$dist"
ls -l "$dist"
