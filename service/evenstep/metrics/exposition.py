"""The shared metrics in Prometheus' text format."""

import math
from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from evenstep.metrics.families import PIPELINE_FAMILIES, REQUEST_FAMILIES, SERVICE_FAMILIES, Family
from evenstep.metrics.shared import STREAMS_PIPELINE, UNKNOWN_PIPELINE, SharedMetrics
from evenstep.metrics.table import MetricsTable

_CLASSES = {"counter": CounterMetricFamily, "gauge": GaugeMetricFamily, "histogram": HistogramMetricFamily}


def exposition(metrics: SharedMetrics, versions: Mapping[str, str]) -> bytes:
    """`versions` has each pipeline's."""
    return generate_latest(_Collector(metrics, versions))


class _Collector(Collector):
    def __init__(self, metrics: SharedMetrics, versions: Mapping[str, str]) -> None:
        self._metrics = metrics
        self._versions = versions
        self._has_gpu = bool(metrics.of_worker("has_gpu"))

    def collect(self) -> Iterator[Metric]:
        pipelines: dict[tuple[str, ...], MetricsTable] = {
            (name,): table for name, table in self._metrics.pipelines().items()
        }
        with_others = pipelines | {
            (name,): self._metrics.pipeline(name) for name in (UNKNOWN_PIPELINE, STREAMS_PIPELINE)
        }
        for family in filter(self._is_exposed, PIPELINE_FAMILIES):
            yield self._metric(family, ("pipeline",), with_others if family in REQUEST_FAMILIES else pipelines)
        for family in filter(self._is_exposed, SERVICE_FAMILIES):
            yield self._metric(family, (), {(): self._metrics})
        info = GaugeMetricFamily(
            "evenstep_pipeline_info", "Always 1. The version that is served.", labels=("pipeline", "version")
        )
        for labels in self._versions.items():
            info.add_metric(labels, 1)
        yield info

    def _is_exposed(self, family: Family) -> bool:
        return family.kind != "status" and (self._has_gpu or not family.needs_gpu)

    def _metric(
        self, family: Family, table_labels: tuple[str, ...], tables: dict[tuple[str, ...], MetricsTable]
    ) -> Metric:
        metric = _CLASSES[family.kind](f"evenstep_{family.name}", family.help, labels=(*table_labels, *family.labels))
        bounds = [floatToGoString(bound) for bound in (*family.buckets, math.inf)]  # type: ignore[no-untyped-call]
        for table_values, table in tables.items():
            for values, (*counts, number) in table.totals(family).items():
                if "cuda" in values and not self._has_gpu:
                    continue
                if counts:
                    metric.add_metric(table_values + values, list(zip(bounds, accumulate(counts), strict=True)), number)
                elif not math.isnan(number):  # NaN is a figure that the device does not give
                    metric.add_metric(table_values + values, number)
        return metric  # type: ignore[no-any-return]
