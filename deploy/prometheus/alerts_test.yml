# promtool test rules deploy/prometheus/alerts_test.yml
# Beside what must fire, most tests have a replica or a pipeline that must stay quiet.
rule_files:
  - alerts.yml

tests:
  - name: one replica of two stops answering, beside a stranger that is down
    interval: 1m
    input_series:
      - { series: 'up{job="j", instance="a"}', values: 1x4 0x60 }
      - { series: 'evenstep_queue_depth{job="j", instance="a"}', values: 0x4 stale }
      - { series: 'up{job="j", instance="b"}', values: 1x65 }
      - { series: 'evenstep_queue_depth{job="j", instance="b"}', values: 0x65 }
      - { series: 'up{job="j", instance="stranger"}', values: 0x65 }
    alert_rule_test:
      - { alertname: EvenstepDown, eval_time: 6m }
      - alertname: EvenstepDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: { job: j, instance: a, severity: critical }
            exp_annotations:
              summary: a cannot be scraped.
              action: &down Read the end of its log. A bad setting, config or model ends the service with the cause.

  - name: no replica has ever answered
    interval: 1m
    input_series:
      - { series: 'up{job="j", instance="a"}', values: 0x5 }
    alert_rule_test:
      - alertname: EvenstepDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: Evenstep cannot be scraped., action: *down }

  - name: two requests in a hundred wait long on one replica, and one in two hundred on the other
    interval: 1m
    input_series:
      - { series: 'evenstep_queue_wait_seconds_bucket{job="j", instance="a", le="0.5"}', values: 0+98x20 }
      - { series: 'evenstep_queue_wait_seconds_bucket{job="j", instance="a", le="1.0"}', values: 0+100x20 }
      - { series: 'evenstep_queue_wait_seconds_bucket{job="j", instance="a", le="+Inf"}', values: 0+100x20 }
      - { series: 'evenstep_queue_wait_seconds_bucket{job="j", instance="b", le="0.5"}', values: 0+199x20 }
      - { series: 'evenstep_queue_wait_seconds_bucket{job="j", instance="b", le="1.0"}', values: 0+200x20 }
      - { series: 'evenstep_queue_wait_seconds_bucket{job="j", instance="b", le="+Inf"}', values: 0+200x20 }
    alert_rule_test:
      - { alertname: EvenstepQueueSlow, eval_time: 5m }
      - alertname: EvenstepQueueSlow
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: j, instance: a, severity: warning }
            exp_annotations:
              summary: The p99 queue wait on a is 750ms.
              action: Add a replica if the worker is always busy. If bulk jobs cause it, lower --max-batch-cells.

  - name: shedding is summed over replicas, and bad requests are not shedding
    interval: 1m
    input_series:
      - { series: 'evenstep_requests_total{job="j", instance="a", code="200"}', values: 0+95x20 }
      - { series: 'evenstep_requests_total{job="j", instance="a", code="429"}', values: 0+2x20 }
      - { series: 'evenstep_requests_total{job="j", instance="b", code="503"}', values: 0+2x20 }
      - { series: 'evenstep_requests_total{job="j", instance="b", code="504"}', values: 0+1x20 }
      - { series: 'evenstep_requests_total{job="other", instance="c", code="422"}', values: 0+50x20 }
      - { series: 'evenstep_requests_total{job="other", instance="c", code="429"}', values: 0x20 }
    alert_rule_test:
      - { alertname: EvenstepShedding, eval_time: 5m }
      - alertname: EvenstepShedding
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: j, severity: critical }
            exp_annotations:
              summary: 5% of requests are turned away or time out.
              action: For 429 and 504, add a replica or slow the sender. For 503, look for restarts.

  - name: a busy, sound pipeline does not hide a failing one
    interval: 1m
    input_series:
      - { series: 'evenstep_requests_total{job="j", pipeline="health", code="200"}', values: 0+9x20 }
      - { series: 'evenstep_requests_total{job="j", pipeline="health", code="500"}', values: 0+1x20 }
      - { series: 'evenstep_requests_total{job="j", pipeline="preprocess", code="200"}', values: 0+9000x20 }
      - { series: 'evenstep_requests_total{job="j", pipeline="preprocess", code="500"}', values: 0+1x20 }
    alert_rule_test:
      - { alertname: EvenstepFailing, eval_time: 5m }
      - alertname: EvenstepFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { job: j, pipeline: health, severity: critical }
            exp_annotations:
              summary: 10% of requests to health fail with 500.
              action: Search the log for "model failed" and "request failed". Each has a traceback and a request id.

  - name: a replaced worker or front end fires for a while, and a redeployed service does not
    interval: 1m
    input_series:
      - { series: 'evenstep_worker_restarts_total{job="j", instance="a"}', values: 0x4 1x30 }
      - { series: 'evenstep_front_end_restarts_total{job="j", instance="b"}', values: 0x4 1x30 }
      - { series: 'evenstep_worker_restarts_total{job="j", instance="c"}', values: 3x4 0x30 }
    alert_rule_test:
      - { alertname: EvenstepRestarted, eval_time: 4m }
      - alertname: EvenstepRestarted
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: j, instance: a, severity: warning }
            exp_annotations:
              summary: a has replaced a process in the last 15 minutes.
              action: &restarted Find "replacing a child" in the log. Status -9 is a hung batch or the host running out of memory.
          - exp_labels: { job: j, instance: b, severity: warning }
            exp_annotations: { summary: b has replaced a process in the last 15 minutes., action: *restarted }
      - { alertname: EvenstepRestarted, eval_time: 25m }

  - name: a new high-water mark near the limit fires for an hour
    interval: 1m
    input_series:
      - { series: 'evenstep_gpu_memory_high_water_bytes{job="j", instance="a"}', values: 50x4 95x90 }
      - { series: 'evenstep_gpu_memory_limit_bytes{job="j", instance="a"}', values: 100x95 }
      - { series: 'evenstep_gpu_memory_high_water_bytes{job="j", instance="b"}', values: 50x4 95x90 }
      - { series: 'evenstep_gpu_memory_limit_bytes{job="j", instance="b"}', values: 200x95 }
    alert_rule_test:
      - { alertname: EvenstepGpuMemoryNearLimit, eval_time: 4m }
      - alertname: EvenstepGpuMemoryNearLimit
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: j, instance: a, severity: warning }
            exp_annotations:
              summary: GPU memory on a has reached 95% of its limit.
              action: Raise --vram-limit if the card has room, or else lower --max-batch-cells.
      - { alertname: EvenstepGpuMemoryNearLimit, eval_time: 70m }

  - name: a failed reload fires until one succeeds, unless it is soon mended
    interval: 1m
    input_series:
      - { series: 'evenstep_last_reload_successful{job="j", instance="a"}', values: 1x4 0x19 1x10 }
      - { series: 'evenstep_last_reload_successful{job="j", instance="b"}', values: 1x12 0x5 1x16 }
    alert_rule_test:
      - alertname: EvenstepReloadFailed
        eval_time: 17m
        exp_alerts:
          - exp_labels: { job: j, instance: a, severity: warning }
            exp_annotations:
              summary: a could not reload, and still serves the versions before.
              action: Find "the reload failed" in the log, mend the files and reload. A restart may fail on them too.
      - { alertname: EvenstepReloadFailed, eval_time: 27m }

  - name: running out of memory fires, and splitting to stay within the budget does not
    interval: 1m
    input_series:
      - { series: 'evenstep_batch_splits_total{job="j", instance="a", reason="oom"}', values: 0x4 2x30 }
      - { series: 'evenstep_batch_splits_total{job="j", instance="b", reason="budget"}', values: 0+5x35 }
    alert_rule_test:
      - alertname: EvenstepOutOfMemory
        eval_time: 6m
        exp_alerts:
          - exp_labels: { job: j, instance: a, reason: oom, severity: warning }
            exp_annotations:
              summary: Batches on a have run out of memory and been split.
              action: Look for another process on the GPU, then lower --max-batch-cells or --max-batch-size.
      - { alertname: EvenstepOutOfMemory, eval_time: 25m }

  - name: a GPU is idle though its worker is busy on the CPU, and a replica without one never is
    interval: 1m
    input_series:
      - { series: 'evenstep_stage_seconds_sum{job="j", instance="a", device="cuda"}', values: 0+0.6x400 }
      - { series: 'evenstep_stage_seconds_sum{job="j", instance="a", device="cpu"}', values: 0+50x400 }
      - { series: 'evenstep_stage_seconds_sum{job="j", instance="b", device="cuda"}', values: 0+6x400 }
      - { series: 'evenstep_stage_seconds_sum{job="j", instance="c", device="cpu"}', values: 0x400 }
    alert_rule_test:
      - { alertname: EvenstepGpuIdle, eval_time: 5h }
      - alertname: EvenstepGpuIdle
        eval_time: 6h30m
        exp_alerts:
          - exp_labels: { job: j, instance: a, severity: info }
            exp_annotations:
              summary: The GPU of a has been under 2% busy for 6 hours.
              action: Run fewer replicas, or see whether a machine without a GPU meets your latency.

  - name: one stream fails, and another fills
    interval: 1m
    input_series:
      - { series: 'evenstep_stream_failed{job="j", instance="a", stream="s"}', values: 0x4 1x20 }
      - { series: 'evenstep_stream_failed{job="j", instance="a", stream="t"}', values: 0x25 }
      - { series: 'evenstep_stream_series{job="j", instance="a", stream="s"}', values: 90x25 }
      - { series: 'evenstep_stream_series{job="j", instance="a", stream="t"}', values: 95x25 }
      - { series: 'evenstep_stream_max_series{job="j", instance="a", stream="s"}', values: 100x25 }
      - { series: 'evenstep_stream_max_series{job="j", instance="a", stream="t"}', values: 100x25 }
    alert_rule_test:
      - { alertname: EvenstepStreamFailed, eval_time: 6m }
      - alertname: EvenstepStreamFailed
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: j, instance: a, stream: s, severity: critical }
            exp_annotations:
              summary: Stream s on a has stopped working.
              action: GET /v1/streams/NAME has the cause under "error".
      - { alertname: EvenstepStreamNearlyFull, eval_time: 14m }
      - alertname: EvenstepStreamNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: { job: j, instance: a, stream: t, severity: warning }
            exp_annotations:
              summary: Stream t on a has 95% of its max_series.
              action: Send fewer series, lower forget_after, or raise max_series and the memory.

  - name: appends fail for long on one stream, and briefly on another
    interval: 1m
    input_series:
      - series: 'evenstep_stream_append_failures_total{job="j", instance="a", stream="s", code="disk_full"}'
        values: 0+5x20
      - series: 'evenstep_stream_append_failures_total{job="j", instance="a", stream="t", code="model_failed"}'
        values: 0 20 40x18
    alert_rule_test:
      - { alertname: EvenstepAppendsFailing, eval_time: 9m }
      - alertname: EvenstepAppendsFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { job: j, instance: a, stream: s, code: disk_full, severity: critical }
            exp_annotations:
              summary: Appends to stream s on a keep failing with disk_full.
              action: Look the code up in docs/errors.md. Senders hold their readings for a limited time.

  - name: late readings are lost, and repeated ones are not
    interval: 1m
    input_series:
      - { series: 'evenstep_stream_readings_total{job="j", instance="a", stream="s", outcome="stored"}', values: 0+75x30 }
      - { series: 'evenstep_stream_readings_total{job="j", instance="a", stream="s", outcome="late"}', values: 0+25x30 }
      - { series: 'evenstep_stream_readings_total{job="j", instance="a", stream="t", outcome="stored"}', values: 0+50x30 }
      - { series: 'evenstep_stream_readings_total{job="j", instance="a", stream="t", outcome="repeated"}', values: 0+50x30 }
    alert_rule_test:
      - { alertname: EvenstepReadingsNotApplied, eval_time: 14m }
      - alertname: EvenstepReadingsNotApplied
        eval_time: 20m
        exp_alerts:
          - exp_labels: { job: j, instance: a, stream: s, outcome: late, severity: warning }
            exp_annotations:
              summary: 25% of stream s's readings count as late.
              action: For late, raise lateness. For future, set the sender's clock. For no_room, raise max_series.

  - name: one disk has half a day left, and the other a week
    interval: 1m
    input_series:
      - { series: 'evenstep_data_dir_free_bytes{job="j", instance="a"}', values: 720-1x90 }
      - { series: 'evenstep_data_dir_free_bytes{job="j", instance="b"}', values: 10080-1x90 }
    alert_rule_test:
      - { alertname: EvenstepDiskFilling, eval_time: 50m }
      - alertname: EvenstepDiskFilling
        eval_time: 70m
        exp_alerts:
          - exp_labels: { job: j, instance: a, severity: warning }
            exp_annotations:
              summary: The disk of a's data folder will be full within a day.
              action: Enlarge the volume, or lower retention.

  - name: one output stays down, one refuses, and one comes back
    interval: 1m
    input_series:
      - series: 'evenstep_stream_output_failures_total{job="j", instance="a", stream="s", output="alertmanager"}'
        values: 0+5x20
      - series: 'evenstep_stream_output_items_total{job="j", instance="a", stream="s", output="remote_write", outcome="refused"}'
        values: 0+5x20
      - series: 'evenstep_stream_output_failures_total{job="j", instance="a", stream="s", output="webhook"}'
        values: 0 5 10x18
      - series: 'evenstep_stream_output_items_total{job="j", instance="a", stream="s", output="webhook", outcome="sent"}'
        values: 0+5x20
    alert_rule_test:
      - { alertname: EvenstepOutputFailing, eval_time: 4m }
      - alertname: EvenstepOutputFailing
        eval_time: 7m
        exp_alerts:
          - exp_labels: { job: j, instance: a, stream: s, output: alertmanager, severity: critical }
            exp_annotations:
              summary: Stream s on a cannot deliver to its alertmanager.
              action: &output Find "an output" in the log, which has the host and the cause.
          - exp_labels: { job: j, instance: a, stream: s, output: remote_write, severity: critical }
            exp_annotations: { summary: Stream s on a cannot deliver to its remote_write., action: *output }
