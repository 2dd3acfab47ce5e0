"""The dashboards against Grafana's schema, as its own SDK publishes it, and the runbooks."""

import enum
import json
import re
import types
import typing
import unittest
from pathlib import Path

import generate
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import dashboard, prometheus, stat, table, timeseries

FOLDER = Path(generate.__file__).parents[1]
PLUGINS = {"stat": stat, "table": table, "timeseries": timeseries}


def faults(value, kind, place=""):
    """List each key that the schema lacks, and each value that is not of its type."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    kind = prometheus.Dataquery if kind is Dataquery else kind
    if origin in (typing.Union, types.UnionType):
        return min((faults(value, part, place) for part in parts), key=len)
    if origin is list and isinstance(value, list):
        return [fault for item in value for fault in faults(item, parts[0], place + "[]")]
    if hasattr(kind, "from_json") and isinstance(value, dict):
        hints = typing.get_type_hints(kind).items()
        fields = {name.removesuffix("_val").replace("_", ""): hint for name, hint in hints}
        missing = type("no such key", (), {})
        checked = (
            faults(v, fields.get(k.lower(), missing), f"{place}.{k}") for k, v in value.items()
        )
        return [fault for found in checked for fault in found]
    if origin is typing.Literal:
        fits = value in parts
    elif isinstance(kind, enum.EnumType):
        fits = value in [member.value for member in kind]
    else:
        fits = isinstance(value, (int, float) if kind is float else origin or kind)
    return [] if fits else [f"{place}: {kind}"]


class Files(unittest.TestCase):
    def test_the_check_of_the_schema_finds_faults(self):
        wrong = {"panels": [{"gridPos": {"w": "wide"}}], "graphTooltip": 9, "titel": "x"}
        self.assertEqual(len(faults(wrong, dashboard.Dashboard)), 3)

    def test_each_dashboard_is_current_and_fits_the_schema(self):
        for name, text in generate.files().items():
            self.assertEqual((FOLDER / "grafana" / name).read_text(), text, "run generate.py")
            board = json.loads(text)
            self.assertEqual(faults(board, dashboard.Dashboard), [])
            for panel in board["panels"]:
                plugin = PLUGINS[panel["type"]]
                self.assertEqual(faults(panel["options"], plugin.Options), [])
                if custom := panel["fieldConfig"]["defaults"].get("custom"):
                    self.assertEqual(faults(custom, plugin.FieldConfig), [])

    def test_each_alert_has_a_runbook_and_only_bad_is_critical(self):
        rules = "".join(file.read_text() for file in FOLDER.glob("prometheus/*.rules.yml"))
        alerts = dict(re.findall(r"alert: (\w+).*?severity: (\w+)", rules, re.S))
        runbooks = re.findall(r"^## (\w+)", (FOLDER / "runbooks.md").read_text(), re.M)
        self.assertCountEqual([*alerts, "NodesleuthDrainCap", "NodesleuthTest"], runbooks)
        self.assertEqual([name for name in alerts if alerts[name] == "critical"], ["NodesleuthBad"])
