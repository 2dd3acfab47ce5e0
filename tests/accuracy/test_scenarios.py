"""Patterns from real logs: exactly the faulty nodes are `bad`."""

import os
import unittest
from pathlib import Path
from random import Random

from scenarios import SCENARIOS, check_history
from score import score_scenario

BINARY = str(Path(os.environ["NODESLEUTH_BIN"], "nodesleuth"))
SEEDS = range(1, 4)


class ScenarioTest(unittest.TestCase):
    def test_exactly_the_faulty_nodes_are_bad(self):
        for name, build_history in SCENARIOS.items():
            for seed in SEEDS:
                with self.subTest(name, seed=seed):
                    self.assertEqual(check_history(BINARY, build_history(Random(seed))), "")

    def test_placement_by_job_kind_makes_no_healthy_node_bad(self):
        for seed in SEEDS:
            with self.subTest(seed=seed):
                counts = score_scenario(BINARY, "partitioned_healthy", seed, with_logs=False)
                self.assertEqual(counts["false_positives"], 0)
