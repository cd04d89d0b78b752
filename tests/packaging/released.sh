#!/usr/bin/env bash
# Installs what tools/release.sh has made, each in a fresh place, and has it answer a question.
set -euo pipefail
# shellcheck source=tools/scripts/common.sh
source "$(dirname "$(realpath "$0")")/../../tools/scripts/common.sh"
# shellcheck source=tests/packaging/debian_root.sh
source "$root/tests/packaging/debian_root.sh"

dist=$root/build/dist
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
cd "$work"

name=HuggingFaceTB/SmolLM2-135M-Instruct
model=$(SHEARS_CACHE=$root/build/test/models python3 "$root/tests/real/hub.py" \
  "$root/build/release/shears" $name 2>&1) || { status=$? && echo "$model" && exit $((status != 77)); }
export SHEARS_MODEL=$model

question="What is the capital of France?"
run=(run -p "$question" --temp 0 -n 12)
cat >ask.py <<END
import shears
print(shears.Model().chat().send("$question", temperature=0, max_tokens=12).text)
END

# answers WHAT COMMAND...
answers() {
  local answer
  answer=$("${@:2}" </dev/null)
  echo "$1: $answer"
  [[ $answer == *Paris* ]] || die "$1 did not answer the question"
}

check_files() {
  (cd "$dist" && sha256sum --check --quiet SHA256SUMS)
  (($(wc -l <"$dist/SHA256SUMS") == 7))
  answers "The static program for x86-64" "$dist"/shears-*-x86_64 "${run[@]}"
  answers "The static program for aarch64" qemu-aarch64 "$dist"/shears-*-aarch64 "${run[@]}"
  answers "The static program for armv7" qemu-arm "$dist"/shears-*-armv7 "${run[@]}"
}

# check_environment WHAT, of the one in the folder env.
check_environment() {
  answers "Python with $1" env/bin/python ask.py
  answers "The command of $1" env/bin/shears "${run[@]}"
  env/bin/shears serve --port 0 2>serve.log &
  until grep -q listening serve.log; do kill -0 $! && sleep 0.1; done
  kill $! && wait $!
  env/bin/python -B "$root/tests/abi/0.2/every_name.py" "$root/build/test/tests/tiny.gguf" .
}

check_wheel() {
  python3 -m venv --clear env
  quietly env/bin/pip install "$dist"/shears-*x86_64.whl
  check_environment "the wheel"
}

check_git_url() {
  copy_working_tree source
  git init --quiet source
  git -C source add .
  git -C source -c user.name=test -c user.email= commit --quiet --message "The working tree"
  python3 -m venv --clear env
  quietly env/bin/pip install "git+file://$work/source"
  check_environment "the git URL"
}

# Its Python is Debian's for arm64, which QEMU runs with this machine's arm64 libraries.
check_wheel_for_arm() {
  install_packages libexpat1:arm64 libffi8:arm64 zlib1g:arm64
  mkdir arm
  (cd arm && quietly apt-get download {python3.11-minimal,libpython3.11-{minimal,stdlib}}:arm64)
  for package in arm/*.deb; do dpkg-deb --extract "$package" arm; done
  python3 -m zipfile --extract "$dist"/shears-*aarch64.whl arm/site
  chmod +x arm/site/shears/bin/*
  PYTHONHOME=arm/usr PYTHONPATH=arm/site \
    answers "Python with the aarch64 wheel" qemu-aarch64 arm/usr/bin/python3.11 ask.py
  answers "The command of the aarch64 wheel" qemu-aarch64 arm/site/shears/bin/shears "${run[@]}"
  dpkg-deb --extract "$dist"/shears_*_arm64.deb arm
  answers "The arm64 package" qemu-aarch64 arm/usr/bin/shears "${run[@]}"
}

# Nothing there has libcurl, so the download shows that the wheel brings its own.
check_minimal_root() {
  if ((EUID != 0)) || ! unshare --mount true; then
    echo "SKIPPED: a minimal Debian root needs the rights of root"
    return
  fi
  make_debian_root debian
  cp -r "$dist" source ask.py debian/root
  # shellcheck disable=SC2016 # The inner shell expands it.
  quietly in_root debian 'apt-get update && apt-get install --yes --no-install-recommends python3-venv
    cd && python3 -m venv env && env/bin/pip install dist/shears-*x86_64.whl
    [[ -z $(type -p cc c++) && -z $(find /usr/lib -name "libcurl*") ]]'
  answers "Python in a minimal root" in_root debian "cd && SHEARS_MODEL=$name env/bin/python ask.py"
  answers "The command in a minimal root" in_root debian "/root/env/bin/shears ${run[*]@Q} -m $name"

  local refusal
  refusal=$(in_root debian 'cd && env/bin/pip install ./source' 2>&1) && die "it built with no compiler"
  [[ $refusal == *"sudo apt install g++ libpcre2-dev"*libedit-dev* ]] || die "$refusal"

  quietly in_root debian 'apt-get install --yes --no-install-recommends ~/dist/shears_*_amd64.deb'
  answers "The amd64 package in a minimal root" in_root debian "shears ${run[*]@Q} -m $name"
}

check_files
check_wheel
check_git_url
check_wheel_for_arm
check_minimal_root
