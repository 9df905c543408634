"""The names in the manual of version 0.1."""

import math

from tests.compatibility.release import Example, Release

NULL = None
MINUTE = {"step": "1min"}  # at this step, the default readings give x = 2, 4, 6, 8


def csv(*rows, header="id,time,x"):
    return "\n".join([header, *rows, ""])


def minutely(*values):
    return csv(*(f"a,2026-02-02T{n // 60:02}:{n % 60:02}:00Z,{value}" for n, value in enumerate(values)))


def feature(name, column, values):
    return Example(MINUTE | {"features": name}, column, values)


def aggregate(name, value):
    readings = csv("a,2026-02-02T00:00:00Z,20", "a,2026-02-02T00:00:10Z,29", "a,2026-02-02T00:00:20Z,50")
    return Example(MINUTE | {"agg": name}, "x", [value], csv=readings)


def step(name):
    return Example({"step": name}, "x", [5], csv=minutely(5))


DEVIATION = math.sqrt(20 / 3)
AGGREGATES = {"mean": 33, "sum": 99, "min": 20, "max": 50, "median": 29, "first": 20, "last": 50, "count": 3}
STEPS = ("auto", "5ns", "5us", "5ms", "5s", "5min", "5m", "2h", "1d", "1w", "1mo", "1q", "1y", "5T", "MS")
TWO_DATES = csv("a,01/02/2026,1", "a,01/03/2026,2")
SPIKE = minutely(0, 0, 0, 8)  # z-scores of 0.5, 0.5, 0.5 and 1.5
LEVEL = minutely(*[7] * 12)

