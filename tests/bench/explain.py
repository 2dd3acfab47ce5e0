#!/usr/bin/env python3
"""Time `nodesleuth explain` on huge outputs, beside a `grep` for one string in the same file."""

import argparse
import json
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

BYTES = 10e9
FAILURE = b"srun: error: Node failure on cn0137\n"

LINES: dict[str, Callable[[random.Random], str]] = {
    "solver": lambda rng: (
        f"step {rng.randrange(10**7):8} residual {rng.random():.6e} error {rng.random():.3f} "
        f"Time = {rng.random() * 1e4:.2f} s, converged in {rng.randrange(99)} iterations\n"
    ),
    "nccl": lambda rng: (
        f"gpu{rng.randrange(512)}:4410:4452 [{rng.randrange(8)}] NCCL INFO Channel "
        f"{rng.randrange(16):02}/0 : {rng.randrange(4096)}[1] -> 9[1] [send] via NET/IB/2/GDRDMA\n"
    ),
    "error flood": lambda rng: (
        f"[cn{rng.randrange(999)}][[511,1],{rng.randrange(9999)}][btl_tcp_frag.c:241:"
        "mca_btl_tcp_frag_recv] mca_btl_tcp_frag_recv: readv failed: Connection reset by peer\n"
    ),
    "one line": lambda rng: f"{rng.random():.12f} ",
}


def measure(*command: str | Path) -> tuple[bytes, float, float, float]:
    """Return a command's output, its seconds on the clock and of CPU, and its peak MB."""
    began = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        printed = child.stdout.read()
        usage = os.wait4(child.pid, 0)[2]
    cpu = usage.ru_utime + usage.ru_stime
    return printed, time.monotonic() - began, cpu, usage.ru_maxrss / 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", default="target/dist/nodesleuth")
    parser.add_argument("--scale", type=float, default=1, help="times 10 GB, of temporary space")
    args = parser.parse_args()
    rng = random.Random(1)
    for kind, line in LINES.items():
        block = "".join(line(rng) for _ in range(20_000)).encode()
        with tempfile.NamedTemporaryFile() as output:
            while output.tell() < BYTES * args.scale:
                output.write(block)
            output.write(b"\n" + FAILURE)
            output.flush()
            os.fsync(output.fileno())
            size = output.tell() / 1e9
            answer, clock, cpu, peak = measure(args.binary, "explain", output.name, "--format=json")
            assert json.loads(answer)["suspects"] == ["cn0137"], answer
            row = f"{kind:12} {size:5.1f} GB  {size / cpu:.2f} GB/s of CPU  {size / clock:.2f} GB/s"
            row += f"  at most {peak:.0f} MB"
            # grep holds a whole line in memory.
            if kind != "one line":
                row += f"  {cpu / measure('grep', '-cF', 'Node failure', output.name)[2]:.1f}x grep"
            print(row, flush=True)


if __name__ == "__main__":
    main()
