"""Every attempt that real Grid Engine records reaches the collector once."""

import json
import os
import subprocess
import unittest
from pathlib import Path

from lab import eventually

NODESLEUTH = str(Path(os.environ["NODESLEUTH_BIN"], "nodesleuth"))
DATA = ("--data", "/run/collector")
ACCOUNTING = Path("/var/lib/gridengine/default/common/accounting")


def ask(*arguments):
    return json.loads(subprocess.check_output([NODESLEUTH, *arguments, "--format", "json"]))


def serve():
    options = ("--listen", "127.0.0.1:0", "--scheduler", "grid-engine")
    collector = subprocess.Popen([NODESLEUTH, "serve", *DATA, *options], stderr=subprocess.PIPE)
    next(line for line in collector.stderr if b"listening" in line)
    return collector


def kill(collector):
    collector.kill()
    collector.communicate()


def submit(script, *options):
    qsub = ["qsub", "-terse", "-wd", "/run/jobs", "-masterq" if "-pe" in options else "-q"]
    command = [*qsub, "all.q@n1", *options]
    nobody = {"user": "nobody", "group": "nogroup", "cwd": "/"}
    job = subprocess.check_output(command, input=script, text=True, **nobody)
    return job.strip().split(".")[0]


def wait_for(count):
    eventually(f"{count} attempts", lambda: ask("status", *DATA)["jobs"] == count, seconds=180)


def attempts(node):
    jobs = ask("node", node, *DATA)["recent_jobs"]
    return sorted((job["id"], job["outcome"], job["node_count"]) for job in jobs)


class Following(unittest.TestCase):
    def test_nothing_is_lost_or_doubled(self):
        collector = serve()
        failed = submit("exit 3")
        timed_out = submit("sleep 600", "-l", "h_rt=0:0:2")
        rerun = submit('[ "$RESTARTED" = 1 ] || exit 99')
        wait_for(4)
        self.assertEqual(attempts("n2"), [], "an idle node is known from qconf")

        kill(collector)
        ACCOUNTING.rename(ACCOUNTING.with_suffix(".0"))
        subprocess.check_call(["gzip", ACCOUNTING.with_suffix(".0")])
        array = submit("true", "-t", "1-2")
        tight = submit("qrsh -inherit n2 true; sleep 3", "-pe", "tight", "2")
        loose = submit("exit 1", "-pe", "loose", "2")
        collector = serve()
        wait_for(8)

        expected = [
            (failed, "failed", 1),
            (timed_out, "timed_out", 1),
            (rerun, "completed", 1),
            (rerun, "requeued", 1),
            (f"{array}.1", "completed", 1),
            (f"{array}.2", "completed", 1),
            (tight, "completed", 2),
            (loose, "failed", 1),
        ]
        self.assertEqual(attempts("n1"), expected)
        self.assertEqual(attempts("n2"), [(tight, "completed", 2)])
        self.assertEqual(ask("status", *DATA)["warnings"], [])
        self.assertEqual(ask("analyze", ACCOUNTING.parent)["jobs"], 8)
        kill(collector)

    def test_our_drain_is_lifted_and_an_administrators_is_not(self):
        collector = serve()
        self.addCleanup(kill, collector)

        def act(deed):
            return subprocess.call([NODESLEUTH, deed, "n2", "--reason", "test", *DATA])

        def disabled():
            return subprocess.run(["qselect", "-qs", "d"], capture_output=True).stdout.split()

        eventually("a drain, once n2 is known", lambda: act("drain") == 0)
        self.assertEqual(disabled(), [b"all.q@n2"])
        self.assertEqual((act("resume"), disabled()), (0, []))
        subprocess.check_call(["qmod", "-d", "all.q@n2"])
        self.assertEqual((act("resume"), disabled()), (2, [b"all.q@n2"]))
        subprocess.check_call(["qmod", "-e", "all.q@n2"])
