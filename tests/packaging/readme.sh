#!/usr/bin/env bash
# Runs the README's commands on the working tree, in a minimal Debian 12 root. It needs root, and
# takes too long for tools/test.sh --full, since it builds everything from nothing.
set -euo pipefail
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(realpath "$0")")/../../tools/scripts/common.sh"
# shellcheck source=tests/packaging/debian_root.sh
source "$root/tests/packaging/debian_root.sh"

install_packages debootstrap git
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
make_debian_root "$work"
copy_working_tree "$work/root/shears"

in_root "$work" 'cd ~/shears
  tools/try.sh -p "Why is the sky blue?" | tee ~/answer
  grep -qiE "light|scatter" ~/answer
  tools/test.sh
  python3 -m venv ~/env && source ~/env/bin/activate
  pip install .
  shears run -p "What is the capital of France?" --temp 0 | grep Paris'
