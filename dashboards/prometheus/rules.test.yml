# promtool test rules rules.test.yml
rule_files: [bad.rules.yml, nodesleuth.rules.yml]
evaluation_interval: 1m

tests:
  - name: a bad node pages once from two collectors, until it clears
    interval: 1m
    input_series:
      - series: nodesleuth_suspect_info{kind="node", name="n1", verdict="bad", one_user="false", instance="a"}
        values: 1x10 stale
      - series: nodesleuth_suspect_info{kind="node", name="n1", verdict="bad", one_user="false", instance="b"}
        values: 1x10 stale
    alert_rule_test:
      - alertname: NodesleuthBad
        eval_time: 0m
      - alertname: NodesleuthBad
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, kind: node, name: n1}
            exp_annotations:
              summary: "Bad node n1"
              next_step: Run `nodesleuth status` for the evidence, and what to do.
              runbook: dashboards/runbooks.md#nodesleuthbad
      - alertname: NodesleuthBad
        eval_time: 15m

  - name: doubt, one user's jobs and an ack page no one
    interval: 1m
    input_series:
      - series: nodesleuth_suspect_info{kind="node", name="n1", verdict="suspect", one_user="false"}
        values: 1x400
      - series: nodesleuth_suspect_info{kind="node", name="n2", verdict="bad", one_user="true"}
        values: 1x400
      - series: nodesleuth_suspect_info{kind="node", name="n3", verdict="bad", one_user="false"}
        values: 1x400
      - series: nodesleuth_acknowledged{name="n3"}
        values: 1x400
    alert_rule_test:
      - alertname: NodesleuthBad
        eval_time: 30m
      - alertname: NodesleuthSuspect
        eval_time: 5h
      - alertname: NodesleuthSuspect
        eval_time: 6h10m
        exp_alerts:
          - exp_labels: {severity: info, kind: node, name: n1}
            exp_annotations:
              summary: "node n1 has been in doubt for hours"
              runbook: dashboards/runbooks.md#nodesleuthsuspect
          - exp_labels: {severity: info, kind: node, name: n2}
            exp_annotations:
              summary: "node n2 has been in doubt for hours"
              runbook: dashboards/runbooks.md#nodesleuthsuspect

  - name: a bad switch is one alert
    interval: 1m
    input_series:
      - series: nodesleuth_suspect_info{kind="switch", name="leaf1", verdict="bad", one_user="false"}
        values: 1x10
      - series: nodesleuth_suspect_node{kind="switch", name="leaf1", node="n1"}
        values: 1x10
      - series: nodesleuth_suspect_node{kind="switch", name="leaf1", node="n2"}
        values: 1x10
      - series: nodesleuth_suspect_info{kind="node", name="n1", verdict="bad", one_user="false"}
        values: 1x10
    alert_rule_test:
      - alertname: NodesleuthBad
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, kind: switch, name: leaf1}
            exp_annotations:
              summary: "Bad switch leaf1"
              next_step: Run `nodesleuth status` for the evidence, and what to do.
              runbook: dashboards/runbooks.md#nodesleuthbad

  - name: a collector that stops is noticed
    interval: 1m
    input_series:
      - series: nodesleuth_jobs
        values: 9x10 stale
      - series: nodesleuth_scheduler_followed
        values: 0x10 stale
      - series: nodesleuth_scheduler_read_timestamp_seconds
        values: 0x10 stale
    alert_rule_test:
      - alertname: NodesleuthBlind
        eval_time: 15m
      - alertname: NodesleuthBlind
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, reason: no collector answers}
            exp_annotations:
              summary: "nodesleuth is blind: no collector answers"
              runbook: dashboards/runbooks.md#nodesleuthblind

  - name: so is one that answers and learns nothing
    interval: 1m
    input_series:
      - series: nodesleuth_jobs
        values: 9x40
      - series: nodesleuth_store_writable
        values: 1x20 0x20
      - series: nodesleuth_scheduler_followed
        values: 1x40
      - series: nodesleuth_scheduler_read_timestamp_seconds
        values: 0+60x20 1200x20
      - series: nodesleuth_agents{state="reporting"}
        values: 8x20 0x20
      - series: nodesleuth_agents{state="silent"}
        values: 0x20 8x20
    alert_rule_test:
      - alertname: NodesleuthBlind
        eval_time: 20m
      - alertname: NodesleuthBlind
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, reason: the store cannot be written}
            exp_annotations:
              summary: "nodesleuth is blind: the store cannot be written"
              runbook: dashboards/runbooks.md#nodesleuthblind
          - exp_labels: {severity: warning, reason: the scheduler is not being read}
            exp_annotations:
              summary: "nodesleuth is blind: the scheduler is not being read"
              runbook: dashboards/runbooks.md#nodesleuthblind
          - exp_labels: {severity: warning, reason: every agent is silent}
            exp_annotations:
              summary: "nodesleuth is blind: every agent is silent"
              runbook: dashboards/runbooks.md#nodesleuthblind

  - name: a few silent agents are normal, and many are not
    interval: 1m
    input_series:
      - series: nodesleuth_agents{state="reporting"}
        values: 95x40 75x40
      - series: nodesleuth_agents{state="silent"}
        values: 5x40 25x40
    alert_rule_test:
      - alertname: NodesleuthAgentsSilent
        eval_time: 40m
      - alertname: NodesleuthAgentsSilent
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "25% of nodesleuth's agents are silent"
              runbook: dashboards/runbooks.md#nodesleuthagentssilent

  - name: refusals and failed deliveries count only while they go on
    interval: 1m
    input_series:
      - series: nodesleuth_reports_total{code="200"}
        values: 0+60x40
      - series: nodesleuth_reports_total{code="400"}
        values: 0 1x40
      - series: nodesleuth_reports_total{code="401"}
        values: 0+6x40
      - series: nodesleuth_alert_deliveries_total{receiver="webhook", result="failed"}
        values: 0 3x40
      - series: nodesleuth_alert_deliveries_total{receiver="slack", result="failed"}
        values: 0+1x40
    alert_rule_test:
      - alertname: NodesleuthReportsRefused
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, code: "401"}
            exp_annotations:
              summary: "nodesleuth refuses agents' reports with status 401"
              runbook: dashboards/runbooks.md#nodesleuthreportsrefused
      - alertname: NodesleuthAlertsUndelivered
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, receiver: slack}
            exp_annotations:
              summary: "nodesleuth cannot hand an alert to slack"
              runbook: dashboards/runbooks.md#nodesleuthalertsundelivered
