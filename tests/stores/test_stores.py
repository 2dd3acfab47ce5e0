"""What holds on both stores, and what is particular to each."""

import itertools
import json
import os
import random
import re
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import threading
import time
import unittest
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from lab import eventually
from rig import BIN, FULL, Collector, Postgres, job, report, talk

SENDERS = 4


class Load:
    """Senders of reports and jobs. Each sends again, to any collector, until it is answered."""

    def __init__(self, *collectors):
        self.collectors, self.stopping = collectors, False
        self.acknowledged = [0] * (SENDERS + 1)
        collectors[0].post(job(0))
        collectors[0].report(report(SENDERS, 1, {}, 0))
        self.threads = [
            threading.Thread(target=self.send, args=[sender], daemon=True)
            for sender in range(SENDERS + 1)
        ]
        for thread in self.threads:
            thread.start()

    def send(self, sender):
        while not self.stopping:
            number = self.acknowledged[sender] + 1
            # Half wait for a shared flush, as fresh reports do, and half come as from a spool.
            sent = report(sender, number, {SENDERS: 1}, 1000, age=10 * (sender % 2))
            one_job = job(number, f"other{number % 50}")
            while True:
                collector = random.choice(self.collectors)
                answer = collector.post(one_job) if sender == SENDERS else collector.report(sent)
                if answer[0] == 200:
                    break
                time.sleep(0.05)
            self.acknowledged[sender] = number
            time.sleep(0.02)

    def go_on(self):
        before = list(self.acknowledged)
        eventually("service", lambda: all(map(lambda a, b: a > b + 1, self.acknowledged, before)))

    def check(self, test, collector):
        """The engine must have counted each acknowledged report once, and the store each job."""
        if not self.stopping:
            self.go_on()
        self.stopping = True
        for thread in self.threads:
            thread.join()
        *reports, jobs = self.acknowledged

        def counted():
            said = [str(collector.ask("node", f"n{n}")["evidence"]) for n in range(SENDERS)]
            found = [re.search(r"traffic to 1 node: ([\d,]+) of", text)[1] for text in said]
            return [int(number.replace(",", "")) for number in found]

        eventually("the engine", lambda: sum(counted()) >= sum(reports))
        test.assertEqual(counted(), reports)
        stored = sorted(int(job["id"]) for job in collector.stored("job"))
        test.assertEqual(stored, list(range(jobs + 1)))
        test.assertEqual(collector.ask("status")["suspects"], [])
        return f"{sum(reports)} reports and {jobs} jobs"


