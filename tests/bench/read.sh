#!/bin/bash
# usage: tests/bench/read.sh [--scale FACTOR]
# The CPU time and peak memory of reading 1 and 10 million jobs, times FACTOR, in each large format.
set -euo pipefail
cd "$(dirname "$0")/../.."

scale=1
if [ "${1:-}" = --scale ]; then scale=$2; fi
cargo build -q --profile dist --example read_speed
for format in sacct pbs lsf; do
  for millions in 1 10; do
    jobs=$(awk "BEGIN { printf \"%d\", $millions * $scale * 1e6 }")
    "${CARGO_TARGET_DIR:-target}/dist/examples/read_speed" $format "$jobs"
  done
done
