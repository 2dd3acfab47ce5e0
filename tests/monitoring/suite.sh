#!/bin/bash
# The rules, the dashboards and alerts, with real Prometheus and Alertmanager.
set -euo pipefail
here=$(dirname "$0")

promtool check rules --lint-fatal dashboards/prometheus/*.rules.yml
promtool test rules dashboards/prometheus/rules.test.yml

tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
python3 -m venv "$tools"
"$tools/bin/pip" install -q --disable-pip-version-check -r "$here/requirements.txt"
export PYTHONPATH=$PYTHONPATH:dashboards/grafana

# In a network of its own, with a second host, so that an agent has TCP traffic to count.
unshare --net --mount bash -euo pipefail -s "$tools/bin/python" -m unittest discover -v -s "$here" <<'END'
mkdir -p /run/netns && mount -t tmpfs none /run/netns
ip netns add far
ip link add eth0 type veth peer eth0 netns far
ip address add 10.79.0.1/24 dev eth0
ip -n far address add 10.79.0.2/24 dev eth0
for link in lo eth0; do ip link set $link up && ip -n far link set $link up; done
exec "$@"
END
