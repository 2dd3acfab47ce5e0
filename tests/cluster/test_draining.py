"""Real Slurm under automatic draining, and under the commands."""

import itertools
import json
import time
import unittest

from lab import NODES, cluster, eventually, full_only

VICTIM = "n4"
AUTOMATIC = "--auto-drain on --drain-after 1s"


def standing(lab, node):
    return lab("on", "head", "sinfo", "-h", "-n", node, "-o", "%T|%E").strip()


def all_in_service(lab):
    return all(standing(lab, node) == "idle|none" for node in NODES)


def outcomes(lab, node):
    return [entry["outcome"] for entry in lab.ask("actions", node)]


def bad_nodes(lab):
    return [s["name"] for s in lab.status()["suspects"] if s["verdict"] == "bad"]


def list_node_events(lab):
    dump = lab("on", "head", "nodesleuth", "store", "dump", "--data", lab.data)
    entries = (json.loads(line).get("node_event") for line in dump.splitlines())
    return {(event["node"], event["kind"], event["reason"]) for event in entries if event}


class Draining(unittest.TestCase):
    def test_the_bad_node_is_drained_and_resumed_and_no_other_drain_is_touched(self):
        with cluster() as lab:
            lab.start_collector()
            lab.start_agents()
            lab.wait(lab.submit(["n1"], "true", "--exclude=" + lab.ask("exclude")["hostlist"]))
            lab.mpi_job(NODES)
            lab("fault", "rxloss", VICTIM, 5)
            places = itertools.cycle([["n1", "n2", "n4", "n5"], ["n2", "n3", "n4", "n6"]])
            eventually("a verdict", lambda: lab.mpi_job(next(places)) and bad_nodes(lab), 300)
            self.assertEqual(lab.ask("exclude")["hostlist"], VICTIM)
            self.assertEqual(lab.ask("actions"), [], "draining is off by default")
            running = lab.submit([VICTIM], "until [ -e go ]; do sleep 1; done")
            eventually("a running job", lambda: lab.state(running) == "RUNNING")

            update = ("on", "head", "scontrol", "update", f"NodeName={VICTIM}")
            lab(*update, "State=DRAIN", "Reason=new fan")
            lab.kill("head", "collector.pid")
            lab.start_collector(AUTOMATIC)
            eventually("a refusal", lambda: "someone else" in str(outcomes(lab, VICTIM)))
            resume = f"! nodesleuth resume {VICTIM} --reason x --data {lab.data} 2>&1"
            self.assertIn(
                "someone else drained it (new fan)", lab("on", "head", "sh", "-c", resume)
            )
            self.assertEqual(standing(lab, VICTIM), "draining|new fan")

            lab(*update, "State=UNDRAIN")
            ours = f"draining|nodesleuth: bad node {VICTIM}, cause loss"
            eventually("our drain", lambda: standing(lab, VICTIM).startswith(ours))
            (lab.home / "go").touch()
            self.assertEqual(lab.wait(running), "COMPLETED")

            lab("mend")
            lab.ask("repaired", VICTIM)
            eventually("the resume", lambda: standing(lab, VICTIM) == "idle|none")

            lab.ask("drain", "n[1-2]", "--reason", 'a "new" cable')
            self.assertEqual(standing(lab, "n2"), "drained|nodesleuth: a new cable")
            lab.ask("resume", "n1", "n2", "--reason", "done")
            eventually("all in service", lambda: all_in_service(lab))

    def test_each_outcome_is_the_state_that_slurm_shows(self):
        settings = "RebootProgram=/bin/true\nFederationParameters=fed_display\nPrivateData=nodes"
        # With the lab's ReturnToService=2, slurmd's next registration would clear the DOWN state.
        settings += "\nReturnToService=0"
        with cluster(settings) as lab:
            lab.start_collector()
            lab.wait(lab.submit(NODES, "true"))
            eventually("the job", lambda: lab.status()["jobs"] == 1)
            drains = lab.ask("drain", "n[1-3]", "--reason", "cable")
            self.assertEqual([entry["done"] for entry in drains], [True] * 3)

            def run_resume(node):
                command = f"nodesleuth resume {node} --reason x --data {lab.data} 2>&1; echo $?"
                return lab("on", "head", "sh", "-c", command)

            self.assertRegex(run_resume("n1"), r"^n1: resumed \(scheduler state: idle\*?\)\n0\n$")

            down = ("NodeName=n2", "State=DOWN", "Reason=nodesleuth: cable")
            lab("on", "head", "scontrol", "update", *down)
            self.assertEqual(standing(lab, "n2"), "drained|nodesleuth: cable")
            self.assertRegex(run_resume("n2"), r"(?s)our drain is lifted.*state: down.*\n2\n$")

            lab("on", "head", "scontrol", "reboot", "n3")
            rebooting = "reboot^|nodesleuth: cable : reboot issued"
            eventually("the reboot", lambda: standing(lab, "n3") == rebooting)
            repeated = lab.ask("drain", "n3", "--reason", "again")[0]["outcome"]
            self.assertEqual(repeated, "it is drained already (scheduler state: reboot^)")
            self.assertRegex(run_resume("n3"), r"(?s)still out of service.*\n2\n$")

            hunt = "nodesleuth hunt 'n[4-5]' --run 'echo {hosts}' 2>&1 || true"
            self.assertIn("PrivateData=nodes", lab("user", "head", "sh", "-c", hunt))

            update = ("on", "head", "scontrol", "update", "State=DRAIN")
            lab(*update, "NodeName=n5", "Reason=fan | PSU")
            lab(*update, "NodeName=n6", "Reason=BIOS update")
            show_events = ("on", "head", "sacctmgr", "show", "event")
            eventually("the records in slurmdbd", lambda: "BIOS update" in lab(*show_events))
            lab.kill("head", "collector.pid")
            lab.start_collector()
            expected = {
                ("n1", "fault", "nodesleuth: cable"),
                ("n5", "fault", "fan | PSU"),
                ("n6", "planned", "BIOS update"),
            }
            eventually("the stored events", lambda: expected <= list_node_events(lab))
            for options in ("", "-n", "-p", "-nP"):
                pipeline = f"""sacct -a -X -P -o JobID,Cluster,User,State,Start,End,NodeList >jobs
                    sacctmgr {options} show event Start=now-30days |
                    nodesleuth backtest jobs --events - --format json"""
                report = json.loads(lab("user", "head", "sh", "-c", "cd; " + pipeline))
                records = [(record["node"], record["reason"]) for record in report["records"]]
                self.assertEqual(records, [("n5", "fan | PSU")], options)
                self.assertEqual(report["events"]["files"][0]["damage"], [], options)

    @full_only
    def test_a_fault_on_most_nodes_drains_none(self):
        with cluster() as lab:
            lab.start_collector("--auto-drain on --drain-after 45s")
            lab.start_agents()
            lab.mpi_job(NODES)
            for node in NODES[:4]:
                lab("fault", "rxloss", node, 5)
            for nodes in (NODES, NODES[:2] + NODES[4:], NODES[2:]):
                lab.mpi_job(nodes)
            time.sleep(60)
            print(f"called bad: {bad_nodes(lab)}; {lab.status()['findings']}")
            self.assertEqual(lab.ask("actions"), [])
            eventually("all in service", lambda: all_in_service(lab))