class EitherStore:
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.collector = self.new_collector("first", self.database())

    def new_collector(self, name, database):
        collector = Collector(self.folder / name, database)
        self.addCleanup(collector.kill)
        return collector

    def start_agent(self, name):
        join = (
            "--join-file",
            self.collector.data / "join.token",
            "--node",
            name,
            "--metrics",
            "off",
        )
        place = ("--collector", f"127.0.0.1:{self.collector.port}", "--state", self.folder / name)
        command = [BIN / "nodesleuth-agent", *place, *join]
        return subprocess.Popen(command, stderr=subprocess.DEVNULL)

    def test_kills_at_random_moments_lose_and_double_nothing(self):
        collector, kills = self.collector, 210 if FULL else 12
        collector.start()
        load, dice = Load(collector), random.Random(1)
        agents = {name: self.start_agent(name) for name in ("a1", "a2", "a3")}
        self.addCleanup(lambda: [(agent.kill(), agent.wait()) for agent in agents.values()])
        for kill in range(kills):
            # Most kills come under load, and some during a start.
            if dice.random() < 0.75:
                load.go_on()
            time.sleep(dice.uniform(0, 0.7))
            if kill == kills // 2:
                self.check_streams()
                collector.options += ["--checkpoint-after", "0"]
            if kill % 3 == 2:
                name = dice.choice(list(agents))
                agents[name].kill()
                agents[name].wait()
                agents[name] = self.start_agent(name)
            else:
                collector.kill()
                collector.launch()
        print(f"{kills} kills: {load.check(self, collector)} ", end="", flush=True)
        everyone = {"reporting": len(agents) + SENDERS + 1, "silent": 0}
        collector.report(report(SENDERS, 1, {}, 0))
        eventually("the agents", lambda: collector.ask("status")["agents"] == everyone)

    def check_streams(self):
        """Before any checkpoint, the journal has every report. Real agents skip quiet ones."""
        streams = {}
        for one in self.collector.stored("report"):
            streams.setdefault((one["node"], one["stream"]), []).append(one["sequence"])
        for (node, _), numbers in streams.items():
            whole = range(1, numbers[-1] + 1) if node.startswith("n") else sorted(set(numbers))
            self.assertEqual(numbers, list(whole), node)

    def test_a_backup_under_load_is_whole_and_restores_the_verdicts(self):
        collector, backup = self.collector, self.folder / "backup"
        collector.options += ["--checkpoint-after", "0"]
        collector.start()
        collector.post(job(0))
        talk(collector, range(1, 7), victim=3)
        stop, posted = threading.Event(), [0]

        def post():
            while not stop.is_set():
                collector.post(job(posted[-1] + 1, "other"))
                posted.append(posted[-1] + 1)

        thread = threading.Thread(target=post, daemon=True)
        thread.start()
        eventually("some jobs", lambda: posted[-1] > 20)
        before = posted[-1]
        collector.run("store", "backup", backup)
        stop.set()
        thread.join()

        restored = self.new_collector("restored", self.database())
        restored.run("store", "restore", backup)
        restored.start()
        ids = [int(job["id"]) for job in restored.stored("job")]
        self.assertEqual(ids, list(range(max(len(ids), before + 1))))
        suspects = restored.ask("status")["suspects"]
        self.assertEqual([(one["name"], one["verdict"]) for one in suspects], [("n3", "bad")])
        self.assertEqual(suspects, collector.ask("status")["suspects"])

    def test_jobs_expire(self):
        self.collector.options += ["--retention", "2s"]
        self.collector.start()
        self.assertEqual(self.collector.post(job(1))[0], 200)
        eventually("expiry", lambda: not self.collector.stored("job"))

    def test_a_newer_store_is_refused_untouched(self):
        self.collector.start()
        self.collector.post(job(1))
        self.collector.kill()
        self.sql("UPDATE head SET format = format + 1")
        refused = subprocess.run(self.collector.command("serve"), capture_output=True, text=True)
        self.assertEqual(refused.returncode, 2)
        self.assertIn("upgrade nodesleuth", refused.stderr)
        self.sql("UPDATE head SET format = format - 1")
        self.assertEqual(self.collector.ask("status")["jobs"], 1)


class OnSqlite(EitherStore, unittest.TestCase):
    def database(self):
        return None

    def sql(self, statement):
        with closing(sqlite3.connect(self.collector.data / "nodesleuth.db")) as store, store:
            store.execute(statement)

    def test_a_full_disk_loses_nothing(self):
        collector = self.collector
        subprocess.check_call(
            ["mount", "-t", "tmpfs", "-o", "size=8m,mode=755", "x", collector.data]
        )
        self.addCleanup(lambda: (collector.kill(), subprocess.call(["umount", collector.data])))
        collector.start()
        load, ballast = Load(collector), collector.data / "ballast"
        load.go_on()
        with self.assertRaises(OSError):
            ballast.write_bytes(bytes(8 << 20))
        eventually("a failing health check", lambda: collector.call("/health")[0] == 503)
        self.assertIn("cannot write to the store", str(collector.ask("status")["warnings"]))
        ballast.unlink()
        load.go_on()
        collector.kill()
        collector.start()
        load.check(self, collector)


