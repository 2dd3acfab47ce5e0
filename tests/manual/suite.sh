#!/bin/sh
# The manual: its commands run on an installed system, its tables are current, and its links lead on.
exec python3 -m unittest discover -v -s "$(dirname "$0")"
