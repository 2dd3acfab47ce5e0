"""The demo's fault, through real Prometheus and Alertmanager, with the files that we ship."""

import json
import math
import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
import unittest
import urllib.parse
import urllib.request
from collections import Counter
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import generate
from demo import Demo
from lab import eventually

SHIPPED = Path(generate.__file__).parents[1] / "prometheus"
# The collector's own alerts have a `fault`. Those of the rules come through Prometheus.
ROUTES = """
route: {receiver: test, group_by: ['...'], group_wait: 0s, group_interval: 1s}
receivers: [{name: test, webhook_configs: [{url: 'http://10.79.0.1:8000'}]}]
"""
PROMETHEUS, ALERTMANAGER = "127.0.0.1:9090", "10.79.0.2:9093"
ALERTING = f"alerting: {{alertmanagers: [{{static_configs: [targets: ['{ALERTMANAGER}']]}}]}}"
RDMA_PORT = {"state": "4: ACTIVE", "rate": "100 Gb/sec (4X EDR)", "link_layer": "InfiniBand"}
RDMA_COUNTERS = ["symbol_error", "port_xmit_wait", "port_rcv_data", "port_xmit_data"]


def get(address, path, **query):
    """Return the answer, or nothing while the server is starting."""
    try:
        with urllib.request.urlopen(f"http://{address}{path}?{urllib.parse.urlencode(query)}") as a:
            return json.load(a)
    except OSError:
        return None


