# Copy this to /etc/grafana/provisioning/dashboards, and the three dashboards to the path below.
apiVersion: 1
providers:
  - name: nodesleuth
    folder: nodesleuth
    type: file
    options:
      path: /var/lib/grafana/dashboards/nodesleuth
