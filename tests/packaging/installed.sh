#!/usr/bin/env bash
# Builds and runs the examples outside the checkout, from the .deb and from the archive.
# Usage: installed.sh SOURCE BUILD
set -euxo pipefail
source=$1 build=$2
model=$build/tests/tiny.gguf

if ! command -v dpkg-shlibdeps; then
  echo "SKIPPED: making a .deb needs dpkg-dev" && exit 77
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp -r "$source/examples" .
cpack --config "$build/CPackConfig.cmake" -B packages
"$build/examples/generate" "$model" hello >expected
(($(stat -c %s expected) > 1))
generates() { "$@" "$model" hello | cmp - expected; }

dpkg-deb --extract packages/*.deb root
[[ $(dpkg-deb --field packages/*.deb Depends) == *libpcre2-8-0*libutf8proc* ]]
root/usr/bin/shears --version
zcmp root/usr/share/man/man1/shears.1.gz "$build/manual/shears.1"
cmp root/usr/share/bash-completion/completions/shears "$build/manual/shears.bash"
cmp root/usr/share/zsh/vendor-completions/_shears "$build/manual/_shears"
cmake -S examples -B from-deb -G Ninja -DCMAKE_PREFIX_PATH="$work/root/usr"
cmake --build from-deb
generates from-deb/generate

mkdir archive
tar -xf packages/*.tar.gz -C archive --strip-components 1
ls archive/share/{man/man1/shears.1,bash-completion/completions/shears,zsh/site-functions/_shears}
lib=$(dirname "$(find "$work/archive" -name libshears.so.0)")
export PKG_CONFIG_PATH=$lib/pkgconfig
# shellcheck disable=SC2046 # They are several words.
{
  cc -std=c11 -Wall -Wextra -Wpedantic -Werror examples/generate.c $(pkg-config --cflags --libs shears) -o dynamic
  cc examples/generate.c -static $(pkg-config --cflags --libs --static shears) -o static
}
generates ./static
LD_LIBRARY_PATH=$lib generates ./dynamic
LD_LIBRARY_PATH=$lib generates python3 "$source/tests/abi/0.1/generate.py"

# shellcheck disable=SC2046 # They are several words.
cc examples/generate.c $(pkg-config --cflags --libs shears-support) -o supported
LD_LIBRARY_PATH=$lib generates ./supported

# Each library exports the functions of its header, and nothing else.
for name in shears shears-support; do
  diff <(nm --dynamic --defined-only --format=just-symbols "$lib/lib$name.so" | sort) \
    <(cc -E -P -I archive/include "archive/include/${name/-/_}.h" | grep -oE 'shears_\w+\(' |
      tr -d '(' | sort)
done
