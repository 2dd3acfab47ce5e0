# For sites that page through Prometheus 2.42 or later, and not from the collector itself.
groups:
  - name: nodesleuth-bad
    rules:
      - alert: NodesleuthBad
        expr: |
          max by (kind, name) (nodesleuth_suspect_info{verdict="bad", one_user="false"})
            unless on (name) nodesleuth_acknowledged
            unless on (name) label_replace(
              max by (node) (
                nodesleuth_suspect_node and on (kind, name)
                nodesleuth_suspect_info{kind="switch", verdict="bad", one_user="false"}
              ), "name", "$1", "node", "(.*)")
        for: 30s
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: Bad {{ $labels.kind }} {{ $labels.name }}
          next_step: Run `nodesleuth status` for the evidence, and what to do.
          runbook: dashboards/runbooks.md#nodesleuthbad
