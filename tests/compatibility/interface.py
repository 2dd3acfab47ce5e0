#!/usr/bin/env python3
"""List the names that users' programs rely on, one on each line.

usage: PYTHONPATH=tests/manual tests/compatibility/interface.py BIN_DIRECTORY

A release saves its list here as VERSION.txt.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import reference

RULES_DIRECTORY = reference.SOURCE / "dashboards/prometheus"


def list_options(bin_directory: Path) -> Iterator[str]:
    for section in reference.options(bin_directory).split("### ")[1:]:
        command = section.partition("\n")[0]
        yield f"command {command}"
        for option in re.findall(r"^\| `(?:-\w, )?(--[\w-]+)", section, re.MULTILINE):
            yield f"option {command} {option}"


def list_schema_names(schema: Any, path: str) -> Iterator[str]:
    """List the properties and enum values of an OpenAPI schema, at any depth."""
    yield from (f"value {path} {value}" for value in schema.get("enum", []))
    for name, child in schema.get("properties", {}).items():
        yield f"field {path}.{name}"
        yield from list_schema_names(child, f"{path}.{name}")
    for child in schema.get("allOf", []) + schema.get("oneOf", []):
        yield from list_schema_names(child, path)


def list_api_names(bin_directory: Path) -> Iterator[str]:
    with reference.collector(bin_directory) as data_directory:
        document = json.loads(reference.fetch(data_directory, "/v1/openapi.json"))
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            route = f"{method.upper()} {path}"
            yield f"route {route}"
            for parameter in operation.get("parameters", []):
                yield f"parameter {route} {parameter['name']}"
    for name, schema in document["components"]["schemas"].items():
        yield f"schema {name}"
        yield from list_schema_names(schema, name)


def list_monitoring_names() -> Iterator[str]:
    yield from (f"metric agent {name}" for name in reference.agent_metrics())
    yield from (f"metric collector {name}" for name in reference.collector_metrics())
    for rules_file in RULES_DIRECTORY.glob("*.rules.yml"):
        yield from (f"alert {name}" for name in re.findall(r"alert: (\w+)", rules_file.read_text()))


def list_interface_names(bin_directory: Path) -> set[str]:
    return {*list_options(bin_directory), *list_api_names(bin_directory), *list_monitoring_names()}


if __name__ == "__main__":
    print(*sorted(list_interface_names(Path(sys.argv[1]).resolve())), sep="\n")
