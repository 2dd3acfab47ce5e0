"""Steps of a collector's system clock, simulated by libfaketime in that process alone."""

import itertools
import json
import shutil
import tempfile
import time
import unittest
from datetime import datetime
from pathlib import Path

from lab import eventually
from rig import Collector, Postgres, job, report, talk

DAY = 86_400
NODE_COUNT = 8
FATAL_EVENT = {
    "kind": "fatal",
    "subject": "kernel log",
    "counter": "gpu_xid",
    "count": 1,
    "ago": [0, 0],
    "detail": "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.",
}
LINK_UP = {"links": [{"name": "mlx5_0/1", "rdma": True, "state": "up", "megabits": 200_000}]}
LINK_DOWN = {"links": [{"name": "mlx5_0/1", "rdma": True, "state": "down"}]}


class ClockFixture(unittest.TestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.offset_file = self.directory / "offset"
        self.sequence_numbers = itertools.count(1)
        self.agent_offset = 0
        self.set_clock(0)
        self.collector = self.create_collector("data")

    def create_collector(self, name, database=None):
        collector = Collector(self.directory / name, database)
        self.addCleanup(collector.kill)
        collector.environment = {
            "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(self.offset_file),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        return collector

    def set_clock(self, offset):
        self.offset_file.with_suffix(".next").write_text(f"{offset:+}")
        self.offset_file.with_suffix(".next").rename(self.offset_file)

    def restart_collector(self, offset):
        self.collector.kill()
        self.set_clock(offset)
        self.collector.start()

    def send_report(self, node, age=0, collector=None, **fields):
        now = int(time.time()) + self.agent_offset
        body = report(node, next(self.sequence_numbers), {}, 0, age - self.agent_offset)
        result = (collector or self.collector).report(body | {"sent": now} | fields)
        self.assertEqual(result[0], 200, result)

    def send_heartbeats(self, collector=None):
        for node in range(NODE_COUNT):
            self.send_report(node, collector=collector)

    def enroll_nodes(self):
        self.collector.post(job(0))
        for node in range(NODE_COUNT):
            self.send_report(node, age=600, facts=LINK_UP)

    def wait_for_faults(self, expected, collector=None):
        """`expected` maps each suspect to its cause."""
        collector = collector or self.collector

        def has_expected_faults():
            self.send_heartbeats(collector)
            suspects = collector.ask("status")["suspects"]
            return {suspect["name"]: suspect["cause"] for suspect in suspects} == expected

        eventually(f"the faults {expected}", has_expected_faults)

    def create_history(self):
        """n1 is repaired after a fatal event, and the link of n2 is up."""
        self.send_report(1, events=[FATAL_EVENT])
        self.send_report(2, facts=LINK_UP)
        self.wait_for_faults({"n1": "hardware"})
        self.collector.run("repaired", "n1", "--reason", "new GPU")
        self.wait_for_faults({})

    def assert_new_faults_are_found(self):
        """Continues `create_history`."""
        self.wait_for_faults({})
        self.send_report(2, facts=LINK_DOWN)
        # Times have a resolution of 1 s, and the event must be later than the repair.
        time.sleep(2)
        # Events of one subject within a minute share a bucket, which predates the repair.
        self.send_report(1, events=[FATAL_EVENT | {"subject": "gpu1"}])
        self.wait_for_faults({"n1": "hardware", "n2": "link"})


class UnconfirmedSteps(ClockFixture):
    """The collector's clock becomes wrong, and the agents' clocks stay right."""

    def setUp(self):
        super().setUp()
        self.collector.options += ["--retention", "1d"]
        self.collector.start()
        self.enroll_nodes()

    def test_faults_after_a_step_back_are_found(self):
        self.create_history()
        self.set_clock(-DAY)
        self.assert_new_faults_are_found()
        self.assertIn("behind", str(self.collector.ask("status")["warnings"]))

    def test_faults_after_a_restart_with_an_earlier_clock_are_found(self):
        self.create_history()
        self.restart_collector(-DAY)
        self.assert_new_faults_are_found()

    def test_steps_move_no_report_expire_nothing_and_accuse_no_node(self):
        self.collector.run("ack", "n7", "--reason", "known")
        for offset in (3600, -3600, 20 * DAY, 0):
            self.set_clock(offset)
            self.send_heartbeats()
            # The collector compares the clocks twice a second.
            time.sleep(1)
            self.wait_for_faults({})
        times = [stored["to"] for stored in self.collector.stored("report")]
        self.assertLess(max(abs(stored - time.time()) for stored in times), 1800)
        self.assertIn("acks", [record["kind"] for record in self.collector.stored("record")])
        self.restart_collector(20 * DAY)
        self.assertEqual(len(self.collector.stored("job")), 1)
        talk(self.collector, range(1000, 1006), victim=3)
        eventually("a later fault", lambda: self.collector.run("exclude") == "n3\n")


class ConfirmedSteps(ClockFixture):
    """The agents' clocks agree with the collector's clock after its step."""

    def wait_for_time(self, offset, collector=None):
        collector = collector or self.collector

        def has_expected_time():
            self.send_heartbeats(collector)
            return abs(collector.stored("report")[-1]["to"] - time.time() - offset) < 1800

        eventually(f"reports with a clock offset of {offset} s", has_expected_time)

    def test_a_step_of_the_whole_cluster_and_its_correction_are_followed(self):
        self.collector.start()
        self.enroll_nodes()
        self.agent_offset = 20 * DAY
        self.set_clock(20 * DAY)
        self.wait_for_time(20 * DAY)
        self.create_history()
        self.agent_offset = 0
        self.set_clock(0)
        self.wait_for_time(0)
        self.assert_new_faults_are_found()

    def test_a_start_with_a_later_clock_is_corrected_while_running(self):
        self.collector.options += ["--checkpoint-after", "0"]
        self.collector.start()
        self.enroll_nodes()
        self.restart_collector(20 * DAY)
        self.create_history()
        self.collector.run("ack", "n7", "--reason", "known")
        self.set_clock(0)
        self.wait_for_time(0)
        [ack] = [record for record in self.collector.stored("record") if record["kind"] == "acks"]
        self.assertAlmostEqual(json.loads(ack["body"])["until"] - time.time(), 4 * 3600, delta=600)
        self.restart_collector(0)
        self.assert_new_faults_are_found()

    def test_a_clock_that_was_always_ahead_is_corrected_across_a_restart(self):
        self.restart_collector(DAY)
        self.enroll_nodes()
        self.create_history()
        self.restart_collector(0)
        self.wait_for_time(0)
        self.assert_new_faults_are_found()

    def test_loss_from_before_a_correction_is_dated_back_and_ends_with_a_repair(self):
        self.restart_collector(DAY)
        self.collector.post(job(0))
        talk(self.collector, range(1, 7), victim=3)
        self.sequence_numbers = itertools.count(7)
        self.wait_for_faults({"n3": "loss"})
        self.set_clock(0)
        self.wait_for_time(0)

        def is_dated_back():
            [suspect] = self.collector.ask("status")["suspects"]
            return 0 < time.time() - datetime.fromisoformat(suspect["since"]).timestamp() < 1800

        eventually("the corrected onset", is_dated_back)
        self.collector.run("repaired", "n3", "--reason", "new cable")
        self.wait_for_faults({})

    def test_two_collectors_correct_their_store_once(self):
        server = Postgres(Path(self.enterContext(tempfile.TemporaryDirectory())))
        self.addCleanup(server.control, "stop", "-m", "immediate")
        self.collector = self.create_collector("first", server.new_database())
        self.restart_collector(DAY)
        shutil.copytree(self.collector.data, self.directory / "second")
        second = self.create_collector("second")
        second.start()
        self.enroll_nodes()
        self.create_history()
        self.send_report(NODE_COUNT, collector=second)
        self.set_clock(0)
        self.wait_for_time(0)
        self.wait_for_time(0, second)
        self.assertEqual(len(second.stored("clock_step")), 1)
        self.assert_new_faults_are_found()
        self.wait_for_faults({"n1": "hardware", "n2": "link"}, second)