EXAMPLES = [
    Example(MINUTE, "x", [2, 4, 6, 8]),
    Example(MINUTE, "x_imputed", [False, True, True, False]),
    *map(step, STEPS),
    Example(MINUTE | {"snap": "floor"}, "x", [2, 4, 6, 8]),
    Example(MINUTE | {"snap": "nearest"}, "x", [1, 3, 5.5, 8]),
    Example(
        {"step": "1d", "tz": "Asia/Tokyo"}, "x", [1, 2], csv=csv("a,2026-02-02T14:00:00Z,1", "a,2026-02-02T15:00:00Z,2")
    ),
    Example(MINUTE | {"start": "2026-02-01T23:59:00Z"}, "x", [NULL, 2, 4, 6, 8]),
    Example(MINUTE | {"end": "2026-02-02T00:05:00Z"}, "x", [2, 4, 6, 8, NULL]),
    Example(MINUTE | {"end": "2026-02-02T00:05:00Z", "edges": "nearest"}, "x", [2, 4, 6, 8, 8]),
    *(aggregate(name, value) for name, value in AGGREGATES.items()),
    aggregate("increase", 30),
    Example(MINUTE | {"fill": "linear", "edges": "none"}, "x", [2, 4, 6, 8]),
    Example(MINUTE | {"fill": "ffill"}, "x", [2, 2, 2, 8]),
    Example(MINUTE | {"fill": "zero"}, "x", [2, 0, 0, 8]),
    Example(MINUTE | {"fill": "none"}, "x", [2, NULL, NULL, 8]),
    Example(MINUTE | {"max_gap": 1}, "x", [2, NULL, NULL, 8]),
    feature("zscore", "x_zscore", [offset / DEVIATION for offset in (-3, -1, 1, 3)]),
    feature("minmax", "x_minmax", [0, 1 / 3, 2 / 3, 1]),
    feature("robust", "x_robust", [-1, -1 / 3, 1 / 3, 1]),
    feature("scale:2:4", "x_scale", [0, 0.5, 1, 1.5]),
    feature("diff", "x_diff", [NULL, 2, 2, 2]),
    feature("lag:2", "x_lag_2", [NULL, NULL, 2, 4]),
    feature("log1p", "x_log1p", [math.log(n) for n in (3, 5, 7, 9)]),
    feature("rolling_mean:2", "x_rolling_mean_2", [NULL, 3, 5, 7]),
    feature("rolling_std:3", "x_rolling_std_3", [NULL, NULL, 2, 2]),
    feature("rolling_min:2", "x_rolling_min_2", [NULL, 2, 4, 6]),
    feature("rolling_max:2", "x_rolling_max_2", [NULL, 4, 6, 8]),
    feature("ewm:3", "x_ewm_3", [2, 10 / 3, 34 / 7, 98 / 15]),
    feature("calendar", "weekday", [0] * 4),
    feature("diff,calendar", "hour", [0] * 4),
    Example(MINUTE | {"columns": "x"}, "x_imputed", None),
    Example(MINUTE | {"tail": 1}, "x", [8]),
    Example(MINUTE | {"since": "2026-02-02T00:02:00Z"}, "x", [6, 8]),
    Example(
        MINUTE | {"on_error": "fail", "timeout_ms": 20_000, "priority": "low", "time_format": "iso"}, "x", [2, 4, 6, 8]
    ),
    Example(
        MINUTE | {"on_error": "skip", "priority": "normal"}, "x", [4], csv=minutely(4) + "b,2026-02-02T00:00:00Z,oops\n"
    ),
    Example({"id_column": "site,unit"}, "id", ["n/p"], csv=csv("n,p,2026-02-02,1", header="site,unit,time,x")),
    Example({"id_column": ""}, "id", ["0"], csv=minutely(1)),
    Example(
        {"step": "1h", "time_column": "day,clock", "features": "calendar"},
        "hour",
        [9],
        csv=csv("a,2026-02-02,09:00,1", header="id,day,clock,x"),
    ),
    Example({"value_columns": "y"}, "x", None, csv=csv("a,2026-02-02,1,2", header="id,time,x,y")),
    Example({"step": "1s", "time_unit": "ms"}, "x", [1, 2, 3], csv=csv("a,0,1", "a,2000,3")),
    Example({"step": "1mo", "dayfirst": "true"}, "x", [1, 2], csv=TWO_DATES),
    Example({"step": "1mo", "dayfirst": "false"}, "x", [1.5], csv=TWO_DATES),
    Example({"decimal": "comma"}, "x", [1.25], csv=minutely('"1,250"')),
    Example({"decimal": "point"}, "x", [1250], csv=minutely('"1,250"')),
    Example({}, "x_score", [0.5, 0.5, 0.5, 1.5], "outliers", SPIKE),
    Example({"threshold": 1}, "x_anomaly", [False, False, False, True], "outliers", SPIKE),
    Example({"threshold": 1, "only": "anomalies"}, "x", [8], "outliers", SPIKE),
    Example({"threshold": 3}, "x_anomaly", [False] * 12, "anomaly", LEVEL),
    Example({}, "x_score", [NULL] * 12, "anomaly", LEVEL),
    Example({}, "x_forecast", [7] * 24, "forecast", LEVEL),
    Example({"horizon": 2, "season": 3}, "x_q0.9", [7, 7], "forecast", LEVEL),
    Example({"horizon": 1, "quantiles": "0.25,0.75"}, "x_q0.25", [7], "forecast", LEVEL),
]

PIPELINES = """
[pipelines.by_column]
description = "Every table by column, and every function."
step = "1min"
agg = { x = "max" }
fill = { x = "ffill" }
features = { twice = ["diff"] }

[pipelines.by_column.derive]
twice = "('x' + 3 * x - x / 1 - x ** 1) % 100"
rounded = "abs(-x) + floor(0.5) + ceil(0.5) + min(x, 0) + max(x, 10)"
constant = "0 * x + sqrt(4) + exp(0) + log(1) + log10(100) + log1p(0) + sin(0) + cos(0) + tanh(0)"

[pipelines.strict]
model = { kind = "outliers", threshold = 1 }

[pipelines.watch]
model = { kind = "anomaly", threshold = 2 }

[pipelines.ahead]
model = { kind = "forecast", horizon = 2, quantiles = [0.3], season = 1 }

[pipelines.own_last]
step = "1min"
[pipelines.own_last.model]
kind = "python"
entry = "models_0_1:total"
window = 2
inputs = ["x"]
outputs = ["y"]
returns = "last"
missing = "error"
device = "cpu"

[pipelines.own_window]
step = "1min"
[pipelines.own_window.model]
kind = "python"
entry = "models_0_1:same"
window = 2
inputs = ["x"]
outputs = ["y"]
returns = "window"
missing = "nan"

[pipelines.own_future]
step = "1min"
[pipelines.own_future.model]
kind = "python"
entry = "models_0_1:same"
window = 5
inputs = ["x"]
outputs = ["y"]
returns = "future"
horizon = 5
missing = -1
"""

