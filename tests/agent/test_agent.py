"""Real agents and collectors on loopback. The agents read made-up trees."""

import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
import urllib.request
from itertools import pairwise
from pathlib import Path

from lab import eventually

BIN = Path(os.environ["NODESLEUTH_BIN"])
PORT = "sys/class/infiniband/mlx5_0/ports/1"
# The name is part of the interface, and this rule of style dislikes a word in it.
STYLE_RULE = b"nodesleuth_rdma_counter_saturated metric name should not include type 'counter'"

full_only = unittest.skipUnless(os.environ.get("NODESLEUTH_FULL"), "only in the full set")


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return f"127.0.0.1:{taken.getsockname()[1]}"


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name(".new").write_text(f"{text}\n")
    path.with_name(".new").rename(path)


class Program:
    def __init__(self, test, log, command):
        self.log, self.command = log, list(map(str, command))
        self.process = None
        test.addCleanup(self.kill)

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stderr=log)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Collector(Program):
    def __init__(self, test, name="data"):
        self.data, self.address = test.folder / name, free_address()
        serve = ("serve", "--data", self.data, "--listen", self.address, "--scheduler", "none")
        super().__init__(test, test.folder / f"{name}.log", (BIN / "nodesleuth", *serve))

    def start(self):
        starts = self.starts()
        super().start()
        eventually("the collector", lambda: self.starts() > starts)
        return self

    def starts(self):
        return self.log.read_text().count("listening on") if self.log.exists() else 0

    def ask(self, *arguments):
        command = [BIN / "nodesleuth", *arguments, "--data", self.data]
        return subprocess.run(command, capture_output=True, text=True).stdout

    def said_of(self, node):
        return self.ask("node", node, "--format", "json")

    def errors_of(self, node):
        rises = re.findall(r"symbol_error on mlx5_0/1 rose by (\d+)", self.said_of(node))
        return max(map(int, rises), default=0)


class Agent(Program):
    def __init__(self, test, node, collector, *options, addresses=None):
        self.node, self.root, self.metrics = node, test.folder / node, free_address()
        self.state, self.join_file = self.root / "state", self.root / "join.token"
        self.errors = 5000
        self.put("state", "4: ACTIVE")
        self.put("rate", "200 Gb/sec (4X HDR)")
        self.put("counters/symbol_error", self.errors)
        self.put("counters/link_downed", 7)
        self.state.mkdir()
        shutil.copy(collector.data / "join.token", self.join_file)
        command = [BIN / "nodesleuth-agent", "--node", node, "--root", self.root, *options]
        command += ["--state", self.state, "--interval", "20ms", "--metrics", self.metrics]
        command += ["--collector", addresses or collector.address, "--join-file", self.join_file]
        super().__init__(test, self.root / "log", command)

    def start(self):
        super().start()
        eventually("the agent", lambda: self.metric("symbol_error"))
        return self

    def put(self, name, text):
        put(self.root / PORT / name, text)

    def metric(self, name):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            lines = direct.open(f"http://{self.metrics}/metrics").read().decode().splitlines()
        except OSError:
            return 0
        return sum(float(line.split()[-1]) for line in lines if name in line and line[0] != "#")

    def joined(self):
        eventually("a first report", lambda: self.metric("reports_sent"))
        return self

    def add_errors(self, count):
        self.errors += count
        self.put("counters/symbol_error", self.errors)

    def spool_errors(self, count):
        """Return once a report of them is on disk."""
        self.add_errors(count)
        eventually("the spool", lambda: f'"count":{count},'.encode() in self.spooled())

    def spooled(self):
        return b"".join(file.read_bytes() for file in self.state.glob("spool/*"))


