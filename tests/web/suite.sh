#!/bin/sh
# The pages in Chromium. With SCREENSHOTS=DIR, it leaves a picture of each there.
exec /usr/bin/python3 -m unittest discover -v -s "$(dirname "$0")"