class Receiver(BaseHTTPRequestHandler):
    alerts = []

    def do_POST(self):
        self.alerts += json.loads(self.rfile.read(int(self.headers["Content-Length"])))["alerts"]
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Servers(unittest.TestCase):
    @classmethod
    def start(cls, *command):
        process = subprocess.Popen(command, cwd=cls.folder)
        cls.addClassCleanup(process.wait)
        cls.addClassCleanup(process.terminate)

    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        receiver = cls.enterClassContext(HTTPServer(("10.79.0.1", 8000), Receiver))
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        (cls.folder / "alertmanager.yml").write_text(ROUTES)
        options = "--config.file=alertmanager.yml --storage.path=am --cluster.listen-address="
        cls.start(*f"ip netns exec far prometheus-alertmanager {options} --log.level=warn".split())
        at_once = ("--alert-after=1s", "--resolve-after=1s")
        cls.demo = Demo(f"--alertmanager=http://{ALERTMANAGER}", *at_once)
        cls.addClassCleanup(cls.demo.stop)
        cls.demo_started_at = time.monotonic()
        cls.start_agent()
        cls.start_prometheus()

    @classmethod
    def start_agent(cls):
        """The simulated nodes all have one address, at which a real agent answers for them."""
        port = cls.folder / "class/infiniband/mlx5_0/ports/1"
        (port / "counters").mkdir(parents=True)
        for name, text in (RDMA_PORT | {f"counters/{name}": "7" for name in RDMA_COUNTERS}).items():
            (port / name).write_text(text + "\n")
        agent = Path(os.environ["NODESLEUTH_BIN"], "nodesleuth-agent")
        script = 'mount --bind class /sys/class && exec "$0" --state agent'
        cls.start("unshare", "--mount", "sh", "-c", script, agent)

    @classmethod
    def start_prometheus(cls):
        for file in [*SHIPPED.iterdir(), cls.demo.data / "tls.crt", cls.demo.data / "read.token"]:
            shutil.copy(file, cls.folder)
        settings = (SHIPPED / "prometheus.yml").read_text()
        settings = settings.replace("head:9871", cls.demo.url.removeprefix("https://"))
        settings = settings.replace("interval: 30s", "interval: 3s\n  evaluation_interval: 3s")
        (cls.folder / "prometheus.yml").write_text(settings + ALERTING)
        rules = cls.folder / "bad.rules.yml"
        rules.write_text(re.sub(r"for: \w+", "for: 1s", rules.read_text()))
        options = "--config.file=prometheus.yml --storage.tsdb.path=data --log.level=warn"
        cls.start("prometheus", *options.split())

    def values(self, expr):
        answer = get(PROMETHEUS, "/api/v1/query", query=expr)
        found = [float(series["value"][1]) for series in answer["data"]["result"]] if answer else []
        return [value for value in found if math.isfinite(value)]

    def test_1_the_metrics_are_well_formed_and_each_rule_uses_real_ones(self):
        metrics = self.demo.call("/metrics")
        subprocess.run(["promtool", "check", "metrics"], input=metrics, check=True)
        self.demo.ask("ack", "sim32", "--reason", "so that the metric exists")
        rules = "".join(file.read_text() for file in SHIPPED.glob("*.rules.yml"))
        names = set(re.findall(r"nodesleuth_\w+", rules))
        self.assertIn("nodesleuth_scheduler_read_timestamp_seconds", names)
        for name in names:
            eventually(name, lambda name=name: self.values(name))

    def test_2_every_query_returns_data(self):
        eventually("every agent", lambda: self.values('sum(up{switch=~"leaf."})') == [32])
        variables = {"$node": self.demo.victim, "$switch": "leaf1", "$__rate_interval": "1m"}
        query_counts = Counter()
        for file_name, text in generate.files().items():
            board = json.loads(text)
            for variable in board["templating"]["list"][1:]:
                series, label = re.findall(r"\w+", variable["query"])[1:]
                found = get(PROMETHEUS, f"/api/v1/label/{label}/values", **{"match[]": series})
                self.assertIn(variables["$" + variable["name"]], found["data"])
            for target in (target for panel in board["panels"] for target in panel["targets"]):
                expr = re.sub(r"\$\w+", lambda name: variables[name[0]], target["expr"])
                # A default must not hide a wrong name. No path from the victim is lossy.
                if f'from="{self.demo.victim}"' not in expr:
                    expr = expr.removesuffix(" or vector(0)")
                eventually(expr, lambda expr=expr: self.values(expr))
                query_counts[file_name] += 1
        self.assertEqual(query_counts, {"cluster.json": 15, "node.json": 19, "fabric.json": 8})

    def test_3_the_fault_arrives_once_by_each_way_and_resolves_after_the_repair(self):
        def states(direct):
            own = [alert for alert in Receiver.alerts if ("fault" in alert["labels"]) == direct]
            return [(alert["labels"]["name"], alert["status"]) for alert in own]

        eventually("both alerts", lambda: states(True) and states(False))
        alert = next(alert for alert in Receiver.alerts if "fault" in alert["labels"])
        self.assertIn(self.demo.victim, alert["annotations"]["description"])
        self.assertIn("nodesleuth drain", alert["annotations"]["next_step"])
        self.assertIn(b"What to do", self.demo.call(alert["generatorURL"][len(self.demo.url) :]))

        self.demo.ask("ack", self.demo.victim, "--for", "1h")
        eventually("a silence", lambda: get(ALERTMANAGER, "/api/v2/silences"))
        self.demo.ask("repaired", self.demo.victim)
        eventually("both to resolve", lambda: len(states(True)) > 1 and len(states(False)) > 1)
        for direct in (True, False):
            expected = [(self.demo.victim, "firing"), (self.demo.victim, "resolved")]
            self.assertEqual(states(direct), expected)

    def test_4_a_test_alert_arrives(self):
        self.demo.ask("test-alert")
        eventually("the alert", lambda: Receiver.alerts[-1]["labels"]["kind"] == "test")

    def test_5_the_demo_still_runs_after_three_minutes(self):
        time.sleep(max(0, self.demo_started_at + 185 - time.monotonic()))
        self.assertIsNone(self.demo.process.poll())
        agents = self.demo.ask("status")["agents"]
        self.assertEqual((agents["reporting"], agents["silent"]), (32, 0))
