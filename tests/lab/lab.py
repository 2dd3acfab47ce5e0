"""A real Slurm cluster with nodesleuth on it, for the suites that tests/run starts."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

NODES = [f"n{number}" for number in range(1, 7)]
USER_ID = "4242"
# TCP on the lab's one interface, and no spinning, so that two cores suffice.
MPI = (
    "TMPDIR=/var/tmp OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=eth0 "
    "OMPI_MCA_oob_tcp_if_include=eth0 OMPI_MCA_mpi_yield_when_idle=1 "
    "OMPI_MCA_hwloc_base_binding_policy=none PMIX_MCA_gds=hash"
)

full_only = unittest.skipUnless(os.environ.get("NODESLEUTH_FULL"), "only in the full set")


def eventually(what: str, attempt: Callable[[], T | None], seconds: float = 90) -> T:
    """Return the first true result of `attempt`."""
    deadline = time.monotonic() + seconds
    while not (result := attempt()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited in vain for {what}")
        time.sleep(0.5)
    return result


class Lab:
    def __init__(self, folder: Path, slurm_conf: str) -> None:
        self.folder = folder
        self.data = folder / "collector"
        self.home = folder / "home"
        self.environment = os.environ | {"LAB_DIR": str(folder), "LAB_SLURM_CONF": slurm_conf}

    def __call__(self, *arguments: object) -> str:
        """Run lab.sh, as in `lab("on", "head", "sinfo")`, and return what it printed."""
        command = [str(Path(__file__).with_name("lab.sh")), *map(str, arguments)]
        return subprocess.check_output(command, env=self.environment, text=True, timeout=180)

    def start_collector(self, options: str = "") -> None:
        serve = f"nodesleuth serve --data {self.data} --listen 10.77.0.100:9871 {options}"
        background = f"setsid {serve} >>collector.log 2>&1 </dev/null & echo $! >collector.pid"
        self("on", "head", "sh", "-c", background)
        eventually("the collector", (self.data / "address").exists)

    def kill(self, host: str, pid_file: str) -> None:
        """End one of a host's daemons without warning."""
        wait = "while [ -e /proc/$pid ]; do sleep .1; done"
        self("on", host, "sh", "-c", f"pid=$(cat {pid_file}); kill -9 $pid; {wait}")

    def start_agents(self, options: str = "") -> None:
        """Start an agent on each node, without privileges."""
        self("on", "head", "install", "-o", USER_ID, "-m", "600", self.data / "join.token", ".")
        for node in NODES:
            join = f"--collector head:9871 --join-file join.token --state {node}.state"
            agent = f"setsid nodesleuth-agent {join} {options} >{node}.log 2>&1 </dev/null &"
            self("user", node, "sh", "-c", agent)
        eventually("the agents", lambda: self.status()["agents"]["reporting"] == len(NODES))

    def ask(self, *arguments: str) -> Any:
        """Return a nodesleuth command's JSON."""
        options = ("--data", self.data, "--format", "json")
        return json.loads(self("on", "head", "nodesleuth", *arguments, *options))

    def status(self) -> Any:
        return self.ask("status")

    def submit(self, nodes: list[str], script: str, *options: str) -> str:
        """Return the id of a job with one task on each node."""
        place = ("-w", ",".join(nodes), "-N", len(nodes), "--ntasks-per-node=1")
        sbatch = ("sbatch", "--parsable", *place, *options, "--wrap", script)
        return self("user", "head", *sbatch).strip()

    def state(self, job: str) -> str:
        return self("on", "head", "squeue", "-h", "-t", "all", "-j", job, "-o", "%T").strip()

    def wait(self, job: str) -> str:
        """Return the job's state once it has ended."""
        active = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING")
        eventually(f"the end of job {job}", lambda: self.state(job) not in active)
        return self.state(job)

    def mpi_job(self, nodes: list[str], mode: str = "") -> tuple[str, bool]:
        """Run alltoall.c to its end. Return the job's id, and whether it was lost."""
        script = f"{MPI} timeout -k 2 25 mpirun.openmpi alltoall 75 {mode}"
        job = self.submit(nodes, script, "-J", "cfd")
        return job, self.wait(job) != "COMPLETED"


@contextmanager
def cluster(slurm_conf: str = "") -> Iterator[Lab]:
    """Start Slurm with the built programs on PATH. A failed test keeps the folder with its logs."""
    lab = Lab(Path(tempfile.mkdtemp(prefix="lab-")), slurm_conf)
    try:
        lab("up")
        for name in ("nodesleuth", "nodesleuth-agent"):
            shutil.copy(Path(os.environ["NODESLEUTH_BIN"], name), lab.folder / "bin")
        yield lab
    except BaseException:
        print(f"the lab's logs are in {lab.folder}")
        raise
    finally:
        lab("down")
    shutil.rmtree(lab.folder)
