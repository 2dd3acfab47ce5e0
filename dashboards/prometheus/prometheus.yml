# Merge this into Prometheus's own file, with the collector's host in place of `head`. Copy tls.crt
# and read.token from the collector's data folder to the folder of that file.
global:
  scrape_interval: 30s

rule_files:
  - nodesleuth.rules.yml
  # Leave this one out if the collector sends alerts itself, or each fault would come twice.
  - bad.rules.yml

scrape_configs:
  - job_name: nodesleuth
    scheme: https
    tls_config:
      ca_file: tls.crt
      server_name: localhost
    static_configs:
      - targets: [head:9871]

  - job_name: nodesleuth-agents
    http_sd_configs:
      - url: https://head:9871/v1/targets?port=9872
        authorization:
          type: Bearer
          credentials_file: read.token
        tls_config:
          ca_file: tls.crt
          server_name: localhost
