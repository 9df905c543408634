# What is recorded under a name that starts with `watched:` goes to Evenstep's stream. See docs/alerting.md.
groups:
  - name: watched
    rules:
      - record: watched:requests:irate
        expr: sum by (job) (irate(evenstep_requests_total[5m]))
      - record: watched:cpu_seconds:irate
        expr: sum by (job, role) (irate(evenstep_process_cpu_seconds_total[5m]))
