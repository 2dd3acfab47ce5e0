import json
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from contextlib import ExitStack
from pathlib import Path

import samples
from lab import NODES, USER_ID, cluster, eventually
from machine import connect, machine

SOURCE = Path(__file__).resolve().parents[2]
FULL = bool(os.environ.get("NODESLEUTH_FULL"))
UNITS = ("nodesleuth", "nodesleuth-agent")
folder = Path()
shared = Path()


def setUpModule():
    global folder, shared
    folder = Path(tempfile.mkdtemp(prefix="packages-"))
    unittest.addModuleCleanup(shutil.rmtree, folder)
    shared = folder / "shared"
    shared.mkdir()
    binaries = [] if FULL else ["--binaries", os.environ["NODESLEUTH_BIN"]]
    for revision, name in (("1", "old"), ("2", "new")):
        options = ["--revision", revision, "--out", shared / name, *binaries]
        subprocess.run([SOURCE / "deploy/package", *options], check=True, stdout=subprocess.DEVNULL)
    (shared / "jobs").write_text(samples.sacct())


def check_commands(test, host, program="nodesleuth"):
    analysis = json.loads(host(f"{program} analyze jobs --format json"))
    test.assertEqual(
        [(s["name"], s["verdict"]) for s in analysis["suspects"]], [(samples.BAD, "bad")]
    )
    test.assertIn("BAD", host(f"{program} demo --seed 2"))


def series(text):
    """The names and labels in Prometheus text."""
    return {line.rsplit(" ", 1)[0] for line in text.splitlines() if not line.startswith("#")}


