"""Whom nodesleuth names when real MPI jobs meet a real fault, on default settings."""

import time
import unittest

from lab import NODES, cluster, eventually, full_only

VICTIM = "n4"
PLACEMENTS = [["n1", "n2", "n4", "n5"], ["n2", "n3", "n4", "n6"], ["n1", "n3", "n4", "n6"]]
# Longer than an agent's interval and an assessment together.
SETTLE_SECONDS = 15


def accused(lab):
    return [s for s in lab.status()["suspects"] if s["verdict"] == "bad" and s["nodes"] != ["head"]]


class Faults(unittest.TestCase):
    def meet(self, lab, fault, mode=""):
        """Run jobs before and under the fault. Return those that were lost."""
        lab.start_collector()
        lab.start_agents()
        for _ in range(2):
            self.assertFalse(lab.mpi_job(NODES)[1], "a job failed before any fault")
        self.assertEqual(accused(lab), [])
        if fault:
            lab("fault", *fault.split())
        jobs = [lab.mpi_job(nodes, mode) for nodes in PLACEMENTS]
        eventually("the jobs", lambda: lab.status()["jobs"] == 2 + len(jobs))
        return [job for job, lost in jobs if lost]

    def names_the_victim(self, fault):
        with cluster() as lab:
            lost = self.meet(lab, fault)
            suspects = eventually("a verdict", lambda: accused(lab))
            self.assertEqual([(s["name"], s["cause"]) for s in suspects], [(VICTIM, "loss")])
            self.assertLessEqual(set(suspects[0]["jobs"]), set(lost))
            self.assertEqual(bool(suspects[0]["jobs"]), bool(lost))
            self.assertEqual(lab.ask("node", VICTIM)["verdict"], "bad")

            lab.kill("head", "collector.pid")
            self.assertEqual([s["name"] for s in accused(lab)], [VICTIM], "from the store alone")

    def names_no_node(self, fault, mode=""):
        with cluster() as lab:
            lost = self.meet(lab, fault, mode)
            if mode == "crash":
                self.assertEqual(len(lost), len(PLACEMENTS))
            for _ in range(SETTLE_SECONDS):
                self.assertEqual(accused(lab), [])
                time.sleep(1)

    def test_loss_towards_a_node(self):
        self.names_the_victim(f"rxloss {VICTIM} 5")

    def test_a_program_that_crashes(self):
        self.names_no_node("", "crash")

    @full_only
    def test_loss_out_of_a_node(self):
        self.names_the_victim(f"txloss {VICTIM} 5")

    @full_only
    def test_a_healthy_cluster(self):
        self.names_no_node("")

    @full_only
    def test_loss_everywhere(self):
        self.names_no_node("noise 1")

    @full_only
    def test_a_lossy_head_node(self):
        self.names_no_node("loss head 5")