class OnSqliteWithRollbackJournal(EitherStore, unittest.TestCase):
    """ramfs stands in for NFS, since it is not in the list of local file systems either."""

    database, sql = OnSqlite.database, OnSqlite.sql

    def setUp(self):
        super().setUp()
        subprocess.check_call(["mount", "-t", "ramfs", "-o", "mode=755", "x", self.collector.data])
        self.addCleanup(subprocess.call, ["umount", self.collector.data])
        self.addCleanup(self.collector.kill)

    def test_the_write_ahead_log_of_a_killed_collector_is_converted_with_its_commits(self):
        local = self.new_collector("local", None)
        local.start()
        local.post(job(1))
        local.kill()
        self.assertTrue((local.data / "nodesleuth.db-wal").stat().st_size)
        ignored = shutil.ignore_patterns("*-shm")
        shutil.copytree(local.data, self.collector.data, ignore=ignored, dirs_exist_ok=True)
        self.collector.start()
        self.collector.post(job(2))
        self.assertEqual([stored["id"] for stored in self.collector.stored("job")], ["1", "2"])
        names = sorted(path.name for path in self.collector.data.glob("nodesleuth.db*"))
        self.assertEqual(names, ["nodesleuth.db", "nodesleuth.db-journal"])

    def test_a_blocked_dump_does_not_block_commits(self):
        self.collector.start()
        self.collector.post(*map(job, range(3000)))
        command = self.collector.command("store", "dump")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as dump:
            # The rest of the output exceeds the pipe's buffer.
            output = dump.stdout.readline()
            self.assertEqual(self.collector.report(report(0, 1, {}, 0))[0], 200)
            output += dump.stdout.read()
        self.assertEqual(output.count('{"job":'), 3000)


