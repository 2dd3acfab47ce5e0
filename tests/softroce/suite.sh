#!/bin/bash
# Boots Debian's kernel under QEMU with soft-RoCE, adds loss, and reads the agent's reports.
# QEMU, the kernel and the guest's tools are unpacked under target/, not installed.
set -euo pipefail
[ -n "${NODESLEUTH_FULL:-}" ] || { echo "only in the full set"; exit 0; }
[ "$(uname -m)" = x86_64 ] || { echo "the guest is x86-64, and runs this machine's build"; exit 1; }
here=$(realpath "$(dirname "$0")")
tools=$(realpath -m "$NODESLEUTH_BIN/../softroce")

if [ ! -e "$tools/unpacked" ]; then
  mkdir -p "$tools/debs"
  cd "$tools/debs"
  apt-get -qq update
  kernel=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')
  mapfile -t missing < <(apt-get -s --no-install-recommends install qemu-system-x86 ibverbs-utils |
    awk '$1 == "Inst" { print $2 }')
  apt-get -qq -o APT::Sandbox::User=root download "$kernel" busybox-static qemu-system-{x86,common,data} \
    seabios ipxe-qemu ibverbs-{utils,providers} libibverbs1 "${missing[@]}"
  for package in *.deb; do dpkg -x "$package" "$tools"; done
  touch "$tools/unpacked"
fi
SOFTROCE_TOOLS=$tools exec python3 -m unittest discover -v -s "$here"
