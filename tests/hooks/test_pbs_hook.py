"""deploy/hooks/pbs_hook.py with the mock `pbs` module, the real hook command and a mock agent."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

FAILURE = "ssh: connect to host n2 port 22: No route to host\n"


class PbsHook(unittest.TestCase):
    def setUp(self):
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        agent = Path(os.environ["NODESLEUTH_BIN"], "nodesleuth-agent")
        self.wrapper = self.directory / "nodesleuth-agent"
        self.wrapper.write_text(f'#!/bin/sh\nexec {agent} --state {self.directory} "$@"\n')
        self.wrapper.chmod(0o755)

    def run_hook(self, **job_fields):
        """Return the hook's log messages. It must accept the event."""
        job = {"id": "901[4].head", "euser": "root"} | job_fields
        environment = os.environ | {"MOCK_PBS_JOB": json.dumps(job), "PATH": str(self.directory)}
        command = [sys.executable, "deploy/hooks/pbs_hook.py"]
        *messages, last_line = subprocess.check_output(command, env=environment).splitlines()
        self.assertEqual(last_line, b"accepted")
        return b"\n".join(messages).decode()

    def receive_message(self, **job_fields):
        """Return what the agent receives from the hook."""
        with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as executor:
            listener.bind(str(self.directory / "hook.sock"))
            listener.listen()
            listener.settimeout(60)
            hook_result = executor.submit(self.run_hook, **job_fields)
            with listener.accept()[0] as connection, connection.makefile() as stream:
                message = json.load(stream)
                connection.sendall(b"taken")
            hook_result.result()
        return message

    def test_the_spool_file_is_diagnosed(self):
        path = self.directory / "901[4].head.ER"
        path.write_text(FAILURE)
        message = self.receive_message(stderr_path=str(path))
        self.assertEqual((message["job"], message["output"]["suspects"]), ("901[4].head", ["n2"]))

    def test_a_directly_written_file_without_the_job_id_is_not_read(self):
        path = self.directory / "all.log"
        path.write_text(FAILURE)
        self.assertIsNone(self.receive_message(stdout_path=str(path))["output"])

    def test_only_the_first_node_contacts_the_agent(self):
        self.assertIn("no agent listens", self.run_hook())
        self.assertEqual(self.run_hook(is_first_node=False), "")

    def test_an_exception_is_logged_and_the_event_is_accepted(self):
        self.assertIn("null byte", self.run_hook(stdout_path="\0"))
