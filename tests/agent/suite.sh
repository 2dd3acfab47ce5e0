#!/bin/sh
# Real agents and collectors: metrics, outages, kills, full disks and lossy peers.
exec python3 -m unittest discover -v -s "$(dirname "$0")"
