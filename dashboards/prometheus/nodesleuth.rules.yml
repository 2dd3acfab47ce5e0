# None of these should wake anyone. With several collectors, one that works is enough.
groups:
  - name: nodesleuth
    rules:
      - alert: NodesleuthBlind
        expr: |
          label_replace(absent(nodesleuth_jobs), "reason", "no collector answers", "", "")
          or label_replace(max(nodesleuth_store_writable) == 0,
            "reason", "the store cannot be written", "", "")
          or label_replace(
            time() - max(nodesleuth_scheduler_read_timestamp_seconds) > 300
              and max(nodesleuth_scheduler_followed) == 1,
            "reason", "the scheduler is not being read", "", "")
          or label_replace(
            max(nodesleuth_agents{state="reporting"}) == 0
              and max(nodesleuth_agents{state="silent"}) > 0,
            "reason", "every agent is silent", "", "")
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "nodesleuth is blind: {{ $labels.reason }}"
          runbook: dashboards/runbooks.md#nodesleuthblind

      - alert: NodesleuthAgentsSilent
        expr: |
          min(nodesleuth_agents{state="silent"}) / max(sum without (state) (nodesleuth_agents))
            > 0.1 < 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of nodesleuth's agents are silent"
          runbook: dashboards/runbooks.md#nodesleuthagentssilent

      - alert: NodesleuthReportsRefused
        expr: sum by (code) (rate(nodesleuth_reports_total{code!="200"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: nodesleuth refuses agents' reports with status {{ $labels.code }}
          runbook: dashboards/runbooks.md#nodesleuthreportsrefused

      - alert: NodesleuthAlertsUndelivered
        expr: sum by (receiver) (rate(nodesleuth_alert_deliveries_total{result="failed"}[3m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: nodesleuth cannot hand an alert to {{ $labels.receiver }}
          runbook: dashboards/runbooks.md#nodesleuthalertsundelivered

      - alert: NodesleuthSuspect
        expr: |
          max by (kind, name) (
            nodesleuth_suspect_info{verdict="suspect"} or nodesleuth_suspect_info{one_user="true"}
          ) unless on (name) nodesleuth_acknowledged
        for: 6h
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} has been in doubt for hours"
          runbook: dashboards/runbooks.md#nodesleuthsuspect
