"""Reads a real accounting log, and changes the outcome of single jobs in the log's own format."""

import argparse
import gzip
import json
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from program import DEFAULT_BINARY, Suspect, run_analyze


@dataclass(frozen=True)
class Record:
    """One attempt that has ended. Times are Unix times."""

    line_index: int
    user: str
    is_completed: bool
    start: int
    end: int
    nodes: list[str]
    time_limit: int | None


def parse_time(text: str) -> int:
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def format_time(time: int) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%S")


def parse_duration(text: str) -> int | None:
    """Parse seconds or `[DAYS-]HH:MM:SS`. Return None for other text, such as `UNLIMITED`."""
    if text.isdigit():
        return int(text)
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):(\d+):(\d+)", text):
        days, hours, minutes, seconds = map(int, match.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return None


def format_duration(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def expand_hostlist(hostlist: str) -> list[str]:
    names = []
    for prefix, ranges, suffix in re.findall(r"([^,\[]+)(?:\[([^\]]+)\]([^,]*))?", hostlist):
        if not ranges:
            names.append(prefix)
        for first, last in re.findall(r"(\d+)(?:-(\d+))?", ranges):
            numbers = range(int(first), int(last or first) + 1)
            names += [f"{prefix}{number:0{len(first)}}{suffix}" for number in numbers]
    return names


class AccountingLog(ABC):
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        records = filter(None, map(self.parse_record, range(len(lines))))
        self.records = sorted(records, key=lambda record: record.start)

    @abstractmethod
    def parse_record(self, line_index: int) -> Record | None:
        """Return None unless the line describes an attempt that ran and ended."""

    @abstractmethod
    def format_failure(self, record: Record, end: int, is_timeout: bool) -> str:
        """Return the line of `record`, changed to a failure or a timeout at `end`."""


class SacctLog(AccountingLog):
    """`sacct -P` output whose first line is the header."""

    def parse_fields(self, line_index: int) -> dict[str, str]:
        columns = self.lines[0].split("|")
        return dict(zip(columns, self.lines[line_index].split("|", len(columns) - 1), strict=True))

    def parse_record(self, line_index: int) -> Record | None:
        fields = self.parse_fields(line_index)
        has_ended = fields["Start"][:1].isdigit() and fields["End"][:1].isdigit()
        if not has_ended or "." in fields["JobID"] or fields["NodeList"].startswith("None"):
            return None
        return Record(
            line_index,
            fields.get("User", ""),
            fields["State"] == "COMPLETED",
            parse_time(fields["Start"]),
            parse_time(fields["End"]),
            expand_hostlist(fields["NodeList"]),
            parse_duration(fields.get("Timelimit", "")),
        )

    def format_failure(self, record: Record, end: int, is_timeout: bool) -> str:
        changes = {
            "State": "TIMEOUT" if is_timeout else "FAILED",
            "ExitCode": "0:0" if is_timeout else "1:0",
            "End": format_time(end),
            "Elapsed": format_duration(end - record.start),
        }
        fields = self.parse_fields(record.line_index)
        return "|".join(changes.get(column, value) for column, value in fields.items())


class TorqueLog(AccountingLog):
    TIME_FORMAT = "%m/%d/%Y %H:%M:%S"
    TIMEOUT_EXIT_STATUS = "-11"

    def parse_fields(self, line_index: int) -> dict[str, str]:
        attributes = self.lines[line_index].split(";", 3)[3]
        return dict(pair.split("=", 1) for pair in attributes.split() if "=" in pair)

    def parse_record(self, line_index: int) -> Record | None:
        is_end_record = self.lines[line_index].split(";", 2)[1] == "E"
        if not is_end_record or "exec_host" not in (fields := self.parse_fields(line_index)):
            return None
        return Record(
            line_index,
            fields["user"],
            fields["Exit_status"] == "0",
            int(fields["start"]),
            int(fields["end"]),
            sorted({slot.split("/")[0] for slot in fields["exec_host"].split("+")}),
            parse_duration(fields.get("Resource_List.walltime", "")),
        )

    def format_failure(self, record: Record, end: int, is_timeout: bool) -> str:
        local_time, record_type, job_id, _ = self.lines[record.line_index].split(";", 3)
        fields = self.parse_fields(record.line_index)
        cpu_time = parse_duration(fields.get("resources_used.cput", "")) or 0
        progress = min(1, (end - record.start) / max(1, record.end - record.start))
        changes = {
            "Exit_status": self.TIMEOUT_EXIT_STATUS if is_timeout else "1",
            "end": str(end),
            "resources_used.walltime": format_duration(end - record.start),
            "resources_used.cput": format_duration(int(cpu_time * progress)),
        }
        attributes = " ".join(f"{key}={changes.get(key, value)}" for key, value in fields.items())
        time = datetime.strptime(local_time, self.TIME_FORMAT) + timedelta(seconds=end - record.end)
        return f"{time.strftime(self.TIME_FORMAT)};{record_type};{job_id};{attributes}"


def read_log(path: Path, columns: str) -> AccountingLog:
    """`columns` is used only for `sacct -P` output without a header."""
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    lines = [line for line in data.decode(errors="replace").splitlines() if line]
    if lines and re.match(r"[\d/]{10} [\d:]{8};", lines[0]):
        return TorqueLog(lines)
    if lines and "NodeList" in lines[0].split("|"):
        return SacctLog(lines)
    if lines and "|" in lines[0] and columns:
        return SacctLog([columns.replace(",", "|"), *lines])
    raise SystemExit(
        f"{path}: expected a Torque log, or sacct -P output with a header or --columns"
    )


@dataclass
class Labels:
    # (node, time by which it must be `bad`) of each real fault.
    deadlines: list[tuple[str, int]] = field(default_factory=list)
    # Nodes with a real fault, or with an undecided label: `bad` is no false positive for them.
    exempt_nodes: set[str] = field(default_factory=set)

    def list_false_positives(self, suspects: list[Suspect], planted_node: str = "") -> set[str]:
        """Return the nodes of each `bad` suspect that has no exempt node nor `planted_node`."""
        faulty_nodes = self.exempt_nodes | {planted_node}
        return {
            node
            for suspect in suspects
            if suspect.is_bad and faulty_nodes.isdisjoint(suspect.nodes)
            for node in suspect.nodes
        }


def read_labels(labels_path: Path | None, log_path: Path) -> Labels:
    for entry in json.loads(labels_path.read_text()) if labels_path else []:
        if entry["file"] == log_path.name:
            deadlines = [(row["node"], parse_time(row["deadline"])) for row in entry["faults"]]
            return Labels(deadlines, {node for node, _ in deadlines} | set(entry["undecided"]))
    return Labels()


def build_cut_arguments(time: int) -> list[str]:
    """Return the options with which `analyze` sees the jobs that ended at or before `time`."""
    return ["--time-zone", "UTC", "--until", format_time(time + 1)]


def analyze_until(binary: str, source: Path | str, time: int) -> list[Suspect]:
    """`source` is the path or the text of a log."""
    path, stdin = (str(source), "") if isinstance(source, Path) else ("-", source)
    return run_analyze(binary, [path, *build_cut_arguments(time)], stdin)


def build_argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("logs", nargs="+", type=Path, metavar="LOG")
    parser.add_argument("--binary", default=DEFAULT_BINARY)
    parser.add_argument("--columns", default="", help="of the sacct output that has no header")
    parser.add_argument(
        "--labels",
        type=Path,
        help='real faults, as JSON: [{"file", "faults": [{"node", "deadline"}], "undecided": []}]',
    )
    parser.add_argument(
        "--keep", type=Path, metavar="DIRECTORY", help="save the input of each wrong answer here"
    )
    return parser


def save_input(directory: Path, name: str, text: str, time: int) -> None:
    """Write `text` to NAME.log, and the arguments that reproduce the answer to NAME.args."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{name}.log"
    path.write_text(text)
    path.with_suffix(".args").write_text(" ".join([str(path), *build_cut_arguments(time)]) + "\n")
