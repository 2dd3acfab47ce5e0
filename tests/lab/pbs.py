"""A mock of the module that PBS gives to hooks. MOCK_PBS_JOB holds the fields of `Job` as JSON.

Log messages and the acceptance of the event are printed to standard output.
"""

import json
import os
from dataclasses import dataclass

LOG_WARNING = 1


@dataclass
class Job:
    id: str
    euser: str
    is_first_node: bool = True
    stdout_path: str | None = None
    stderr_path: str | None = None

    def in_ms_mom(self) -> bool:
        return self.is_first_node

    def stdout_file(self) -> str | None:
        return self.stdout_path

    def stderr_file(self) -> str | None:
        return self.stderr_path


@dataclass
class Event:
    job: Job

    def accept(self) -> None:
        print("accepted")
        raise SystemExit


def event() -> Event:
    return Event(Job(**json.loads(os.environ["MOCK_PBS_JOB"])))


def logmsg(level: int, message: str) -> None:
    print(message)
