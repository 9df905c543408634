"""The `anomaly` kind: its options and its columns."""

from typing import ClassVar

from evenstep.core.options import Options
from evenstep.kernels.device import Device
from evenstep.models.detector import Detector
from evenstep.models.model import Call, Columns, Model, ModelSpec, OutputSchema, Sensitivity


class AnomalySpec(ModelSpec):
    """The `anomaly` kind."""

    defaults: ClassVar = {"threshold": 1.5}

    def output_schema(self, columns: Columns, options: Options) -> OutputSchema:
        numbers = columns.suffixed("score", "expected")
        call = Call(
            columns.value_indices, sources=columns.sources, sensitivities=(Sensitivity(),) * len(columns.values)
        )
        return OutputSchema(call, numbers, columns.suffixed("anomaly"))

    def load(self, device: Device) -> Model:
        return Detector(device)
