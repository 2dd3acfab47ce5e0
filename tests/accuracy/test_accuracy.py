"""The figures in docs/blame.md and the README are floors: none can drop unless the manual does."""

import os
import re
import unittest
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from score import DEFAULT_SCENARIOS, LOST_JOB_COUNTS, score_scenario

PROGRAM = str(Path(os.environ["NODESLEUTH_BIN"], "nodesleuth"))
SEEDS = range(301, 306)
# The manual rounds to whole percents.
ROUNDING_POINTS = 0.5
# A benchmark that plants no faults, or names none, must not pass.
MIN_FAULT_COUNT = 90


def read_documented_percentages(evidence):
    """Return the recall by each count in LOST_JOB_COUNTS, then the precision."""
    prefix = f"| {evidence} | {SEEDS[0]}–{SEEDS[-1]} |"
    lines = Path("docs/blame.md").read_text().splitlines()
    (row,) = (line for line in lines if line.startswith(prefix))
    return [float(number) for number in re.findall(r"([\d.]+)%", row)]


def measure_counts(with_logs):
    with ProcessPoolExecutor() as pool:
        futures = [
            pool.submit(score_scenario, PROGRAM, name, seed, with_logs)
            for name in DEFAULT_SCENARIOS
            for seed in SEEDS
        ]
        return sum((future.result() for future in futures), Counter())


class Accuracy(unittest.TestCase):
    def assert_floors(self, evidence, with_logs):
        counts = measure_counts(with_logs)
        ratios = {
            f"named by lost job {lost}": (counts[f"named {lost}"], counts[f"due {lost}"])
            for lost in LOST_JOB_COUNTS
        }
        ratios["precision"] = (
            counts["true_positives"],
            counts["true_positives"] + counts["false_positives"],
        )
        floors = read_documented_percentages(evidence)
        for (name, (count, total)), floor in zip(ratios.items(), floors, strict=True):
            print(f"{evidence}, {name}: {count} of {total}; the manual says {floor:g}%")
            with self.subTest(name):
                self.assertGreaterEqual(total, MIN_FAULT_COUNT)
                self.assertGreaterEqual(100 * count / total, floor - ROUNDING_POINTS)

    def test_outcomes(self):
        self.assert_floors("Outcomes", with_logs=False)

    def test_outcomes_and_output(self):
        self.assert_floors("Outcomes and output", with_logs=True)

    def test_the_readme_repeats_the_manual(self):
        outcomes, output = map(read_documented_percentages, ["Outcomes", "Outcomes and output"])
        expected = (
            f"{outcomes[1]:.0f}% from outcomes alone, {output[1]:.0f}% with jobs' output; "
            f"{min(outcomes[-1], output[-1]):.0f}% of `bad` verdicts right"
        )
        self.assertIn(expected, Path("README.md").read_text())
