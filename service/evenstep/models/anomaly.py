"""The `anomaly` kind: its options and its columns."""

from collections.abc import Sequence
from typing import ClassVar

from evenstep.core.names import per_column
from evenstep.core.options import Options
from evenstep.kernels.device import Device
from evenstep.models.detector import Detector
from evenstep.models.model import Call, Columns, Explanation, Model, ModelSpec, OutputSchema, Sensitivity

_THRESHOLD = 1.5
_SIGNS = {"both": 0, "up": 1, "down": -1}


class AnomalySpec(ModelSpec):
    """The `anomaly` kind."""

    defaults: ClassVar = {
        "threshold": _THRESHOLD,
        "direction": "both",
        "min_change": 0.0,
        "silence": None,
        "explain": False,
        "season": None,
    }

    def output_schema(self, columns: Columns, options: Options) -> OutputSchema:
        explains = options.explain or options.only == "events"
        call = Call(
            columns.value_indices,
            sources=columns.sources,
            sensitivities=_sensitivities(columns.values, options),
            silence=options.silence.length if options.silence else 0,
            explains=explains,
        )
        numbers = columns.suffixed("score", "expected", *(("lower", "upper", "reason") if explains else ()))
        reasons = tuple(Explanation(f"{name}_reason", f"{name}_score") for name in columns.values) if explains else ()
        return OutputSchema(call, numbers, columns.suffixed("anomaly"), reads_season=True, reasons=reasons)

    def load(self, device: Device) -> Model:
        return Detector(device)


def _sensitivities(names: list[str], options: Options) -> tuple[Sensitivity, ...]:
    # One threshold for all columns goes with each series, so that requests that differ in it share a batch.
    thresholds: Sequence[float | None] = [None] * len(names)
    if isinstance(options.threshold, dict):
        thresholds = per_column("threshold", options.threshold, names, _THRESHOLD)
    directions = [_SIGNS[each] for each in per_column("direction", options.direction, names, "both")]
    min_changes = per_column("min_change", options.min_change, names, 0.0)
    return tuple(map(Sensitivity, thresholds, directions, min_changes))
