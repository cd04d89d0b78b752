#!/usr/bin/env bash
# Checks the format and lint of every source file. Any warning is an error.
# Usage: tools/lint.sh [FLAG], once the test preset, and if possible each for ARM, is configured.
#   --analyze   Also run the static analyzer, which is slow
#   --includes  Only check that each file compiles alone, outside its unit
set -euo pipefail
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(realpath "$0")")/scripts/common.sh"
cd "$root"

# Versions are fixed, because each formats and warns in its own way.
clang_version=14
ruff_version=0.16.9
ruff_prefix=$root/build/ruff
# Debian 12's mypy cannot check the keywords of the Python package.
mypy_packages=(mypy==2.5.0 pydantic==2.14.4)
mypy_prefix=$root/build/mypy-tools

sources() { find examples kernels models runtime tests toolchains tools -name "$1"; }

check_cpp_format() {
  (sources '*.[ch]' && sources '*.cpp') | xargs "clang-format-$clang_version" --dry-run --Werror
}

check_shell() { sources '*.sh' | xargs shellcheck .ci/run; }

check_python() {
  sources '*.py' | xargs "$ruff_prefix/bin/ruff" format --no-cache --diff --quiet
  sources '*.py' | xargs "$ruff_prefix/bin/ruff" check --no-cache --quiet
  sources '*.py' | grep -v ^tests/ | xargs "$mypy_prefix/bin/mypy" --strict --no-error-summary \
    --python-version 3.10 --cache-dir build/mypy
}

check_cpp_lint() {
  [[ -f build/test/compile_commands.json ]] || die "first run: cmake --preset test"
  local preset builds=()
  for preset in test aarch64-test armv7-test; do
    [[ ! -f build/$preset/compile_commands.json ]] || builds+=(-p "build/$preset")
  done
  (sources '*.c' && sources '*.cpp') |
    xargs tools/scripts/tidy.py --tidy "clang-tidy-$clang_version" --jobs "$(job_count)" \
      "${builds[@]}" "$@"
}

tidy_flags=()
case $* in
  '') ;;
  --analyze) tidy_flags=(--analyze) ;;
  --includes)
    check_cpp_lint --includes
    exit
    ;;
  *) say "Usage: tools/lint.sh [--analyze | --includes]" && exit 2 ;;
esac

install_packages "clang-format-$clang_version" "clang-tidy-$clang_version" \
  "libomp-$clang_version-dev" python3 shellcheck
install_python_package ruff "$ruff_version" "$ruff_prefix" --no-deps
install_python_environment "$mypy_prefix" "${mypy_packages[@]}"
for check in check_cpp_format check_shell check_python; do
  echo "$check"
  "$check"
done
echo check_cpp_lint
check_cpp_lint "${tidy_flags[@]}"