class Services(unittest.TestCase):
    """A head node and two compute nodes, set up as docs/install.md says."""

    @classmethod
    def setUpClass(cls):
        stack = ExitStack()
        cls.addClassCleanup(stack.close)
        hosts = {name: stack.enter_context(machine(folder, name)) for name in ("head", "n1", "n2")}
        connect(hosts)
        cls.head, cls.node, cls.other = hosts.values()
        cls.head("dpkg -i old/nodesleuth_*.deb")
        cls.head("echo 'scheduler = \"none\"' >>/etc/nodesleuth/nodesleuth.toml")
        cls.head("nodesleuth import jobs")
        cls.head("systemctl enable --now nodesleuth; cp /var/lib/nodesleuth/join.token .")
        for node in (cls.node, cls.other):
            node("dpkg -i old/nodesleuth-agent_*.deb")
            node("cp join.token /etc/nodesleuth/")
            node("echo 'collector = \"head:9871\"' >>/etc/nodesleuth/agent.toml")
            node("systemctl enable --now nodesleuth-agent")
        cls.services = tuple(zip((cls.head, cls.node), UNITS, strict=True))
        cls.wait_for_agents()

    @classmethod
    def ask(cls, command):
        return json.loads(cls.head.attempt(f"nodesleuth {command} --format json").stdout or "{}")

    @classmethod
    def wait_for_agents(cls):
        eventually("agents", lambda: cls.ask("status").get("agents", {}).get("reporting") == 2)

    def wait_for_restart(self, host, unit, old):
        def restarted():
            is_new = host.show(unit, "MainPID") not in (old, "0")
            return is_new and host.show(unit, "SubState") == "running"

        eventually(f"{unit} to come back", restarted)

    def test_the_commands_run(self):
        check_commands(self, self.head)

    def test_man_pages_and_completions_are_found(self):
        self.assertIn("--auto-drain", self.head("man nodesleuth-serve"))
        self.assertIn("--join-file", self.node("man nodesleuth-agent"))
        complete = """source /usr/share/bash-completion/completions/nodesleuth
            COMP_WORDS=(nodesleuth ana) COMP_CWORD=1
            set +eu; _nodesleuth nodesleuth ana nodesleuth; echo "${COMPREPLY[@]}" """
        self.assertEqual(self.head(complete), "analyze")

    def test_each_service_is_confined(self):
        for host, unit in self.services:
            self.assertEqual(host(f"systemd-analyze verify --man=no {unit}.service 2>&1"), "")
            rating = host(f"systemd-analyze security {unit}.service").splitlines()[-1]
            print(rating)
            self.assertLessEqual(float(re.search(r": (\d+\.\d)", rating)[1]), 2.5)
            pid = host.show(unit, "MainPID")
            self.assertEqual(host(f"stat -c %U /proc/{pid}"), unit)
            self.assertRegex(host(f"cat /proc/{pid}/status"), r"Seccomp:\s2")

    def test_the_collector_reaches_a_socket_created_in_tmp_after_its_start(self):
        """Torque's commands connect to this socket, which trqauthd recreates at each start."""
        pid = self.head.show("nodesleuth", "MainPID")
        in_sandbox = f"nsenter -m -t {pid}"
        self.head(f"""python3 -c 'import socket, subprocess
server = socket.socket(socket.AF_UNIX)
server.bind("/tmp/trqauthd-unix")
server.listen()
client = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])"
subprocess.run([*"{in_sandbox} python3 -c".split(), client, server.getsockname()], check=True)'
            rm /tmp/trqauthd-unix""")
        self.assertIn("Read-only", self.head(f"{in_sandbox} touch /tmp/file 2>&1 || true"))

    def test_no_user_can_read_a_secret(self):
        nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups"
        places = "/etc/nodesleuth /var/lib/nodesleuth*"
        readable = f"{nobody} find {places} -type f -readable -printf '%f\\n' 2>/dev/null || true"
        self.node("chmod 644 /etc/nodesleuth/join.token; systemctl restart nodesleuth-agent")
        self.assertEqual(self.node(readable).split(), ["agent.toml"])
        self.assertCountEqual(
            self.head(readable).split(), ["nodesleuth.toml", "address", "tls.crt"]
        )

    def test_both_come_back_after_a_kill(self):
        pids = [host.show(unit, "MainPID") for host, unit in self.services]
        for (host, _), pid in zip(self.services, pids, strict=True):
            host(f"kill -KILL {pid}")
        for (host, unit), pid in zip(self.services, pids, strict=True):
            self.wait_for_restart(host, unit, pid)
        self.wait_for_agents()

    def test_the_watchdog_is_fed_and_ends_a_frozen_service(self):
        for host, unit in self.services:
            host(f"""mkdir -p /run/systemd/system/{unit}.service.d; cd "$_"
                printf '[Service]\\nWatchdogSec=6s\\nRestartSec=0\\n' >quick.conf
                systemctl daemon-reload; systemctl restart {unit}""")
        pids = []
        for host, unit in self.services:

            def was_fed(host=host, unit=unit):
                # The notice of readiness sets the first time, and only later notices move it.
                fed = int(host.show(unit, "WatchdogTimestampMonotonic"))
                return fed > int(host.show(unit, "ActiveEnterTimestampMonotonic")) + 1_000_000

            eventually(f"a notice from {unit}", was_fed)
            pids.append(host.show(unit, "MainPID"))
            host(f"kill -STOP {pids[-1]}")
        for (host, unit), pid in zip(self.services, pids, strict=True):
            self.wait_for_restart(host, unit, pid)
            host(f"rm -r /run/systemd/system/{unit}.service.d; systemctl daemon-reload")
            host(f"systemctl restart {unit}")
        self.wait_for_agents()

    def test_the_sandbox_hides_no_reading(self):
        # A stand-in for Slurm's daemon, with a user's job below it.
        self.node("""cp /bin/sh /tmp/slurmd
            job='setpriv --reuid 65534 --regid 65534 --clear-groups sleep 600; true'
            setsid prlimit --nofile=777 /tmp/slurmd -c "$job" >/dev/null 2>&1 &
            systemctl restart nodesleuth-agent""")
        outside = self.node("nodesleuth-agent --once")
        self.assertRegex(outside, r"slurmd.* 777\n")

        def unseen():
            return series(outside) - series(self.node("curl -sS localhost:9872/metrics"))

        try:
            eventually("the same series", lambda: not unseen(), 30)
        finally:
            self.assertEqual(unseen(), set())
        self.assertRegex(self.node("curl -sS localhost:9872/metrics"), r"slurmd.* 777\n")
        print(f"{len(series(outside))} series as root, and all of them in the sandbox")

    def test_a_hook_reaches_the_collector_through_the_spool(self):
        self.head("""now=$(date +%s)
            printf '%s\\n' 'JobIDRaw|User|State|ExitCode|Start|End|NodeList' \\
              "9001|nobody|FAILED|1:0|$((now - 60))|$now|n[1-2]" | nodesleuth import -""")
        self.head("systemctl stop nodesleuth")
        self.node("""echo '[n1][[1,1],0][btl_tcp_frag.c:216:mca_btl_tcp_frag_recv]' \\
              'mca_btl_tcp_frag_recv: readv failed: Connection timed out (110)' >/tmp/9001.ER
            /usr/libexec/nodesleuth/pbs-epilogue 9001 nobody 2>>/tmp/9001.ER >/dev/null""")
        spooled = "grep -rl readv /var/lib/nodesleuth-agent/spool"
        eventually("the spool", lambda: self.node.attempt(spooled).stdout)
        self.head("systemctl start nodesleuth")
        eventually("the job's output", lambda: "readv failed" in json.dumps(self.ask("job 9001")))

    def test_probes_pass_through_the_sandbox(self):
        def hunt():
            # An agent that has just been restarted counts as stopped until its first report.
            found = json.loads(self.head("nodesleuth hunt 'n[1-2]' --all-pairs --format json"))
            return None if found.get("left_out") else found

        found = eventually("a hunt with both agents", hunt)
        self.assertEqual(found["matrix"]["rows"], [" .", ". "])

    def test_an_upgrade_keeps_config_secrets_and_data(self):
        kept = "shopt -s nullglob; sha256sum /etc/nodesleuth/* /var/lib/nodesleuth/{*.token,tls.*}"
        before = self.ask("status")
        for host, unit in self.services:
            sums, pid = host(kept), host.show(unit, "MainPID")
            host(f"dpkg -i new/{unit}_*.deb")
            self.assertRegex(host(f"dpkg-query -W {unit}"), "-2$")
            self.assertEqual(host(kept), sums)
            self.wait_for_restart(host, unit, pid)
            self.assertEqual(host(f"systemctl is-enabled {unit}"), "enabled")
        self.wait_for_agents()
        after = self.ask("status")
        self.assertEqual(after["jobs"], before["jobs"])
        self.assertIn(samples.BAD, [suspect["name"] for suspect in after["suspects"]])


