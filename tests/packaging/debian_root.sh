# A minimal Debian 12 root for tests, which need to be run as root.
# shellcheck shell=bash disable=SC2154 # tools/scripts/common.sh sets root.

# make_debian_root FOLDER. It reaches what this machine reaches, and trusts the same certificates.
make_debian_root() {
  local downloads=$root/build/debian-downloads
  mkdir -p "$downloads"
  quietly debootstrap --variant=minbase --cache-dir="$downloads" bookworm "$1"
  cp /etc/hosts /etc/resolv.conf "$1/etc"
  cp /etc/ssl/certs/ca-certificates.crt "$1/host.crt"
}

# in_root FOLDER COMMAND runs a command of the shell there, with little of our environment.
in_root() {
  local kept
  mapfile -t kept < <(env | grep -iE '^(HF_(ENDPOINT|HUB_\w+)|\w+_proxy|PIP_INDEX_URL)=')
  # shellcheck disable=SC2016 # The inner shell expands them.
  unshare --mount sh -c 'for system in dev proc sys; do mount --rbind /$system "$0/$system"; done
    exec chroot "$0" "$@"' "$1" env -i HOME=/root PATH=/usr/sbin:/usr/bin \
    SSL_CERT_FILE=/host.crt PIP_CERT=/host.crt "${kept[@]}" bash -euo pipefail -c "$2"
}

# copy_working_tree FOLDER copies what a checkout would have, with any changes since the last commit.
copy_working_tree() {
  mkdir -p "$1"
  git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null --ignore-failed-read -T - -c | tar -C "$1" -x
}
