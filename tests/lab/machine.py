"""Throw-away machines that run real systemd, for installing the packages on."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lab import eventually

PATH = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


class Machine:
    def __init__(self, pid: int) -> None:
        self.pid = pid

    def attempt(self, script: str) -> subprocess.CompletedProcess[str]:
        """Run a shell script as root in /mnt, the folder that all machines share."""
        enter = [
            "nsenter",
            "--target",
            str(self.pid),
            "--mount",
            "--pid",
            "--net",
            "--uts",
            "--ipc",
        ]
        shell = ["bash", "-euo", "pipefail", "-c", f"cd /mnt\n{script}"]
        return subprocess.run(
            [*enter, "env", "-i", f"PATH={PATH}", "HOME=/root", *shell],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )

    def __call__(self, script: str) -> str:
        """Run a script that must succeed, and return what it printed."""
        ended = self.attempt(script)
        if ended.returncode != 0:
            logs = self.attempt("tail -n 4 *.log").stdout
            raise AssertionError(f"{script}\n{ended.stdout}{ended.stderr}\n{logs}")
        return ended.stdout.strip()

    def show(self, unit: str, setting: str) -> str:
        return self(f"systemctl show --value -p {setting} {unit}")


@contextmanager
def machine(folder: Path, name: str) -> Iterator[Machine]:
    with subprocess.Popen([Path(__file__).with_name("machine.sh"), folder, name]) as keeper:
        pid_file = folder / "shared" / f"{name}.pid"
        booted = Machine(int(eventually(name, lambda: pid_file.exists() and pid_file.read_text())))
        try:
            ready = "[ -e /run/systemd/private ] && systemctl is-active multi-user.target"
            eventually("systemd", lambda: booted.attempt(ready).returncode == 0)
            yield booted
        finally:
            os.kill(booted.pid, signal.SIGKILL)
            keeper.wait()
            pid_file.unlink()


def connect(machines: dict[str, Machine]) -> None:
    """Put the machines on one network, with its switch in the first, under their names."""
    hosts = "".join(f"10.78.0.{number} {name}\n" for number, name in enumerate(machines, 1))
    first = next(iter(machines.values()))
    first("ip link add switch type bridge; ip link set switch up")
    for number, each in enumerate(machines.values(), 1):
        port = ["name", f"port{number}", "netns", str(first.pid)]
        card = ["name", "eth0", "netns", str(each.pid)]
        subprocess.check_call(["ip", "link", "add", *port, "type", "veth", "peer", *card])
        first(f"ip link set port{number} master switch up")
        each(f"ip address add 10.78.0.{number}/24 dev eth0; ip link set eth0 up")
        each(f"printf '{hosts}' >>/etc/hosts")
