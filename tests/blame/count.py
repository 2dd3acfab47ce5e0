#!/usr/bin/env python3
"""The speed baseline: count each node's failed jobs in a sacct.txt, as a site's script would."""

import re
import sys
from collections import Counter


def expand(hostlist: str) -> list[str]:
    names = []
    for prefix, ranges, suffix in re.findall(r"([^,\[]+)(?:\[([^\]]+)\]([^,]*))?", hostlist):
        if not ranges:
            names.append(prefix)
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
            numbers = range(int(first), int(last or first) + 1)
            names += [f"{prefix}{n:0{len(first)}}{suffix}" for n in numbers]
    return names


ran: Counter[str] = Counter()
failed: Counter[str] = Counter()
for line in open(sys.argv[1]):
    row = line.rstrip("\n").split("|")
    nodes = expand(row[9])
    ran.update(nodes)
    if row[4] == "FAILED":
        failed.update(nodes)
for node, count in failed.most_common(10):
    print(node, count, ran[node])
