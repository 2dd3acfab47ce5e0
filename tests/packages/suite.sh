#!/bin/sh
# The debs and rpms, and their services under real systemd. With --full, also the portable build
# and `cargo install --git`, which each take minutes.
exec python3 -m unittest discover -v -s "$(dirname "$0")"
