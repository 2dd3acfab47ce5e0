#!/usr/bin/env python3
"""Rewrite the manual's tables of options, routes and metrics from the code.

usage: tests/manual/reference.py [FOLDER OF THE BUILT PROGRAMS]      (default: target/debug)
"""

import json
import re
import ssl
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PROGRAMS = ("nodesleuth", "nodesleuth-agent")
SECTION = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
NAME_AND_HELP = r'"([a-z][a-z0-9_]*)",\s*"([A-Z0-9][^"]* [^"]*)"'


def table(heads: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [" | ".join(heads), *(" | ".join(row) for row in rows)]
    lines = [f"| {line} |\n" for line in lines]
    return lines[0] + "|---" * len(heads) + "|\n" + "".join(lines[1:])


def options(programs: Path) -> str:
    text = ""
    for name in PROGRAMS:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([programs / name, "generate", folder], check=True)
            text += Path(folder, f"{name}.md").read_text()
    return text.rstrip() + "\n"


@contextmanager
def collector(programs: Path) -> Iterator[Path]:
    """Run a collector on loopback, and give its data folder."""
    with tempfile.TemporaryDirectory() as data:
        serve = ["serve", "--data", data, "--listen", "127.0.0.1:0", "--scheduler", "none"]
        with subprocess.Popen([programs / "nodesleuth", *serve], stderr=subprocess.PIPE) as process:
            try:
                if not any(b"listening on" in line for line in process.stderr or []):
                    raise RuntimeError("the collector did not start")
                yield Path(data)
            finally:
                process.kill()


def fetch(data: Path, path: str) -> str:
    port = (data / "address").read_text().strip().rsplit(":", 1)[1]
    secret = {"Authorization": "Bearer " + (data / "read.token").read_text().strip()}
    tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=data / "tls.crt"))
    opener = urllib.request.build_opener(tls, urllib.request.ProxyHandler({}))
    with opener.open(
        urllib.request.Request(f"https://localhost:{port}{path}", headers=secret)
    ) as it:
        return str(it.read().decode())


def routes(programs: Path) -> str:
    with collector(programs) as data:
        paths = json.loads(fetch(data, "/v1/openapi.json"))["paths"]
    rows = []
    for path, methods in sorted(paths.items()):
        for method, route in methods.items():
            query = ", ".join(f"`{one['name']}`" for one in route.get("parameters", []))
            secrets = [name.replace("_", ".") for one in route.get("security", []) for name in one]
            needs = f"`{secrets[0]}`" if secrets else "Nothing"
            rows.append([f"`{method.upper()} {path}`", query, needs, route["summary"]])
    return table(["Route", "Query", "Needs", "What"], rows)


def declared(files: Iterable[Path], pattern: str) -> dict[str, str]:
    """Each metric's help, by its name. No one machine shows all metrics, so the source is read."""
    found = (pair for file in files for pair in re.findall(pattern, file.read_text()))
    return dict(sorted(found))


def agent_metrics() -> dict[str, str]:
    return declared(SOURCE.glob("agent/src/**/*.rs"), r"Metric::\w+\(\s*" + NAME_AND_HELP)


def collector_metrics() -> dict[str, str]:
    return declared(SOURCE.glob("collector/src/service/metrics.rs"), NAME_AND_HELP)


def metrics(helps: dict[str, str]) -> str:
    rows = ([f"`{name}`", text.removesuffix(".")] for name, text in helps.items())
    return table(["Metric", "Meaning"], rows)


def pages(programs: Path) -> dict[Path, str]:
    """Each page that has a generated part, as it should be."""
    parts = {
        "options": options(programs),
        "routes": routes(programs),
        "agent-metrics": metrics(agent_metrics()),
        "collector-metrics": metrics(collector_metrics()),
    }
    texts = {page: page.read_text() for page in SOURCE.glob("docs/*.md")}
    return {
        page: SECTION.sub(lambda found: found[1] + parts[found[2]] + found[3], text)
        for page, text in texts.items()
        if SECTION.search(text)
    }


if __name__ == "__main__":
    built = Path(sys.argv[1]) if sys.argv[1:] else SOURCE / "target/debug"
    for page, current in pages(built.resolve()).items():
        page.write_text(current)