class Rpms(unittest.TestCase):
    def test_they_hold_what_the_debs_hold(self):
        for name in UNITS:
            [rpm], [deb] = shared.glob(f"old/{name}-[0-9]*.rpm"), shared.glob(f"old/{name}_*.deb")
            listing = ["rpm", "-qp", "--qf", "[%{FILEMODES:perms} %{FILENAMES}\n]", rpm]
            in_rpm = subprocess.check_output(listing, text=True).splitlines()
            rows = subprocess.check_output(["dpkg-deb", "-c", deb], text=True).splitlines()
            in_deb = [f"{row.split()[0]} {row.split()[-1][1:]}" for row in rows]
            expected = {
                row.replace("vendor-completions", "site-functions")
                for row in in_deb
                if row.startswith("-") and not row.endswith("/copyright")
            }
            self.assertEqual({row for row in in_rpm if row.startswith("-")}, expected)
            own = "libexec/nodesleuth/slurm-epilog" if "agent" in name else "grafana/cluster.json"
            for part in (f"/usr/bin/{name}", f"{name}.service", f"{name}.1.gz", ".toml", own):
                self.assertTrue(any(row.endswith(part) for row in expected), part)

    def test_they_install_upgrade_and_leave_the_data_behind(self):
        with machine(folder, "rpm") as host:
            # This machine's libraries are not in rpm's database.
            host("rpm --install --nodeps old/*.rpm")
            host("echo 'scheduler = \"none\"' >>/etc/nodesleuth/nodesleuth.toml")
            host("systemctl enable --now nodesleuth nodesleuth-agent; nodesleuth import jobs")
            kept = "sha256sum /etc/nodesleuth/* /var/lib/nodesleuth/*.token"
            sums = host(kept)
            host("rpm --upgrade --nodeps new/*.rpm")
            self.assertEqual(host(kept), sums)
            self.assertEqual(host(f"systemctl is-active {' '.join(UNITS)}").split(), ["active"] * 2)
            self.assertEqual(
                json.loads(host("nodesleuth status --format json"))["jobs"], samples.JOBS
            )
            host(f"rpm --erase {' '.join(UNITS)}")
            self.assertEqual(host.attempt("pgrep nodesleuth").stdout, "")
            host("test -s /var/lib/nodesleuth/nodesleuth.db")


