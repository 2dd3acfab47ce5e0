"""Real loss between two network namespaces, as an agent without privileges counts it."""

import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from lab import eventually

PEERS = ("10.79.0.2", "fd79::2")
SINK = """
import socket, threading
server = socket.create_server(("::", 7000), family=socket.AF_INET6, dualstack_ipv6=True)
print(flush=True)
for _ in range(2):
    threading.Thread(target=server.accept()[0].makefile("rb").read).start()
"""
# The connections stay open, so only dumps see them; the connect that fails is closed at once.
SENDER = f"""
import socket, time
held = [socket.create_connection((peer, 7000)) for peer in {PEERS}]
for _ in range(400):
    for connection in held:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(bytes(4000))
    time.sleep(0.002)
try:
    socket.create_connection(("{PEERS[0]}", 7001), timeout=2.5)
except TimeoutError:
    time.sleep(300)
"""
SCRAPE = """
import http.client
agent = http.client.HTTPConnection("127.0.0.1", 9872)
agent.request("GET", "/metrics")
print(agent.getresponse().read().decode())
"""
RULES = """add table inet f; add chain inet f c { type filter hook input priority 0; }
add rule inet f c tcp dport 7001 drop
add rule inet f c tcp dport 7000 numgen inc mod 20 == 9 drop"""


class Peers(unittest.TestCase):
    def start(self, namespace, *command):
        command = ["ip", "netns", "exec", namespace, *command]
        process = self.enterContext(subprocess.Popen(command, stdout=subprocess.PIPE))
        self.addCleanup(process.kill)
        return process

    def wire(self):
        near, far = (f"peers{os.getpid()}-{end}" for end in ("near", "far"))
        lines = [f"-n {near} link add eth0 type veth peer name eth0 netns {far}"]
        for number, name in enumerate((near, far), 1):
            subprocess.run(["ip", "netns", "add", name], check=True)
            self.addCleanup(subprocess.run, ["ip", "netns", "del", name], check=True)
            lines += [f"-n {name} address add 10.79.0.{number}/24 dev eth0"]
            lines += [f"-n {name} address add fd79::{number}/64 dev eth0 nodad"]
            lines += [f"-n {name} link set {link} up" for link in ("lo", "eth0")]
        for line in lines:
            subprocess.run(["ip", *line.split()], check=True)
        subprocess.run(["ip", "netns", "exec", far, "nft", RULES], check=True)
        return near, far

    def test_every_retransmit_is_put_down_to_its_peer(self):
        near, far = self.wire()
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        agent = shutil.copy(Path(os.environ["NODESLEUTH_BIN"], "nodesleuth-agent"), folder)
        os.chown(folder, 4242, 4242)
        unprivileged = "setpriv --reuid 4242 --regid 4242 --clear-groups".split()
        self.start(near, *unprivileged, agent, "--state", folder)

        def totals(*wanted):
            scrape = ["ip", "netns", "exec", near, sys.executable, "-c", SCRAPE]
            lines = subprocess.run(scrape, capture_output=True, text=True).stdout.splitlines()
            lines = [line for line in lines if line.startswith("nodesleuth_")]
            return [sum(float(line.split()[-1]) for line in lines if w in line) for w in wanted]

        eventually("the agent", lambda: totals("close_events_available") == [1])
        self.start(far, sys.executable, "-c", SINK).stdout.readline()
        self.start(near, sys.executable, "-c", SENDER)
        eventually("the failed connect", lambda: totals("tcp_peer_unanswered") == [1])
        by_peer = [f'retransmits_total{{peer="{peer}",device="eth0"}}' for peer in PEERS]

        def add_up():
            host, *each = totals("RetransSegs", *by_peer)
            return min(each) > 5 and sum(each) == host

        eventually("the peers' retransmits to add up to the host's", add_up)
