"""Collectors and a PostgreSQL server on loopback, and senders that resend as agents do."""

import http.client
import json
import os
import shutil
import socket
import ssl
import subprocess
import time
import tomllib
from pathlib import Path
from typing import Any

from lab import eventually

BIN = Path(os.environ["NODESLEUTH_BIN"])
FULL = bool(os.environ.get("NODESLEUTH_FULL"))
Json = dict[str, Any]
# The request timeout of an agent that has several collectors, in seconds.
AGENT_TIMEOUT = 8


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Postgres:
    """It takes only TLS and a password, as a site's would."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.port, self.databases = folder, free_port(), 0
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        shutil.chown(folder, "postgres")
        self.run(self.programs / "initdb", "--no-sync", "-A", "trust", "data")
        names = ("-subj", "/CN=db", "-addext", "subjectAltName=IP:127.0.0.1")
        leaf = ("-addext", "basicConstraints=critical,CA:FALSE")
        files = ("-keyout", "data/server.key", "-out", "data/server.crt")
        self.run("openssl", "req", "-x509", "-nodes", "-newkey", "rsa:2048", *names, *leaf, *files)
        os.environ["SSL_CERT_FILE"] = str(folder / "data/server.crt")
        rules = "local all postgres trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
        (folder / "data/pg_hba.conf").write_text(rules)
        self.control("start")
        self.sql("CREATE USER sleuth PASSWORD 'hunter2'")

    def run(self, *command: object) -> str:
        words = [str(word) for word in command]
        done = subprocess.run(words, cwd=self.folder, user="postgres", capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()

    def control(self, *action: str) -> None:
        options = f"-p {self.port} -k {self.folder} -h 127.0.0.1 -c ssl=on"
        self.run(self.programs / "pg_ctl", "-D", "data", "-l", "log", "-o", options, *action)

    def sql(self, statement: str, database: str = "postgres") -> str:
        place = ("-h", self.folder, "-p", self.port, "-d", database)
        return self.run(self.programs / "psql", *place, "-Atc", statement)

    def new_database(self) -> str:
        self.databases += 1
        self.sql(f"CREATE DATABASE site{self.databases} OWNER sleuth")
        return f"postgresql://sleuth:hunter2@127.0.0.1:{self.port}/site{self.databases}"


class Collector:
    def __init__(self, data: Path, database: str | None = None) -> None:
        self.data, self.port = data, free_port()
        self.log = data.with_suffix(".log")
        self.process: subprocess.Popen[bytes] | None = None
        self.options = ["--scheduler", "none"]
        self.environment: dict[str, str] = {}
        data.mkdir(exist_ok=True)
        if database:
            (data / "database.url").write_text(database)

    def command(self, *words: object) -> list[str]:
        return [str(word) for word in (BIN / "nodesleuth", *words, "--data", self.data)]

    def launch(self) -> None:
        serve = self.command(
            "serve", "--listen", f"127.0.0.1:{self.port}", "--nat-gateway=127.0.0.1", *self.options
        )
        with self.log.open("a") as log:
            self.process = subprocess.Popen(serve, stderr=log, env=os.environ | self.environment)

    def start(self) -> None:
        self.launch()
        eventually("the collector", lambda: self.call("/health")[0] == 200)

    def kill(self) -> None:
        if process := self.process:
            self.process, ended = None, process.poll()
            process.kill()
            process.wait()
            assert ended is None, self.log.read_text()

    def run(self, *words: object) -> str:
        return subprocess.check_output(self.command(*words), text=True)

    def ask(self, *words: object) -> Any:
        return json.loads(self.run(*words, "--format", "json"))

    def stored(self, kind: str) -> list[Json]:
        lines = map(json.loads, self.run("store", "dump").splitlines())
        return [line[kind] for line in lines if kind in line]

    def leads(self) -> bool:
        return "nodesleuth_leader 1" in self.call("/metrics")[1]

    def call(
        self, path: str, secret: str = "", body: Json | None = None, timeout: float = 5
    ) -> tuple[int, str]:
        """Return the status, or 0 if there was no answer."""
        try:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            tls.load_verify_locations(self.data / "tls.crt")
            link = http.client.HTTPSConnection("127.0.0.1", self.port, context=tls, timeout=timeout)
            try:
                method, text = ("POST", json.dumps(body)) if body else ("GET", None)
                link.request(method, path, text, {"Authorization": f"Bearer {secret}"})
                answer = link.getresponse()
                return answer.status, answer.read().decode()
            finally:
                link.close()
        except (OSError, http.client.HTTPException) as error:
            return 0, str(error)

    def report(self, report: Json) -> tuple[int, str]:
        secret = tomllib.loads((self.data / "join.token").read_text())["secret"]
        return self.call("/v1/reports", secret, {"sent": int(time.time())} | report, AGENT_TIMEOUT)

    def post(self, *jobs: Json) -> tuple[int, str]:
        return self.call(
            "/v1/jobs", (self.data / "admin.token").read_text().strip(), {"jobs": jobs}
        )


def job(number: object, nodes: str = "n[0-7]", user: str = "ada") -> Json:
    start = int(time.time()) // 3600 * 3600 - 7200
    times = {"start": start, "end": start + 60}
    return {"id": str(number), "user": user, "outcome": "completed", "nodes": nodes} | times


def report(node: int, sequence: int, lost: dict[int, int], segments: int, age: int = 0) -> Json:
    """`lost` has the retransmits to each peer."""
    to = int(time.time()) - age
    peers = [
        {"address": f"10.0.0.{peer}", "segments": segments, "retransmits": count}
        for peer, count in lost.items()
    ]
    return {
        "version": 1,
        "node": f"n{node}",
        "stream": 7,
        "sequence": sequence,
        "from": to - 10,
        "to": to,
        "identity": {"addresses": [f"10.0.0.{node}"]},
        "peers": peers,
    }


def talk(collector: Collector, sequences: range, victim: int | None) -> None:
    """Eight nodes talk to each other, and one packet in ten is lost at the victim."""
    for sequence in sequences:
        for node in range(8):
            lost = {peer: 500 * (victim in (node, peer)) for peer in range(8) if peer != node}
            age = 10 * (sequences[-1] - sequence)
            assert collector.report(report(node, sequence, lost, 5000, age))[0] == 200