class OnPostgres(EitherStore, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.server = Postgres(Path(cls.enterClassContext(tempfile.TemporaryDirectory())))
        cls.addClassCleanup(cls.server.control, "stop", "-m", "immediate")

    def database(self):
        return self.server.new_database()

    def sql(self, statement):
        self.server.sql(statement, f"site{self.server.databases}")

    def pair(self):
        """Two collectors, of which the first leads."""
        first = self.collector
        first.start()
        shutil.copytree(first.data, self.folder / "second")
        second = self.new_collector("second", None)
        second.options, second.environment = first.options, first.environment
        second.start()
        self.assertEqual((first.leads(), second.leads()), (True, False))
        return first, second

    def fake_slurm(self):
        """It lists the jobs in the file `jobs`, and keeps the state of n3."""
        folder = self.folder / "slurm"
        folder.mkdir()
        scripts = {
            "sacct": 'for last; do :; done; sed "s/~/${last#*=}/g" jobs',
            "sacctmgr": "",
            "sinfo": 'case "$*" in *%E*) echo "n3|$(cat state)" ;; *) echo "n[0-7]" ;; esac',
            "scontrol": '[ "$1" = update ] || exit 0; echo "$*" >>calls\n'
            'echo "drained|${4#Reason=}" >next; mv next state',
        }
        for name, script in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\ncd {folder}\n{script}\n")
            (folder / name).chmod(0o755)
        (folder / "state").write_text("idle|none")
        (folder / "jobs").write_text("JobIDRaw~User~State~Start~End~NodeList\n")
        self.collector.environment = {"PATH": f"{folder}:{os.environ['PATH']}"}
        return folder

    def receiver(self):
        pages = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                pages.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
                self.send_response_only(200)
                self.end_headers()

        server = self.enterContext(HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        return pages, f"http://127.0.0.1:{server.server_port}"

    def test_a_new_leader_repeats_no_page_or_drain_and_follows_on(self):
        slurm, (pages, url) = self.fake_slurm(), self.receiver()
        at_once = ["--alert-after", "0s", "--drain-after", "0s", "--auto-drain", "on"]
        at_once += ["--resolve-after", "5s"]
        self.collector.options = ["--scheduler", "slurm", "--webhook", url, *at_once]
        first, second = self.pair()
        talk(second, range(1, 7), victim=3)
        for kind, done in [("deliveries", '"told":['), ("drains", '"held"')]:
            eventually(
                kind,
                lambda kind=kind, done=done: any(
                    one["kind"] == kind and done in one["body"] for one in first.stored("record")
                ),
            )

        for number, (leader, other) in enumerate([(first, second), (second, first)], 1):
            leader.kill()
            killed, now = time.monotonic(), int(time.time())
            with (slurm / "jobs").open("a") as jobs:
                jobs.write(f"{number}~ada~COMPLETED~{now - 5}~{now}~n1\n")
            eventually("the job", lambda c=other, n=number: c.ask("status")["jobs"] == n)
            print(f"following again after {time.monotonic() - killed:.1f} s ", end="", flush=True)
            leader.start()
            self.assertEqual((leader.leads(), other.leads()), (False, True))
            self.assertEqual(leader.run("exclude"), "n3\n")

        self.assertEqual(len((slurm / "calls").read_text().splitlines()), 1)
        second.run("repaired", "n3")
        eventually("the end of the alert", lambda: len(pages) > 1)
        self.assertEqual([page["state"] for page in pages], ["firing", "resolved"])

    def test_two_collectors_lose_nothing_through_kills_and_restarts_of_the_database(self):
        self.collector.options += ["--checkpoint-after", "1"]
        collectors = self.pair()
        load = Load(*collectors)
        for mode in itertools.islice(itertools.cycle(["fast", "immediate"]), 10 if FULL else 2):
            load.go_on()
            leader = eventually("a leader", lambda: next(filter(Collector.leads, collectors), None))
            leader.kill()
            load.go_on()
            leader.start()
            self.server.control("restart", "-m", mode)
        eventually("one leader", lambda: sum(map(Collector.leads, collectors)) == 1)
        for collector in collectors:
            eventually("health", lambda c=collector: c.call("/health")[0] == 200)
        print(load.check(self, collectors[0]), end=" ", flush=True)
        load.check(self, collectors[1])
        self.assertNotIn("hunter2", "".join(one.log.read_text() for one in collectors))

    def test_health_recovers_with_the_database_and_no_sender(self):
        collector = self.collector
        collector.start()
        self.server.control("stop", "-m", "fast")
        statuses = collector.post(job(1))[0], collector.call("/health")[0]
        self.server.control("start")
        self.assertEqual(statuses, (503, 503))
        eventually("status 200 from /health", lambda: collector.call("/health")[0] == 200)
        self.assertEqual(collector.ask("status")["warnings"], [])

    def test_a_blocked_commit_returns_503_before_the_agents_timeout(self):
        self.collector.start()
        statement = "BEGIN; UPDATE head SET place = place; SELECT pg_sleep(11); COMMIT"
        lock_holder = threading.Thread(target=self.sql, args=[statement])
        lock_holder.start()
        self.addCleanup(lock_holder.join)
        query = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        eventually("the row lock", lambda: self.server.sql(query))
        self.assertEqual(self.collector.report(report(0, 1, {}, 0))[0], 503)

    def test_a_leader_that_hangs_is_replaced(self):
        first, second = self.pair()
        first.process.send_signal(signal.SIGSTOP)
        stopped = time.monotonic()
        eventually("a new leader", second.leads)
        print(f"replaced after {time.monotonic() - stopped:.1f} s ", end="", flush=True)
        self.assertEqual(second.post(job(1))[0], 200)
        first.process.send_signal(signal.SIGCONT)
        self.assertFalse(first.leads())
        eventually("the old leader to catch up", lambda: first.ask("status")["jobs"] == 1)

    def test_a_sqlite_store_is_moved(self):
        collector = self.new_collector("small", None)
        collector.options += ["--checkpoint-after", "0"]
        collector.start()
        collector.post(job(0))
        talk(collector, range(1, 7), victim=3)
        collector.kill()
        before = collector.ask("status")["suspects"], collector.stored("job")
        url = self.database().replace(":hunter2", "")
        os.environ["PGPASSWORD"] = "hunter2"
        self.addCleanup(os.environ.pop, "PGPASSWORD")
        serve = collector.command("serve", "--listen", "127.0.0.1:0", "--database", url)
        self.assertIn("store move", subprocess.run(serve, capture_output=True, text=True).stderr)

        collector.run("store", "move", "--database", url)
        collector.start()
        self.assertFalse((collector.data / "nodesleuth.db").exists())
        self.assertEqual((collector.ask("status")["suspects"], collector.stored("job")), before)
        self.assertEqual(collector.post(job(0))[1], '{"added":0,"known":1}')
        self.assertEqual(before[0][0]["name"], "n3")
