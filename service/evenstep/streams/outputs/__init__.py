"""Where a stream sends its events and rows: Alertmanager, a webhook and Prometheus' remote write."""

from evenstep.streams.outputs.destinations import Destinations
from evenstep.streams.outputs.metrics import OutputMetrics
from evenstep.streams.outputs.outputs import Outputs

__all__ = ["Destinations", "OutputMetrics", "Outputs"]
