"""Every name in a release's list is still in the built programs."""

import os
import unittest
from pathlib import Path

from interface import list_interface_names


class Interface(unittest.TestCase):
    def test_no_released_name_is_missing(self):
        actual = list_interface_names(Path(os.environ["NODESLEUTH_BIN"]))
        release_files = sorted(Path(__file__).parent.glob("*.txt"))
        self.assertTrue(release_files)
        for release_file in release_files:
            expected = set(release_file.read_text().splitlines())
            self.assertIn("route GET /v1/status", expected)
            self.assertEqual(sorted(expected - actual), [], release_file.name)
