#!/usr/bin/env python3
"""Writes the three dashboards beside this file. Edit them here, and run it."""

import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
NODE_LINK = "/d/nodesleuth-node?var-node=${%s}&${datasource:queryparam}&${__url_time_range}"
WORST = 10
RDMA_ERRORS = (
    'counter=~"symbol_error|link_error_recovery|link_downed|port_rcv_errors|'
    'local_link_integrity_errors|excessive_buffer_overrun_errors"'
)


def rate(metric: str, labels: str = "") -> str:
    return f"rate(nodesleuth_{metric}{{{labels}}}[$__rate_interval])"


def loss(by: str, labels: str = "") -> str:
    """A trickle of segments counts as one a second, so that one retransmit is no alarm."""
    lost, sent = (rate(f"tcp_peer_{name}_total", labels) for name in ("retransmits", "segments"))
    return f"sum by ({by}) ({lost}) / clamp_min(sum by ({by}) ({sent}), 1)"


def panel(kind: str, title: str, help: str, queries: dict[str, str], width: int) -> Json:
    """`queries` has each query's legend, and its expression."""
    instant = kind != "timeseries"
    targets = [
        {"refId": "ABCDEF"[place], "expr": expr, "legendFormat": legend, "datasource": SOURCE}
        | {"instant": instant, "range": not instant}
        | {"format": "table" if kind == "table" else "time_series"}
        for place, (legend, expr) in enumerate(queries.items())
    ]
    return {
        "type": kind,
        "title": title,
        "description": help,
        "datasource": SOURCE,
        "gridPos": {"w": width, "h": 4 if kind == "stat" else 8},
        "targets": targets,
        "fieldConfig": {"defaults": {}, "overrides": []},
    }


def stat(title: str, help: str, expr: str, unit: str = "short", alarm: float = 0) -> Json:
    made = panel("stat", title, help, {title: expr}, 4)
    steps: list[Json] = [{"color": "text", "value": None}]
    steps += [{"color": "red", "value": alarm}] * bool(alarm)
    made["fieldConfig"]["defaults"] = {
        "unit": unit,
        "thresholds": {"mode": "absolute", "steps": steps},
    }
    made["options"] = {"graphMode": "none", "reduceOptions": {"calcs": ["lastNotNull"]}}
    return made


def graph(title: str, help: str, unit: str, queries: dict[str, str]) -> Json:
    made = panel("timeseries", title, help, queries, 12)
    made["fieldConfig"]["defaults"] = {"unit": unit, "min": 0, "custom": {"fillOpacity": 8}}
    if any(legend.startswith("{{node}}") for legend in queries):
        link = {"title": "This node", "url": NODE_LINK % "__field.labels.node"}
        made["fieldConfig"]["defaults"]["links"] = [link]
    made["options"] = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
        "tooltip": {"mode": "multi", "sort": "desc"},
    }
    return made


def table(title: str, help: str, expr: str, value: str, unit: str, nodes: list[str]) -> Json:
    """`value` names the last column, and the columns in `nodes` link to the node's dashboard."""
    made = panel("table", title, help, {title: expr}, 12)
    organize = {"excludeByName": {"Time": True}, "renameByName": {"Value": value}}
    made["transformations"] = [{"id": "organize", "options": organize}]
    made["options"] = {"showHeader": True, "sortBy": [{"displayName": value, "desc": True}]}
    made["fieldConfig"]["defaults"] = {"noValue": "None"}
    link = {"id": "links", "value": [{"title": "This node", "url": NODE_LINK % "__value.raw"}]}
    columns = {value: {"id": "unit", "value": unit}} | dict.fromkeys(nodes, link)
    made["fieldConfig"]["overrides"] = [
        {"matcher": {"id": "byName", "options": name}, "properties": [setting]}
        for name, setting in columns.items()
    ]
    return made


def variable(label: str, series: str, many: bool) -> Json:
    return {
        "type": "query",
        "name": label,
        "label": label.title(),
        "datasource": SOURCE,
        "query": f"label_values({series}, {label})",
        "refresh": 2,
        "sort": 7,
        "multi": many,
        "includeAll": many,
    } | ({"allValue": ".*", "current": {"text": "All", "value": "$__all"}} if many else {})


