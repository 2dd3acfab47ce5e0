"""Probes and hunts, on default settings."""

import json
import os
import shutil
import time
import unittest

from lab import MPI, NODES, cluster, eventually

JOB_NODES = ["n1", "n2", "n4", "n5"]

full_only = unittest.skipUnless(os.environ.get("NODESLEUTH_FULL"), "only in the full set")


class Probes(unittest.TestCase):
    def setUp(self):
        self.lab = self.enterContext(cluster())
        self.lab.start_collector()
        self.lab.start_agents()

    def suspects(self):
        return [(s["name"], s["verdict"], s["cause"]) for s in self.lab.status()["suspects"]]

    def until(self, what, condition):
        began = time.monotonic()
        try:
            eventually(what, condition, 240)
        except AssertionError:
            self.fail(f"waited in vain for {what}: {self.lab.status()}")
        print(f"{what} after {time.monotonic() - began:.0f} s ... ", end="", flush=True)

    def hunt(self, *arguments):
        return self.lab.ask("hunt", "n[1-6]", *arguments)

    def is_named_and_clears(self, fault, name, cause):
        self.assertFalse(self.lab.mpi_job(NODES)[1], "a job failed before any fault")
        self.lab("fault", *fault.split())
        job, lost = self.lab.mpi_job(JOB_NODES)
        self.until("named", lambda: self.suspects() == [(name, "bad", cause)])
        if lost:
            eventually("the lost job", lambda: job in self.lab.status()["suspects"][0]["jobs"])
            self.assertEqual(self.lab.ask("job", job)["attempts"][0]["blame"], "cluster")
        self.lab("heal")
        self.until("cleared", lambda: self.suspects() == [])

    def test_a_firewall_is_named_and_clears(self):
        self.is_named_and_clears("firewall n4", "n4", "firewall")

    @full_only
    def test_dropped_large_frames_are_named_and_clear(self):
        self.is_named_and_clears("mtu n4", "n4", "mtu")

    @full_only
    def test_heavy_loss_is_named_and_clears(self):
        self.is_named_and_clears("loss n4 30", "n4", "loss")

    @full_only
    def test_a_cut_pair_is_named_and_clears(self):
        self.is_named_and_clears("pair n2 n4 100", "n2~n4", "loss")

    @full_only
    def test_a_killed_node_is_down(self):
        job = self.lab.submit(JOB_NODES, f"{MPI} mpirun.openmpi alltoall 9000")
        output = self.lab.home / f"slurm-{job}.out"
        eventually("the job", lambda: output.exists() and "round" in output.read_text())
        self.lab("fault", "kill", "n4")
        self.until("down", lambda: self.suspects() == [("n4", "bad", "down")])

    @full_only
    def test_a_killed_idle_node_is_down_and_a_killed_agent_is_not(self):
        agent = "$(grep -l '^nodesleuth-agen' /proc/[0-9]*/comm | cut -d/ -f3)"
        self.lab("on", "n2", "sh", "-c", f"kill -9 {agent}")
        self.lab("fault", "kill", "n4")
        self.until("down", lambda: self.suspects() == [("n4", "suspect", "down")])
        found = self.hunt()
        self.assertEqual([suspect["name"] for suspect in found["suspects"]], ["n4"])
        self.assertEqual(found["left_out"], {"its agent is silent": ["n2", "n4"]})

    def test_a_firewall_on_every_node_is_no_nodes_fault(self):
        for node in NODES:
            self.lab("fault", "firewall", node)
        self.lab.mpi_job(JOB_NODES)
        eventually("the finding", lambda: "high ports" in str(self.lab.status()["findings"]))
        self.assertEqual([name for name, verdict, _ in self.suspects() if verdict == "bad"], [])

    def test_hunts_find_planted_faults(self):
        self.assertEqual(self.hunt()["conclusion"], "nothing")
        self.lab("fault", "pair", "n2", "n5", "100")
        self.lab("fault", "rxloss", "n6", "8")
        found = self.hunt("--all-pairs")
        named = {(suspect["name"], suspect["verdict"]) for suspect in found["suspects"]}
        self.assertEqual(named, {("n2~n5", "bad"), ("n6", "bad")})
        self.assertEqual(found["matrix"]["rows"][1], ". ..XL")

    @full_only
    def test_a_hunt_with_real_mpi_finds_a_planted_fault(self):
        self.lab("fault", "firewall", "n4")
        shutil.copy("deploy/hunt/mpirun.sh", self.lab.folder / "bin")
        (self.lab.folder / "bin/mpirun").symlink_to(shutil.which("mpirun.openmpi"))
        command = f"{MPI} salloc -Q -w {{hosts}} -N {{count}} mpirun.sh {{hosts}} alltoall 5"
        hunt = f"nodesleuth hunt 'n[1-6]' --run '{command}' --timeout 8s --format json"
        self.lab("user", "head", "sh", "-c", f"setsid {hunt} >found 2>progress </dev/null &")
        answer = self.lab.home / "found"
        found = json.loads(
            eventually("the hunt", lambda: answer.exists() and answer.read_text(), 400)
        )
        print(f"{found['runs']} runs ... ", end="", flush=True)
        self.assertEqual([(s["name"], s["verdict"]) for s in found["suspects"]], [("n4", "bad")])
        eventually("an empty queue", lambda: self.lab("on", "head", "squeue", "-h") == "")