@unittest.skipUnless(FULL, "only in the full set")
class NewSite(unittest.TestCase):
    def test_from_install_to_resume_on_real_slurm(self):
        """The sandboxed collector follows and drains Slurm, from a host of its own."""
        lab = self.enterContext(cluster())
        host = self.enterContext(machine(folder, "admin"))
        join_lab(host, lab)

        def shown(command):
            ended = host.attempt(command)
            print(f"$ {command}\n{ended.stdout}{ended.stderr}", flush=True)
            return ended.stdout + ended.stderr

        def state_of_n4():
            return lab("on", "head", "sinfo", "-h", "-n", "n4", "-o", "%t").strip()

        host("apt install ./old/nodesleuth_*.deb")
        host("systemd-run python3 -u /mnt/receiver.py")
        host("""echo 'webhook = ["http://localhost:8099"]' >>/etc/nodesleuth/nodesleuth.toml""")
        host("systemctl enable --now nodesleuth")
        eventually("the node list", lambda: "6 nodes (n[1-6])" in shown("nodesleuth doctor"))
        lab.data.mkdir()
        (lab.data / "join.token").write_text(host("cat /var/lib/nodesleuth/join.token"))
        lab("on", "head", "install", "-o", USER_ID, "-m", "600", lab.data / "join.token", ".")
        for node in NODES:
            agent = f"nodesleuth-agent --collector admin:9871 --join-file join.token --state {node}"
            lab("user", node, "sh", "-c", f"setsid {agent} >{node}.log 2>&1 </dev/null &")
        eventually("the agents", lambda: "6 agents" in host("nodesleuth status"))
        lab.mpi_job(NODES)

        lab("fault", "rxloss", "n4", "5")
        lab.mpi_job(NODES)
        alerts = shared / "alerts"
        eventually("the alert", lambda: alerts.exists() and "n4" in alerts.read_text(), 300)
        print(alerts.read_text())
        self.assertIn("n4", shown("nodesleuth status"))
        page = "curl -sSfkL -b /dev/null \"$(nodesleuth login | grep -o 'https://[^ ]*')\""
        self.assertIn("nodesleuth drain n4", host(page))

        self.assertIn("sacctmgr add user", shown("nodesleuth drain n4"))
        with (lab.folder / "etc/passwd").open("a") as users:
            print(host("getent passwd nodesleuth"), file=users)
        host("sacctmgr -i add user nodesleuth account=root adminlevel=admin")
        eventually("the right", lambda: host.attempt("nodesleuth drain n4").returncode == 0)
        self.assertRegex(state_of_n4(), "^drain")
        lab("mend")
        shown("nodesleuth repaired --resume n4")
        self.assertRegex(state_of_n4(), "^idle")
        eventually("the end of the alert", lambda: '"resolved"' in alerts.read_text(), 300)
        self.assertIn("2 jobs", shown("nodesleuth status"))


def join_lab(host, lab):
    """Make the machine a client of the lab's Slurm, and give it a receiver that writes alerts."""
    switch = lab("namespace", "sw").strip()
    ends = ["name", "p-admin", "netns", switch, "type", "veth", "peer", "name", "eth0"]
    subprocess.check_call(["ip", "link", "add", *ends, "netns", str(host.pid)])
    subprocess.check_call(["ip", "-n", switch, "link", "set", "p-admin", "master", "br0", "up"])
    with (lab.folder / "etc/hosts").open("a") as hosts:
        print("10.77.0.101 admin", file=hosts)
    for file in ("etc/hosts", "etc/slurm.conf", "munge/key"):
        shutil.copy(lab.folder / file, shared)
    shutil.copy(Path(__file__).with_name("receiver.py"), shared)
    host("""ip address add 10.77.0.101/24 dev eth0; ip link set eth0 up
        cp hosts /etc/; cp slurm.conf /etc/slurm/
        install -o munge -m 400 key /etc/munge/munge.key; install -d -o munge /run/munge
        setpriv --reuid munge --regid munge --clear-groups munged""")


@unittest.skipUnless(FULL, "each needs a build of its own")
class Builds(unittest.TestCase):
    def test_the_packages_need_only_an_old_glibc(self):
        for deb in shared.glob("old/*.deb"):
            needs = subprocess.check_output(["dpkg-deb", "-f", deb, "Depends"], text=True)
            self.assertEqual(needs.strip(), "libc6 (>= 2.17), passwd")

    def test_cargo_installs_from_git(self):
        install = ["cargo", "install", "--locked", "--git", SOURCE.as_uri(), *UNITS]
        places = ["--root", shared / "cargo", "--target-dir", folder / "build"]
        subprocess.run([*install, *places], check=True, cwd=folder)
        with machine(folder, "git") as host:
            check_commands(self, host, "cargo/bin/nodesleuth")
            self.assertIn("nodesleuth_", host("cargo/bin/nodesleuth-agent --once"))