def dashboard(name: str, variables: list[Json], panels: list[Json]) -> Json:
    x = y = 0
    for number, one in enumerate(panels, 1):
        one["id"] = number
        one["gridPos"] |= {"x": x, "y": y}
        x = (x + one["gridPos"]["w"]) % 24
        y += 0 if x else one["gridPos"]["h"]
    source = {"type": "datasource", "name": "datasource", "label": "Data source"}
    link = {"type": "dashboards", "title": "nodesleuth", "tags": ["nodesleuth"]}
    return {
        "uid": f"nodesleuth-{name}",
        "title": f"nodesleuth: {name}",
        "tags": ["nodesleuth"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "1m",
        "time": {"from": "now-6h", "to": "now"},
        "links": [link | {"includeVars": True, "keepTime": True}],
        "templating": {"list": [source | {"query": "prometheus"}, *variables]},
        "panels": panels,
    }


# Several collectors export the same verdicts, hence `max`.
PROBABILITY = "max by (kind, name) (nodesleuth_suspect_probability)"
VERDICTS = (
    "max by (kind, name, verdict, cause, one_user) (nodesleuth_suspect_info)"
    f" * on (kind, name) group_left {PROBABILITY}"
)


def cluster() -> Json:
    bad = '{verdict="bad"}'
    return dashboard("cluster", [], [
        stat("Bad", "Sure enough to wake someone.", f"max(nodesleuth_suspects{bad})", alarm=1),
        stat("Suspect", "Worth a test.", 'max(nodesleuth_suspects{verdict="suspect"})'),
        stat("Jobs lost", "To what is bad now.", f"max(nodesleuth_lost_jobs{bad})"),
        stat("Node-hours lost", "In those jobs.",
             f"max(nodesleuth_lost_node_seconds{bad}) / 3600"),
        stat("Drained", "By nodesleuth.", "max(nodesleuth_drained_nodes)"),
        stat("Warnings", "See `nodesleuth status`.", "max(nodesleuth_warnings)", alarm=1),
        table("Suspects", "With one_user, it neither pages nor drains.", VERDICTS,
              "probability", "percentunit", ["name"]),
        graph("Probability", "That each suspect is faulty.", "percentunit",
              {"{{kind}} {{name}}": PROBABILITY}),
        graph("Node-hours lost", "Since each fault began.", "short",
              {"{{name}}": "max by (name) (nodesleuth_suspect_lost_node_seconds) / 3600"}),
        graph("Jobs ended", "None for long may mean that the scheduler is not followed.", "short",
              {"in an hour": "max(clamp_min(delta(nodesleuth_jobs[1h]), 0))"}),
        graph("Agents", "An agent is silent after 2 minutes without a report.", "short",
              {"{{state}}": "max by (state) (nodesleuth_agents)"}),
        graph("Reports", "By HTTP status. Any but 200 was refused.", "reqps",
              {"{{code}}": f"sum by (code) ({rate('reports_total')})"}),
        graph("Time to assess", "How long the collector takes to weigh new evidence.", "s",
              {"{{instance}}": "nodesleuth_assessment_seconds"}),
        graph("Alerts", "Those that the collector sends itself.", "short",
              {"firing": "max(nodesleuth_alerts_firing)", "acks": "max(nodesleuth_acks)"}),
    ])  # fmt: skip


def node() -> Json:
    own = 'node="$node"'
    member = f"nodesleuth_suspect_node{{{own}}}"

    def of_suspect(metric: str) -> str:
        return f"max(nodesleuth_suspect_{metric} and on (kind, name) {member}) or vector(0)"

    def both_ways(metric: str, by: str = "device") -> dict[str, str]:
        return {
            f"{{{{device}}}} {word}": f"sum by ({by}) ({rate(metric % way, own)})"
            for word, way in (("in", "receive"), ("out", "transmit"))
        }

    def rdma(way: str) -> str:
        return rate(f"rdma_port_{way}_data_bytes_total", own)

    return dashboard("node", [variable("node", "nodesleuth_reports_sent_total", many=False)], [
        stat("Probability", "That it, or a part that it is in, is faulty.",
             of_suspect("probability"), "percentunit", 0.95),
        stat("Jobs lost", "Put down to that fault.", of_suspect("lost_jobs")),
        stat("Node-hours lost", "In those jobs.", of_suspect("lost_node_seconds / 3600")),
        stat("Lossy paths to it", "Among the cluster's worst 100.",
             'count(count by (from) (nodesleuth_path_loss_ratio{to="$node"})) or vector(0)'),
        stat("Lossy paths from it", "Among the cluster's worst 100.",
             'count(count by (to) (nodesleuth_path_loss_ratio{from="$node"})) or vector(0)'),
        stat("Failing sources", "What its agent cannot read.",
             f"sum(nodesleuth_source_state{{{own}}}) - "
             f'sum(nodesleuth_source_state{{{own}, state=~"ok|absent"}})', alarm=1),
        table("Verdicts", "On the node, or a part that it is in.",
              f"({VERDICTS}) and on (kind, name) {member}", "probability", "percentunit", []),
        graph("Loss towards it", "As its peers see it. Its own counters cannot.", "percentunit",
              {"from {{from}}": 'max by (from) (nodesleuth_path_loss_ratio{to="$node"})'}),
        graph("Retransmits by peer", "Peers without trouble add up under `other`.", "percentunit",
              {"to {{peer}}": loss("peer", own), "median node": f"quantile(0.5, {loss('node')})"}),
        graph("Stalls by peer", "Time-outs, and connects that got no answer.", "ops", {
            f"{name} to {{{{peer}}}}": f"sum by (peer) ({rate(f'tcp_peer_{name}_total', own)})"
            for name in ("timeouts", "unanswered")
        }),
        graph("Traffic", "By interface.", "Bps", both_ways("network_%s_bytes_total")),
        graph("Interface errors", "These stay at zero when a switch drops the packets.", "pps",
              both_ways("network_%s_errors_total")),
        graph("RDMA traffic", "By port.", "Bps",
              {"{{device}}/{{port}} in": rdma("rcv"), "{{device}}/{{port}} out": rdma("xmit")}),
        graph("RDMA link errors", "A cable or a transceiver, as a rule.", "ops", {
            "{{device}}/{{port}} {{counter}}":
                rate("rdma_port_events_total", f"{own}, {RDMA_ERRORS}")
        }),
    ])  # fmt: skip


def fabric() -> Json:
    own = 'switch=~"$switch"'
    errors = rate("rdma_port_events_total", f"{own}, {RDMA_ERRORS}")
    waits = rate("rdma_port_events_total", f'{own}, counter="port_xmit_wait"')
    stalls = " + ".join(rate(f"tcp_peer_{name}_total", own) for name in ("timeouts", "unanswered"))
    port = "{{node}} {{device}}/{{port}}"
    return dashboard("fabric", [variable("switch", "nodesleuth_reports_sent_total", many=True)], [
        table("The worst paths", "Over the whole cluster. Look for a node that many share.",
              "max by (from, to) (nodesleuth_path_loss_ratio)", "loss", "percentunit",
              ["from", "to"]),
        graph("Lossy paths by receiver", "A bad node stands out here.", "short", {
            "{{to}}": f"topk({WORST}, count by (to) "
                      "(max by (from, to) (nodesleuth_path_loss_ratio)))"
        }),
        graph("Retransmits by switch", "Of what the nodes on each switch send.", "percentunit",
              {"{{switch}}": f"topk({WORST}, {loss('switch', own)})"}),
        graph("Retransmits by sender", "A sender is often a victim of its peer.", "percentunit",
              {"{{node}}": f"topk({WORST}, {loss('node', own)})"}),
        graph("Stalls by sender", "Time-outs, and connects that got no answer.", "ops",
              {"{{node}}": f"topk({WORST}, sum by (node) ({stalls}))"}),
        graph("RDMA link errors", "A cable or a transceiver, as a rule.", "ops",
              {port: f"topk({WORST}, sum by (node, device, port) ({errors}))"}),
        graph("RDMA congestion", "Ticks spent waiting to send, which is no fault.", "ops",
              {port: f"topk({WORST}, sum by (node, device, port) ({waits}))"}),
        table("The slowest RDMA links", "One that is slower than its like has lost lanes.",
              f"bottomk({WORST}, 8 * max by (node, device, port) "
              f"(nodesleuth_rdma_port_rate_bytes_per_second{{{own}}}))", "rate", "bps", ["node"]),
    ])  # fmt: skip


def files() -> dict[str, str]:
    made = (cluster, node, fabric)
    return {f"{make.__name__}.json": json.dumps(make(), indent=2) + "\n" for make in made}


if __name__ == "__main__":
    for name, text in files().items():
        Path(__file__).with_name(name).write_text(text)