class Agents(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.collector = Collector(self).start()

    def await_errors(self, agent, count, collector=None):
        collector = collector or self.collector
        eventually(f"{count} errors", lambda: collector.errors_of(agent.node) >= count)
        self.assertEqual(collector.errors_of(agent.node), count)

    def test_promtool_accepts_the_metrics_of_this_host_and_of_a_tree(self):
        agent = Agent(self, "n1", self.collector)
        agent.put("counters/link_downed", 255)
        for root in ("/", agent.root):
            text = subprocess.check_output([BIN / "nodesleuth-agent", "--once", "--root", root])
            ended = subprocess.run(
                ["promtool", "check", "metrics"], input=text, capture_output=True
            )
            self.assertIn(ended.stderr.strip(), (b"", STYLE_RULE))
        self.assertIn(b"nodesleuth_rdma_counter_saturated{", text)

    def test_errors_flaps_and_a_slow_link_are_named_and_old_counts_are_not(self):
        agents = [Agent(self, f"n{number}", self.collector) for number in range(6)]
        agents[2].put("rate", "100 Gb/sec (2X HDR)")
        for agent in agents:
            agent.start()

        def named():
            agents[0].add_errors(20)
            agents[1].put("counters/link_downed", agents[0].errors // 20 - 243)
            suspects = json.loads(self.collector.ask("status", "--format", "json"))["suspects"]
            self.assertLessEqual({one["name"] for one in suspects}, {"n0", "n1", "n2"})
            return [(one["verdict"], one["cause"]) for one in suspects] == [("bad", "link")] * 3

        eventually("three verdicts", named)

    def test_an_outage_a_kill_and_a_torn_file_lose_and_double_nothing(self):
        agent = Agent(self, "n1", self.collector).start().joined()
        self.collector.kill()
        agent.spool_errors(11)
        agent.kill()
        copy = shutil.copytree(agent.state / "spool", self.folder / "copy")
        with max(agent.state.glob("spool/*")).open("ab") as file:
            file.write(b'0badc0de {"boot":"')
        agent.start().spool_errors(22)
        self.collector.start()
        self.await_errors(agent, 33)
        eventually("the gap", lambda: "had to drop 1 report" in self.collector.said_of("n1"))

        # As if it had been killed between the collector's answer and deleting the file.
        agent.kill()
        shutil.copytree(copy, agent.state / "spool", dirs_exist_ok=True)
        agent.start().add_errors(44)
        self.await_errors(agent, 77)

    def test_a_fault_is_spooled_and_synced_at_once_and_an_idle_agent_never_syncs(self):
        agent = Agent(self, "n1", self.collector)
        kernel_log, trace = agent.root / "dev/kmsg", self.folder / "trace"
        put(kernel_log, "")
        # -D keeps the agent the direct child, so that killing it ends the trace.
        strace = ["strace", "-Dfyq", "--seccomp-bpf", "--trace=fsync,fdatasync", "-o", str(trace)]
        agent.command = strace + agent.command
        agent.start().joined()
        self.collector.kill()
        self.assertNotIn("sync(", trace.read_text())

        # Each message is written once the previous one is spooled. Periodic reports are over 4 s
        # apart, so two reports that end within 3 s show an immediate one.
        def has_immediate_report():
            faults = ["EDAC MC0: 1 UE on DIMM_A1", "NVRM: Xid (PCI:0000:3b:00): 79, lost"]
            for fault in faults:
                expected_count = agent.spooled().count(b'"fatal"') + 1
                with kernel_log.open("a") as file:
                    file.write(f"3,1,9,-;{fault}\n")
                eventually(
                    "the spool", lambda n=expected_count: agent.spooled().count(b'"fatal"') >= n
                )
            ends = [json.loads(line[9:])["made"] for line in agent.spooled().splitlines()]
            return any(abs(later - earlier) < 3 for earlier, later in pairwise(ends))

        eventually("an immediate report", has_immediate_report)
        for path in (max(agent.state.glob("spool/*")), agent.state / "spool", agent.state):
            eventually(f"the sync of {path}", lambda p=path: f"<{p}>" in trace.read_text())

    def test_a_full_disk_loses_nothing(self):
        agent = Agent(self, "n1", self.collector)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "none", agent.state], check=True)
        self.addCleanup(subprocess.run, ["umount", "--lazy", agent.state], check=True)
        (agent.state / "filler").write_bytes(bytes(64 << 10))
        agent.start().joined()
        self.collector.kill()
        agent.add_errors(11)
        eventually("a waiting report", lambda: agent.metric("spool_bytes"))
        self.collector.start()
        self.await_errors(agent, 11)
        self.assertEqual(agent.metric("reports_dropped"), 0)

    def test_it_turns_to_another_collector_when_its_own_hangs(self):
        other = Collector(self, "other")
        other.data.mkdir(mode=0o700)
        for file in [*self.collector.data.glob("*.token"), *self.collector.data.glob("tls.*")]:
            shutil.copy(file, other.data)
        both = [self.collector, other.start()]
        addresses = ",".join([free_address(), *(collector.address for collector in both)])
        agent = Agent(self, "n1", self.collector, addresses=addresses).start().joined()
        chosen = eventually(
            "its choice", lambda: re.search("reporting to (.*)", agent.log.read_text())
        )
        used, spare = sorted(both, key=lambda collector: collector.address != chosen[1])
        used.process.send_signal(signal.SIGSTOP)
        agent.add_errors(11)
        self.await_errors(agent, 11, spare)

    def test_it_follows_a_rotation_and_takes_a_join_file_that_is_copied_to_it(self):
        agent = Agent(self, "n1", self.collector).start().joined()
        self.collector.ask("rotate", "join")
        eventually("the new join file", (agent.state / "renewed-join.toml").exists)
        self.assertIn("no longer accepted", self.collector.ask("rotate", "join", "--finish"))
        agent.kill()
        agent.start().joined().add_errors(11)
        self.await_errors(agent, 11)

        self.collector.ask("rotate", "join", "--leaked")
        agent.spool_errors(22)
        shutil.copy(self.collector.data / "join.token", agent.join_file)
        self.await_errors(agent, 33)

    def test_a_wrong_join_file_ends_it_with_the_cure_and_without_the_secret(self):
        agent = Agent(self, "n1", self.collector)
        good = agent.join_file.read_text()
        secret = re.search('secret = "(.*)"', good)[1]
        strangers = (Collector(self, "other").start().data / "join.token").read_text()
        for text in (good.replace(secret, secret[::-1]), strangers, good[:100], ""):
            agent.join_file.write_text(text)
            ended = subprocess.run(agent.command, capture_output=True, text=True, timeout=90)
            self.assertEqual(ended.returncode, 2)
            self.assertIn("copy join.token from the collector", ended.stderr)
            self.assertNotIn(secret, ended.stderr)

    @full_only
    def test_what_the_cap_drops_shows_as_a_gap(self):
        agent = Agent(self, "n1", self.collector, "--spool-kib", "4").start().joined()
        self.collector.kill()
        eventually("a drop", lambda: agent.add_errors(1) or agent.metric("reports_dropped"), 300)
        self.assertLess(len(agent.spooled()), 4500)
        self.collector.start()
        eventually("the gap", lambda: "unknown, not healthy" in self.collector.said_of("n1"))

    @full_only
    def test_kills_at_random_moments_lose_and_double_no_spooled_report(self):
        agents = [Agent(self, f"n{number}", self.collector).start() for number in range(10)]
        rng, total = random.Random(1), 0
        for count in range(101, 121):
            self.collector.kill()
            for agent in agents:
                agent.add_errors(count)
            for agent in agents:
                eventually("the spool", lambda a=agent, n=count: b'"count":%d,' % n in a.spooled())
            total += count
            self.collector.start()
            # A new agent sends its backlog at once, so the second kill meets it at work.
            for agent in agents:
                agent.kill()
                Program.start(agent)
                time.sleep(rng.uniform(0, 0.2))
                agent.kill()
                agent.start()
        for agent in agents:
            self.await_errors(agent, total)
