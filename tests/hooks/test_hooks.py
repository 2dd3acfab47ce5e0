"""The hooks in deploy/hooks, from the scheduler to `nodesleuth job`.

Slurm is real. The other schedulers are stood in for by processes with their names, arguments and
environment.
"""

import json
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from lab import MPI, NODES, cluster, eventually

AGENT_ID = "4343"
FAILURE = "ssh: connect to host n2 port 22: No route to host"
POST = """
import ssl, sys, urllib.request
data, body = sys.argv[1:]
trust = ssl.create_default_context(cafile=data + "/tls.crt")
trust.check_hostname = False
secret = {"Authorization": "Bearer " + open(data + "/admin.token").read().strip()}
request = urllib.request.Request("https://head:9871/v1/jobs", body.encode(), secret)
urllib.request.urlopen(request, context=trust)
"""


class Hooks(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.hooks = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        shutil.copytree("deploy/hooks", cls.hooks, dirs_exist_ok=True)
        cls.hooks.chmod(0o755)
        settings = f"Prolog={cls.hooks}/slurm-prolog\nEpilog={cls.hooks}/slurm-epilog"
        settings += "\nRequeueExit=99"
        lab = cls.lab = cls.enterClassContext(cluster(settings))
        # Hooks look beside themselves first. /var/tmp is each node's own.
        agent = f"{lab.folder}/bin/nodesleuth-agent --state /var/tmp/agent"
        (cls.hooks / "nodesleuth-agent").write_text(f'#!/bin/sh\nexec {agent} "$@"\n')
        (cls.hooks / "nodesleuth-agent").chmod(0o755)
        lab.start_collector()
        lab("on", "head", "install", "-o", AGENT_ID, "-m", "600", lab.data / "join.token", ".")
        other_user = f"setpriv --reuid {AGENT_ID} --regid {AGENT_ID} --clear-groups"
        for node in NODES:
            start = f"setsid {other_user} {agent} --collector head:9871 --join-file join.token"
            lab("on", node, "sh", "-c", f"{start} >{node}.log 2>&1 </dev/null &")
        eventually("the agents", lambda: lab.status()["agents"]["reporting"] == len(NODES))

    def job(self, job, having):
        def latest():
            try:
                attempt = self.lab.ask("job", job)["attempts"][0]
            except subprocess.CalledProcessError:
                return None
            return attempt if attempt[having] else None

        return eventually(f"the {having} of job {job}", latest)

    def record(self, job, **more):
        now = int(time.time())
        ran = {"id": job, "start": now - 60, "end": now, "outcome": "failed", "nodes": "n1"}
        batch = json.dumps({"jobs": [ran | more]})
        self.lab("on", "head", "python3", "-c", POST, self.lab.data, batch)

    def as_daemon(self, name, title, script):
        """Run a script as the job's user, below a root process that looks like a scheduler's."""
        shutil.copy("/bin/sh", self.hooks / name)
        (self.lab.home / "job.sh").write_text(script)
        user = "setpriv --reuid 4242 --regid 4242 --clear-groups"
        daemon = f'exec -a {title} {self.hooks / name} -c \'{user} sh job.sh "$0"; true\' "$0"'
        return lambda argument="": self.lab("on", "n1", "bash", "-c", daemon, argument)

    def test_a_crashed_mpi_job_is_put_down_to_its_program(self):
        job, lost = self.lab.mpi_job(NODES[:3], "crash")
        answer = self.job(job, "output")
        self.assertTrue(lost)
        self.assertEqual((answer["blame"], answer["output"]["class"]), ("program", "application"))
        self.assertIn("Segmentation fault", " ".join(answer["output"]["lines"]))

    def test_a_job_that_succeeds_has_its_library(self):
        job = self.lab.submit(NODES[3:], f"{MPI} mpirun.openmpi alltoall 150")
        answer = self.job(job, "library")
        self.assertEqual((answer["outcome"], answer["library"]), ("completed", "Open MPI"))
        plain = self.job(self.lab.submit(NODES[3:], "srun sleep 4"), "launcher")
        self.assertEqual((plain["launcher"], plain["library"]), ("srun", None))

    def test_named_files_and_array_tasks_are_found(self):
        script = f"echo {FAILURE} >&2; exit 1"
        named = self.lab.submit(["n1"], script, "-J", "fit", "-o", "%x.out%j", "-e", "%x.err%j")
        array = self.lab.submit(["n3"], script, "--array=4-5")
        for job in (named, f"{array}_4", f"{array}_5"):
            self.assertEqual(self.job(job, "output")["output"]["suspects"], ["n2"])

    def test_a_job_is_not_charged_with_an_earlier_jobs_output_in_the_same_file(self):
        for node, open_mode, script, expected in [
            ("n1", "append", f"echo {FAILURE}", "launch"),
            ("n3", "append", "echo KeyError: 1", "application"),
            ("n1", "append", "echo finished", "none"),
            ("n3", "truncate", f"echo {FAILURE}", "launch"),
            ("n1", "truncate", f"echo {FAILURE}", "launch"),
        ]:
            options = ("-J", "all", "-o", "%x.log", f"--open-mode={open_mode}")
            job = self.lab.submit([node], f"{script}; exit 1", *options)
            self.assertEqual(self.job(job, "output")["output"]["class"], expected, script)

    def test_array_tasks_that_share_a_file_get_no_output(self):
        options = ("--array=1-2", "-o", "array-%A.log", "--open-mode=append")
        array = self.lab.submit(["n4"], f"echo {FAILURE}; exit 1", *options)
        tasks = [f"{array}_1", f"{array}_2"]
        for task in tasks:
            self.lab.wait(task)
        # One agent's notes arrive in order.
        self.job(self.lab.submit(["n4"], f"echo {FAILURE}; exit 1"), "output")
        self.assertEqual([self.job(task, "nodes")["output"] for task in tasks], [None, None])

    def test_a_requeued_job_is_not_charged_with_its_earlier_attempts_output(self):
        script = f"""if [ -z "$SLURM_RESTART_COUNT" ]; then echo {FAILURE}; sleep 2; exit 99; fi
            echo finished; exit 1"""
        job = self.lab.submit(["n6"], script, "--requeue", "--open-mode=append")

        def start_next_attempt():
            # Slurm delays a requeued job by two minutes. Until then, the first attempt's node
            # would also skip the prolog.
            if self.lab.state(job) == "PENDING":
                update = f"scontrol update job={job} reqnodelist=n5 starttime=now"
                self.lab("on", "head", "sh", "-c", f"{update} || true")
            return self.lab.state(job) == "FAILED"

        def get_output_classes():
            attempts = self.lab.ask("job", job)["attempts"]
            classes = [attempt["output"]["class"] for attempt in attempts if attempt["output"]]
            return len(classes) == 2 and classes

        self.job(job, "output")
        eventually("the second attempt", start_next_attempt)
        self.assertEqual(eventually("both outputs", get_output_classes), ["none", "launch"])

    def test_a_link_to_roots_file_leaks_nothing_and_a_fifo_drains_nothing(self):
        secret = self.lab.folder / "secret"
        secret.write_text(FAILURE)
        secret.chmod(0o600)
        swap = "rm slurm-$SLURM_JOB_ID.out; {} slurm-$SLURM_JOB_ID.out; exit 1"
        jobs = [self.lab.submit(["n5"], swap.format(how)) for how in (f"ln -s {secret}", "mkfifo")]
        for job in jobs:
            self.lab.wait(job)
        # One agent's notes arrive in order.
        self.job(self.lab.submit(["n5"], f"echo {FAILURE}; exit 1"), "output")
        for job in jobs:
            self.assertIsNone(self.job(job, "nodes")["output"])
        self.assertEqual(self.lab("on", "head", "sinfo", "-h", "-R"), "")

    def test_pbs_reads_the_files_behind_its_own_streams(self):
        self.lab("user", "n1", "sh", "-c", f"echo {FAILURE} >901.ER; touch 901.OU")
        epilogue = f"{self.hooks}/pbs-epilogue 901.head mpiuser mpiuser >>901.OU 2>>901.ER"
        self.lab("on", "n1", "sh", "-c", epilogue)
        self.record("901.head")
        self.assertEqual(self.job("901.head", "output")["output"]["class"], "launch")
        self.assertEqual((self.lab.home / "901.ER").read_text(), FAILURE + "\n")

    def test_grid_engine_adds_the_hosts_that_accounting_lacks(self):
        script = f"""echo {FAILURE} >e902.3; printf 'n1.lab 2 q\\nn2.lab 2 q\\n' >pe
            export SGE_TASK_ID=3 SGE_STDERR_PATH=e902.3 PE_HOSTFILE=pe
            {self.hooks}/grid-engine-epilog 902 mpiuser"""
        self.as_daemon("sge_shepherd", "sge_shepherd-902", script)()
        self.record("902.3", nodes_incomplete=True)
        self.assertEqual(self.job("902.3", "output")["nodes"], "n[1-2]")

    def test_lsf_takes_output_from_the_jobs_owner_alone(self):
        script = f"""echo {FAILURE} >$1.out
            LSB_JOBID=903 LSB_JOBFILENAME=$1 {self.hooks}/lsf-post-exec
            {self.hooks}/nodesleuth-agent hook --job=904 $1.out 2>&1"""
        complaint = self.as_daemon("sbatchd", "sbatchd", script)(f"{self.lab.home}/1700000000.903")
        self.assertIn("did not run here as you", complaint)
        self.record("903")
        self.assertEqual(self.job("903", "output")["output"]["suspects"], ["n2"])
