#!/bin/sh
# Every option, route, JSON field, metric and alert of a release still exists.
PYTHONPATH=tests/manual exec python3 -m unittest discover -v -s "$(dirname "$0")"
