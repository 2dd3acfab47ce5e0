"""Runs `nodesleuth analyze`, and parses the options that the measuring tools share."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass

DEFAULT_BINARY = "target/release/nodesleuth"


@dataclass(frozen=True)
class Suspect:
    name: str
    kind: str
    nodes: list[str]
    probability: float
    is_bad: bool


def run_analyze(binary: str, arguments: Sequence[str], stdin: str = "") -> list[Suspect]:
    command = [binary, "analyze", *arguments, "--format", "json"]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"{command} exited with {result.returncode}: {result.stderr}")
    return [
        Suspect(row["name"], row["kind"], row["nodes"], row["probability"], row["verdict"] == "bad")
        for row in json.loads(result.stdout)["suspects"]
    ]


def parse_seed_range(text: str) -> range:
    """Parse `FIRST-LAST`, which includes both, or a single seed."""
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)
