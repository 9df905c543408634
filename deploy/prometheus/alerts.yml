# No rule names a job, so these work unchanged under any scrape config. A replica is a `job` and an `instance`.
groups:
  - name: evenstep
    rules:
      - alert: EvenstepDown
        # A target is ours if it has lately given our metrics. `absent` covers there being no target at all.
        expr: |
          (up == 0 and on (job, instance) last_over_time(evenstep_queue_depth[1d]))
          or on () absent(evenstep_queue_depth)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ or $labels.instance "Evenstep" }} cannot be scraped.'
          action: Read the end of its log. A bad setting, config or model ends the service with the cause.

      - alert: EvenstepQueueSlow
        expr: |
          histogram_quantile(0.99, sum by (job, instance, le) (rate(evenstep_queue_wait_seconds_bucket[5m]))) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The p99 queue wait on {{ $labels.instance }} is {{ $value | humanizeDuration }}."
          action: Add a replica if the worker is always busy. If bulk jobs cause it, lower --max-batch-cells.

      - alert: EvenstepShedding
        expr: |
          sum by (job) (rate(evenstep_requests_total{code=~"429|503|504"}[5m]))
          / sum by (job) (rate(evenstep_requests_total[5m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are turned away or time out."
          action: For 429 and 504, add a replica or slow the sender. For 503, look for restarts.

      - alert: EvenstepFailing
        expr: |
          sum by (job, pipeline) (rate(evenstep_requests_total{code="500"}[5m]))
          / sum by (job, pipeline) (rate(evenstep_requests_total[5m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to {{ $labels.pipeline }} fail with 500."
          action: Search the log for "model failed" and "request failed". Each has a traceback and a request id.

      - alert: EvenstepRestarted
        expr: |
          increase(evenstep_worker_restarts_total[15m]) > 0 or increase(evenstep_front_end_restarts_total[15m]) > 0
          or increase(evenstep_stream_process_restarts_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has replaced a process in the last 15 minutes."
          action: Find "replacing a child" in the log. Status -9 is a hung batch or the host running out of memory.

      - alert: EvenstepReloadFailed
        expr: evenstep_last_reload_successful == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} could not reload, and still serves the versions before."
          action: Find "the reload failed" in the log, mend the files and reload. A restart may fail on them too.

      - alert: EvenstepGpuMemoryNearLimit
        # The mark never falls, so without `changes` one peak would fire for the life of the service.
        expr: |
          evenstep_gpu_memory_high_water_bytes / evenstep_gpu_memory_limit_bytes > 0.9
          and changes(evenstep_gpu_memory_high_water_bytes[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "GPU memory on {{ $labels.instance }} has reached {{ $value | humanizePercentage }} of its limit."
          action: Raise --vram-limit if the card has room, or else lower --max-batch-cells.

      - alert: EvenstepOutOfMemory
        expr: increase(evenstep_batch_splits_total{reason="oom"}[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "Batches on {{ $labels.instance }} have run out of memory and been split."
          action: Look for another process on the GPU, then lower --max-batch-cells or --max-batch-size.

      - alert: EvenstepGpuIdle
        # Not the worker's busy time, which counts batches sent to the CPU, nor NVML's, which counts other processes.
        expr: sum by (job, instance) (rate(evenstep_stage_seconds_sum{device="cuda"}[30m])) < 0.02
        for: 6h
        labels:
          severity: info
        annotations:
          summary: "The GPU of {{ $labels.instance }} has been under 2% busy for 6 hours."
          action: Run fewer replicas, or see whether a machine without a GPU meets your latency.

  - name: evenstep-streams
    rules:
      - alert: EvenstepStreamFailed
        expr: evenstep_stream_failed == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Stream {{ $labels.stream }} on {{ $labels.instance }} has stopped working."
          action: GET /v1/streams/NAME has the cause under "error".

      - alert: EvenstepAppendsFailing
        expr: rate(evenstep_stream_append_failures_total[5m]) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "Appends to stream {{ $labels.stream }} on {{ $labels.instance }} keep failing with {{ $labels.code }}."
          action: Look the code up in docs/errors.md. Senders hold their readings for a limited time.

      - alert: EvenstepReadingsNotApplied
        expr: |
          sum by (job, instance, stream, outcome) (rate(evenstep_stream_readings_total{outcome=~"late|future|no_room|invalid"}[10m]))
          / ignoring (outcome) group_left sum by (job, instance, stream) (rate(evenstep_stream_readings_total[10m])) > 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of stream {{ $labels.stream }}'s readings count as {{ $labels.outcome }}."
          action: For late, raise lateness. For future, set the sender's clock. For no_room, raise max_series.

      - alert: EvenstepStreamNearlyFull
        expr: evenstep_stream_series / evenstep_stream_max_series > 0.9
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Stream {{ $labels.stream }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} of its max_series."
          action: Send fewer series, lower forget_after, or raise max_series and the memory.

      - alert: EvenstepDiskFilling
        expr: predict_linear(evenstep_data_dir_free_bytes[3h], 24 * 3600) < 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "The disk of {{ $labels.instance }}'s data folder will be full within a day."
          action: Enlarge the volume, or lower retention.

      - alert: EvenstepOutputFailing
        # Tries are at most 25 s apart, so the first part ends soon after the receiver is back.
        expr: |
          rate(evenstep_stream_output_failures_total[2m]) > 0
          or sum without (outcome) (rate(evenstep_stream_output_items_total{outcome=~"refused|dropped"}[2m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Stream {{ $labels.stream }} on {{ $labels.instance }} cannot deliver to its {{ $labels.output }}."
          action: Find "an output" in the log, which has the host and the cause.
