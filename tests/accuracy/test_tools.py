"""The simulator and the measuring tools, on which the documented figures depend."""

import contextlib
import hashlib
import io
import os
import random
import unittest
from collections import Counter, defaultdict
from pathlib import Path

import plant
from accounting import Labels, SacctLog, TorqueLog, expand_hostlist
from history import DAY, HOUR, AccountingExporter, History, Job, Outcome, Workload
from oracle import Knowledge, Oracle
from replay import replay_log
from simulate import SCENARIOS

BINARY = str(Path(os.environ["NODESLEUTH_BIN"], "nodesleuth"))


def export_table(name, time):
    return AccountingExporter(SCENARIOS[name].generate_history(1)).format_table(time)


def sample_launch_trial(log):
    """Every node but cn0005 is labelled, and so is no target."""
    labels = Labels(exempt_nodes=set(expand_hostlist("cn[0000-0004,0006-0095]")))
    targets = plant.list_targets(log, labels, "launch")
    return plant.sample_trial(targets, "launch", 0, random.Random(1))


class SimulatorTest(unittest.TestCase):
    def test_a_seed_gives_the_history_on_which_the_figures_were_measured(self):
        digest = hashlib.sha256(export_table("small", 30 * DAY).encode()).hexdigest()
        self.assertEqual(digest[:16], "393a5429d79ba58c")

    def test_a_cut_lists_running_jobs_and_no_later_ones(self):
        header, *lines = export_table("partitioned", 10 * DAY).splitlines()
        rows = [dict(zip(header.split("|"), line.split("|"), strict=True)) for line in lines]
        self.assertEqual({row["Partition"] for row in rows}, {"debug", "serial", "parallel"})
        self.assertIn("2-00:00:00", {row["Timelimit"] for row in rows})
        self.assertEqual({row["End"] for row in rows if row["State"] == "RUNNING"}, {"Unknown"})
        self.assertLess(max(row["End"] for row in rows if row["State"] != "RUNNING"), "2026-05-14")
        self.assertLess(max(row["Start"] for row in rows), "2026-05-14")

    def test_notebooks_are_packed_onto_few_nodes(self):
        jobs = SCENARIOS["partitioned_healthy"].generate_history(1).jobs
        counts = Counter(job.nodes[0] for job in jobs if job.name == "jupyter")
        self.assertGreater(sum(count for _, count in counts.most_common(3)), counts.total() / 2)

    def test_broken_per_sample_scripts_fail_again_when_resubmitted(self):
        states = defaultdict(list)
        for job in SCENARIOS["partitioned_healthy"].generate_history(1).jobs:
            if job.name.startswith("sample"):
                states[job.name].append(job.outcome.state)
        self.assertGreater(list(states.values()).count(["FAILED", "FAILED", "COMPLETED"]), 100)

    def test_faults_recur_and_kill_jobs_only_during_their_episodes(self):
        history = SCENARIOS["partitioned"].generate_history(1)
        jobs = {job.id: job for job in history.jobs}
        episode_counts = Counter(fault.name for fault in history.faults if fault.killed_job_ids)
        self.assertGreater(max(episode_counts.values()), 1)
        for fault in history.faults:
            for job in map(jobs.get, fault.killed_job_ids):
                self.assertIn(fault.nodes[0], job.nodes)
                self.assertTrue(fault.start <= job.start < fault.end)


def build_grid_jobs(faulty_node):
    """60 jobs, each on one of nodes 0-2 and one of 3-5. `faulty_node` kills two in seven."""
    workload = Workload("u001", "sim", 2, 1.0, 0, 0, failure_rate=0.02)
    jobs = []
    for index in range(60):
        nodes = [index % 3, 3 + index // 3 % 3]
        has_failed = faulty_node in nodes and index % 7 < 2
        outcome = Outcome("FAILED", "1:0", 600) if has_failed else Outcome("COMPLETED", "0:0", HOUR)
        jobs.append(Job(index, workload, "sim", nodes, (index + 1) * 2 * HOUR, outcome, "program"))
    return jobs


class OracleTest(unittest.TestCase):
    def compute_posteriors(self, jobs):
        node_count = 1 + max(node for job in jobs for node in job.nodes)
        oracle = Oracle(History(node_count, 6 * DAY, jobs, [], []), Knowledge())
        return {row.name: row.probability for row in oracle.compute_posteriors(6 * DAY)}

    def test_no_failure_gives_no_suspect(self):
        self.assertEqual(self.compute_posteriors(build_grid_jobs(faulty_node=None)), {})

    def test_the_node_that_all_failures_share_is_named(self):
        posteriors = self.compute_posteriors(build_grid_jobs(faulty_node=4))
        self.assertEqual(list(posteriors), ["cn0004"])
        self.assertGreater(posteriors["cn0004"], 0.99)

    def test_two_nodes_with_the_same_jobs_share_the_probability(self):
        jobs = build_grid_jobs(faulty_node=4)
        for job in jobs:
            job.nodes += [6] if 4 in job.nodes else []
        (probability,) = self.compute_posteriors(jobs).values()
        # Both nodes can be faulty, so the posterior of one is slightly above a half.
        self.assertTrue(0.5 <= probability < 0.6, probability)


class ReplayTest(unittest.TestCase):
    def test_labels_decide_what_is_a_miss_or_a_false_positive(self):
        log = SacctLog(export_table("partitioned_healthy", 2 * DAY).splitlines())
        trial = sample_launch_trial(log)
        text, time = trial.format_log(log), trial.cut_time
        early_time = min(record.start for record, _ in trial.failures) - 1

        def list_errors(deadlines):
            labels = Labels(deadlines, {node for node, _ in deadlines})
            with contextlib.redirect_stdout(io.StringIO()):
                errors = replay_log(BINARY, "planted", text, labels, {time})
            return [error for error in errors if error[0] == trial.node]

        self.assertEqual(list_errors([(trial.node, time)]), [])
        self.assertEqual(list_errors([(trial.node, early_time)]), [(trial.node, early_time)])
        self.assertEqual(list_errors([]), [(trial.node, time)])


class PlantTest(unittest.TestCase):
    def test_a_torque_timeout_keeps_the_queue_and_ends_at_the_time_limit(self):
        attributes = (
            "user=ann queue=long start=1000 exec_host=a/0+b/1 Resource_List.walltime=1:00:00"
        )
        log = TorqueLog([f"01/01/1970 00:20:00;E;7.head;{attributes} end=1200 Exit_status=0"])
        (record,) = log.records
        end = plant.sample_failure_end(record, "hang", random.Random(1))
        expected = f"01/01/1970 01:16:40;E;7.head;{attributes} end=4600 Exit_status=-11"
        self.assertEqual(log.format_failure(record, end, is_timeout=True), expected)

    def test_a_planted_launch_fault_is_named_and_avoids_labelled_nodes(self):
        log = SacctLog(export_table("partitioned_healthy", 5 * DAY).splitlines())
        trial = sample_launch_trial(log)
        self.assertEqual(trial.node, "cn0005")
        counts, _ = plant.run_trial(BINARY, log, Labels(), None, trial)
        self.assertEqual(counts["named"], 1)
