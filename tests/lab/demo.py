"""The demo's collector and simulated cluster, kept running for a test."""

import json
import os
import re
import ssl
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

NODESLEUTH = str(Path(os.environ["NODESLEUTH_BIN"], "nodesleuth"))


class Demo:
    def __init__(self, *serve_options: str) -> None:
        command = [NODESLEUTH, "demo", "--seed", "2", "--stay", "20m", "--", *serve_options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert self.process.stdout
        text = ""
        for line in self.process.stdout:
            text += line
            if "Ctrl-C" in line:
                break
        found = re.search(r"((https://\S+)/login\S+).*repaired (\S+) --data (\S+)", text, re.S)
        assert found, text
        self.link, self.url, self.victim = found[1], found[2], found[3]
        self.data = Path(found[4])

    def stop(self) -> None:
        self.process.terminate()
        self.process.communicate()

    def ask(self, *arguments: str) -> Any:
        """Return a nodesleuth command's JSON."""
        command = [NODESLEUTH, *arguments, "--data", str(self.data), "--format", "json"]
        return json.loads(subprocess.check_output(command))

    def call(self, path: str, body: object = None) -> bytes:
        """Post the body as the administrator or, without one, get the path."""
        headers = {"Authorization": "Bearer " + (self.data / "admin.token").read_text().strip()}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers)
        trust = ssl.create_default_context(cafile=self.data / "tls.crt")
        with urllib.request.urlopen(request, context=trust) as answer:
            return bytes(answer.read())
