"""A small job history with one bad node, under the names that the manual uses."""

import time

NODES = [f"cn{number:04}" for number in range(130, 146)]
BAD = "cn0137"
JOBS = 400


def sacct() -> str:
    """Five users' jobs up to now, which all fail if they hold the bad node."""
    text = "JobIDRaw|User|State|ExitCode|Start|End|NodeList|JobName\n"
    first = int(time.time()) - 900 * JOBS
    for job in range(JOBS):
        nodes = sorted({NODES[job % 16], NODES[job // 16 % 16], NODES[job * 7 % 13]})
        state = "FAILED|1:0" if BAD in nodes else "COMPLETED|0:0"
        start = first + 900 * job
        text += f"{4100 + job}|u{job % 5}|{state}|{start}|{start + 600}|{','.join(nodes)}|run\n"
    return text


def format_node_events() -> str:
    """Output of `sacctmgr -P show event` for the same period. It ends with the bad node's drain."""
    now = int(time.time())
    return (
        "NodeName|TimeStart|TimeEnd|State|Reason\n"
        f"cn0144|{now - 200_000}|{now - 199_000}|DRAIN|BIOS update\n"
        f"{BAD}|{now}|Unknown|DRAIN|bad IB cable\n"
    )
