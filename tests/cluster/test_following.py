"""Every attempt that real Slurm records reaches the collector once."""

import time
import unittest

from lab import cluster, eventually


def attempts(lab, node):
    return sorted((job["id"], job["outcome"]) for job in lab.ask("node", node)["recent_jobs"])


class Following(unittest.TestCase):
    def test_nothing_is_lost_doubled_or_forged(self):
        with cluster() as lab:
            before = lab.submit(["n1"], "true")
            lab.wait(before)
            lab.start_collector()
            eventually("a job from before the start", lambda: lab.status()["jobs"] == 1)
            self.assertEqual(attempts(lab, "n6"), [], "an idle node is known from sinfo")

            now = int(time.time())
            row = f"77|77|root|NODE_FAIL|0:0|{now}|{now}|{now}|n1|x"
            name = f"a|b\n{row}\n" + row.replace("|", "\x1f")
            hostile = lab.submit(["n1"], "false", "-J", name)
            timed = lab.submit(["n2"], "true")
            lab.wait(timed)
            ended = time.monotonic()
            eventually("two more jobs", lambda: lab.status()["jobs"] == 3)
            print(f"an ended job reached status in {time.monotonic() - ended:.1f} s")

            lab.kill("head", "collector.pid")
            requeued = lab.submit(["n1"], '[ "$SLURM_RESTART_COUNT" ] || sleep 60', "--requeue")
            eventually("the job to start", lambda: lab.state(requeued) == "RUNNING")
            time.sleep(2)
            lab("on", "head", "scontrol", "requeue", requeued)
            eventually("the job to queue", lambda: lab.state(requeued) == "PENDING")
            time.sleep(2)  # Slurm refuses a launch in the second of the requeue
            lab("on", "head", "scontrol", "update", f"job={requeued}", "StartTime=now")
            lab.wait(requeued)
            lab.start_collector()
            eventually("both attempts", lambda: lab.status()["jobs"] == 5)

            lab.kill("head", "/run/slurmdbd.pid")
            late = lab.submit(["n1"], "true")
            lab.wait(late)
            eventually("a warning", lambda: "sacct" in str(lab.status()["warnings"]))
            lab("on", "head", "slurmdbd")
            eventually("the late record", lambda: lab.status()["jobs"] == 6)

            expected = [
                (before, "completed"),
                (hostile, "failed"),
                (requeued, "completed"),
                (requeued, "requeued"),
                (late, "completed"),
            ]
            self.assertEqual(attempts(lab, "n1"), expected)
            self.assertEqual(lab.status()["warnings"], [])
