global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: walpost
    # A service's name gives the address of each of its replicas.
    dns_sd_configs:
      - names: [connector, sink]
        type: A
        port: 9464
        refresh_interval: 10s
