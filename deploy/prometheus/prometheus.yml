global:
  # Short, so that a load test shows on the dashboard as it runs. Grafana's data source repeats this figure.
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml
  - watched.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

# If the service has API keys, add `authorization: {credentials: KEY}` here and to the job `evenstep-scores`.
remote_write:
  - url: http://evenstep:8000/v1/streams/prometheus/api/v1/write
    write_relabel_configs:
      - {source_labels: [__name__], regex: "watched:.*", action: keep}

scrape_configs:
  - job_name: evenstep
    static_configs:
      - targets: ["evenstep:8000"]

  - job_name: evenstep-scores
    metrics_path: /v1/streams/prometheus/metrics
    honor_labels: true  # keep each series' own `job` and `instance`
    scrape_interval: 30s
    static_configs:
      - targets: ["evenstep:8000"]
