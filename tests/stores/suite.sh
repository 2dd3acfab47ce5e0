#!/bin/bash
# One suite on SQLite and on Debian's PostgreSQL, in namespaces that end with the test.
set -euo pipefail
if [ $$ != 1 ]; then exec unshare --net --mount --pid --fork --mount-proc "$0" "$@"; fi

ip link set lo up
# The shell stays, to reap the database's processes.
python3 -W ignore::ResourceWarning -m unittest discover -v -s "$(dirname "$0")" "$@"