WINDOW = 'window = 2, inputs = ["x"], outputs = ["y"]'

RELEASE = Release(
    version="0.1",
    signatures={
        "transform": "frame, pipeline='preprocess', *, config=None, model=True, device=None, **options",
        "Client": "url, *, api_key=None, retries=8, **http",
        "Client.run": "self, pipeline, frame, **options",
        "AsyncClient": "url, *, api_key=None, retries=8, **http",
        "AsyncClient.run": "self, pipeline, frame, **options",
    },
    errors={
        "MalformedBodyError": ((ValueError,), 400),
        "UnauthorizedError": ((), 401),
        "UnknownPipelineError": ((LookupError,), 404),
        "SlowUploadError": ((), 408),
        "BodyTooLargeError": ((ValueError,), 413),
        "UnsupportedFormatError": ((ValueError,), 415),
        "InvalidInputError": ((ValueError,), 422),
        "QueueFullError": ((), 429),
        "ModelError": ((), 500),
        "SetupError": ((), 500),
        "UnavailableError": ((), 503),
        "DeadlineError": ((), 504),
    },
    examples=EXAMPLES,
    settings={
        "port": 0,
        "device": "cpu",
        "front_ends": 1,
        "log_level": "info",
        "max_batch_size": 77,
        "max_batch_cells": 3_000_000,
        "max_wait_ms": 1,
        "batching": "fixed",
        "max_queue_size": 99,
        "max_queue_bytes": "1GiB",
        "max_body_bytes": "1MB",
        "max_cells": 5_000_000,
        "max_series_cells": 2_000_000,
        "vram_limit": "4GiB",
        "gpu_parquet_rows": 0,
        "timeout_ms": 100_000,
        "idle_timeout_ms": 200_000,
        "batch_timeout_ms": 300_000,
        "drain_delay_ms": 0,
        "drain_timeout_ms": 5000,
    },
    pipelines=PIPELINES,
    pipeline_examples=[
        Example({}, "x", [3, 3, 3, 8], "by_column"),
        Example({}, "twice_diff", [NULL, 0, 0, 10], "by_column"),
        Example({}, "twice_imputed", [False, True, True, False], "by_column"),
        Example({}, "rounded", [14, 14, 14, 19], "by_column"),
        Example({}, "constant", [6] * 4, "by_column"),
        Example({}, "x_anomaly", [False, False, False, True], "strict", SPIKE),
        Example({"tail": 1}, "x_expected", [7], "watch", minutely(*[7] * 360)),
        Example({}, "x_q0.3", [7, 7], "ahead", LEVEL),
        Example({}, "y", [14], "own_last"),
        Example({}, "y", [6, 8], "own_window"),
        Example({}, "y", [-1, 2, 4, 6, 8], "own_future"),
    ],
    files={"models_0_1.py": "def total(x):\n    return x.sum(axis=1)\n\ndef same(x):\n    return x\n", "weights": ""},
    optional_models={
        "torch": f'{{ kind = "torch", path = "weights", {WINDOW} }}',
        "onnxruntime": f'{{ kind = "onnx", path = "weights", {WINDOW} }}',
        "chronos": '{ kind = "chronos", name = "amazon/chronos-bolt-mini", precision = "tf32" }',
    },
    routes={
        "/v1/pipelines": ("pipelines",),
        "/v1/info": ("version", "device", "worker", "limits"),
        "/openapi.json": ("openapi", "paths"),
        "/v2": ("version", "extensions"),
        "/v2/models": ("models",),
        "/v2/models/preprocess": ("name", "inputs", "outputs"),
        "/v2/models/preprocess/versions/1": ("name", "inputs", "outputs"),
        "/v2/models/preprocess/ready": (),
        "/v2/models/preprocess/versions/1/ready": (),
    },
    open_routes=("/docs", "/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready"),
    reply_headers=("Server-Timing", "X-Batch-Size", "X-Device", "X-Skipped-Series", "X-Request-ID"),
    metrics={
        "requests_total": ("counter", "pipeline", "code"),
        "request_duration_seconds": ("histogram", "pipeline"),
        "queue_wait_seconds": ("histogram", "pipeline"),
        "queue_depth": ("gauge",),
        "batch_size": ("histogram", "pipeline"),
        "batches_total": ("counter", "pipeline", "device", "trigger"),
        "batch_splits_total": ("counter", "reason"),
        "stage_seconds": ("histogram", "pipeline", "device", "stage"),
        "cells_total": ("counter", "imputed"),
        "worker_busy_seconds_total": ("counter",),
        "worker_restarts_total": ("counter",),
        "front_end_restarts_total": ("counter",),
    },
    # gpu_utilization_ratio is left out, since it is absent where NVML has no sample.
    gpu_metrics={
        "gpu_memory_used_bytes": ("gauge",),
        "gpu_memory_high_water_bytes": ("gauge",),
        "gpu_memory_limit_bytes": ("gauge",),
        "batch_gpu_memory_bytes": ("histogram", "pipeline"),
        "transfer_bytes_total": ("counter", "direction"),
        "transfers_total": ("counter", "direction"),
    },
    label_values={
        "pipeline": ("preprocess", "outliers", "anomaly", "forecast", "_unknown"),
        "code": ("200", "400", "401", "404", "408", "413", "415", "422", "429", "499", "500", "503", "504"),
        "device": ("cpu",),
        "trigger": ("size", "timeout", "idle"),
        "reason": ("budget", "oom", "error"),
        "stage": ("decode", "preprocess", "model", "encode"),
        "imputed": ("true", "false"),
    },
    file_endings=(".csv", ".tsv", ".txt", ".arrow", ".arrows", ".feather", ".parquet", ".pq", ".csv.gz", ".csv.zst"),
    load_tests=(
        "loadtest --output report --p99-ms 20 --no-sweep --max-rate 1000 --processes 2",
        "loadtest --device cuda --front-ends 8 --batching fixed --batch-sizes 1 32 --waits-ms 0 2",
        "loadtest --model amazon/chronos-bolt-tiny --readings 333 --seconds 2 --rate 20000 30000 40000",
        "loadtest --config pipelines.toml --pipeline health --file a.csv b.csv --series 1 --option tail=1",
        "loadtest --url http://127.0.0.1:8000 --closed-loop --connections 256 --format parquet",
        "loadtest --generator-only --rate 40000 --format arrow",
        "loadtest --wrk --seconds 1 --format json",
        "loadtest.accuracy load.csv amazon/chronos-bolt-tiny amazon/chronos-2",
        "loadtest.beside_bulk",
        "loadtest.chart crossover.png",
        "loadtest.kernels",
        "loadtest.models",
        "loadtest.over_http",
        "loadtest.overload",
        "loadtest.parquet_on_gpu",
        "loadtest.side_by_side forecast --device cuda --connections 1024 --seconds 3",
        "loadtest.side_by_side outliers --rounds 15 --peers fastapi:workers=2",
        "loadtest.side_by_side outliers --peers mosec:workers=2,batch=32,wait_ms=1 litserve",
        "loadtest.soak --requests 300000",
        "loadtest.whole_job",
    ),
)
