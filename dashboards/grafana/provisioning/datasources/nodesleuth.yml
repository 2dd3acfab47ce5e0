# Copy this to /etc/grafana/provisioning/datasources, unless Grafana knows your Prometheus already.
apiVersion: 1
datasources:
  - name: Prometheus for nodesleuth
    type: prometheus
    access: proxy
    url: http://localhost:9090
    jsonData:
      timeInterval: 30s
