#!/usr/bin/env bash
# Installs what is missing, then builds and runs the tests and the checks of tools/lint.sh.
set -euo pipefail
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(realpath "$0")")/scripts/common.sh"
cd "$root"

quick_stages=(native aarch64 lint)
full_stages=(sanitize armv7 musl release includes fuzz)
usage="Usage: tools/test.sh [--full] [STAGE...]
  --full  Also run the tests labelled 'full', and by default these stages: ${full_stages[*]}
  STAGE   Run only these (default: ${quick_stages[*]})"

full=false
stages=()
for word in "$@"; do
  case $word in
    --full) full=true ;;
    -h | --help) echo "$usage" && exit ;;
    *)
      [[ " ${quick_stages[*]} ${full_stages[*]} arm64 " == *" $word "* ]] || { say "$usage" && exit 2; }
      stages+=("$word")
      ;;
  esac
done

skipped=()
if ((${#stages[@]} > 0)); then
  skipped+=("every stage but ${stages[*]}")
elif $full; then
  stages=("${quick_stages[@]}" "${full_stages[@]}")
else
  stages=("${quick_stages[@]}")
fi
if $full; then
  left_out=none
  cross_target=all
  lint_flags=(--analyze)
else
  left_out=full
  cross_target=kernels_test
  lint_flags=()
  skipped+=("slow tests, the static analyzer, and the stages ${full_stages[*]}: use --full")
fi

wants() { [[ " ${stages[*]} " == *" $1 "* ]]; }

heading() { printf '\n== %s (at %d s)\n' "$1" "$SECONDS"; }

# note_skips LOG adds the reasons that a script gave for skipping.
note_skips() { mapfile -t -O "${#skipped[@]}" skipped < <(sed -n 's/^SKIPPED: //p' "$1"); }

# build PRESET TARGET...
build() {
  heading "Building $1"
  build_preset "$@"
}

# run_tests PRESET [arguments of ctest]
run_tests() {
  heading "Testing $1"
  ctest --preset "$@" --no-tests=error --parallel "$(job_count)"
  mapfile -t -O "${#skipped[@]}" skipped < <(
    list_skips "$1" <"build/$1/Testing/Temporary/LastTest.log"
  )
}

# prepare_cross_build STAGE ARCHITECTURE installs what the stage needs, or notes why it is skipped.
cross_builds=" "
prepare_cross_build() {
  local reason="it is made only on x86-64 hosts"
  if on_x86; then reason=$(why_no_libraries_for "$2"); fi
  if [[ -n $reason ]]; then
    skipped+=("the $1 build: $reason")
  else
    quietly toolchains/install.sh "$1" || die "cannot install what $1 needs"
    cross_builds+="$1 "
  fi
}
can_cross_build() { [[ $cross_builds == *" $1 "* ]]; }

# The lint runs at the lowest priority, in the time that tests spend waiting. It has a process group
# of its own, so that a failure elsewhere can end all of it.
start_lint() {
  set -m
  nice -n 19 tools/lint.sh "${lint_flags[@]}" >build/lint.log 2>&1 </dev/null &
  lint=$!
  set +m
  trap 'kill -- "-$lint" 2>/dev/null || true' EXIT
}

finish_lint() {
  heading Lint
  wait "$lint" || die "$(cat build/lint.log)"
  trap - EXIT
  grep -v '^SKIPPED: ' build/lint.log
  note_skips build/lint.log
}

# All is installed and configured first, because the lint installs too, and reads those builds.
install_test_packages dpkg-dev file man-db python3-jinja2 python3-jsonschema qemu-user zsh
if $full; then install_packages ccache chromium curl debootstrap git llvm-19; fi
if wants native; then
  install_python_environment "$root/build/clients" ollama==0.6.5 openai==2.29.0 pydantic==2.14.4
fi
if wants native && $full; then
  install_python_environment "$root/build/all-clients" langchain-ollama==1.2.0 \
    langchain-openai==1.8.11 litellm==1.115.1 llm==0.36 'lm-eval[api]==0.4.13' ollama==0.6.5 \
    openai==3.76.1 transformers==5.27.1
fi
if wants aarch64; then prepare_cross_build aarch64 arm64; fi
if wants armv7; then prepare_cross_build armv7 armhf; fi
if wants musl; then prepare_cross_build musl amd64; fi
# arm64 is the name that the stage release had when it built only that package.
if wants release || wants arm64; then prepare_cross_build arm64 arm64; fi
if wants lint || wants includes; then
  configure test
  for arm in aarch64 armv7; do
    if can_cross_build $arm; then configure $arm-test; fi
  done
fi

if wants native; then
  build test all
  run_tests test --label-regex '^quiet$'
fi
if wants lint; then start_lint; fi
if wants native; then run_tests test --label-exclude "^(quiet|$left_out)$"; fi
if wants sanitize && $full; then
  build sanitize all
  run_tests sanitize
elif wants sanitize; then
  build sanitize fuzzer {api,base,decode,kernels,model,text}_test
  run_tests sanitize --label-exclude '^full$' -R '^(fuzz|api|base|decode|kernels|model|text)\.'
fi
static_builds=()
for arm in aarch64 armv7; do
  if can_cross_build $arm; then
    static_builds+=("build/$arm-test")
    build $arm-test "$cross_target"
    run_tests $arm-test --label-exclude "^$left_out$"
  fi
done
if can_cross_build musl; then
  build musl {api,base,decode,kernels,model,text}_test
  run_tests musl --label-exclude '^full$' -R '^(api|base|decode|kernels|model|text)\.'
fi
if can_cross_build arm64; then
  heading "Making a release"
  tools/release.sh
  build test tiny_model
  heading "Installing the release"
  tests/packaging/released.sh | tee build/released.log
  note_skips build/released.log
fi
if wants lint; then finish_lint; fi
if wants includes; then
  heading "Compiling each file alone"
  tools/lint.sh --includes
fi
if wants fuzz; then
  heading Fuzzing
  tools/fuzz.sh
fi
if ((${#static_builds[@]} > 0)) && $full; then
  heading "The sizes of the static programs"
  tests/devices/static_sizes.sh "${static_builds[@]}"
fi

heading "All passed"
if ((${#skipped[@]} > 0)); then printf 'Skipped: %s\n' "${skipped[@]}"; fi
