#!/bin/sh
# The engine's accuracy on seeded, simulated histories, against the figures in the manual.
PYTHONPATH=tests/blame exec python3 -m unittest discover -v -s "$(dirname "$0")"
