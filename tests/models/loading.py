"""Loading a model straight from its spec, and running it on one series."""

import numpy as np

from evenstep.core.batch import SERIES, Batch, BatchShape, OutputBuffer
from evenstep.core.options import Options
from evenstep.kernels.cpu import CpuDevice
from evenstep.models.model import Call, Columns
from evenstep.models.specs import KINDS

USER_KEYS = {"window": 1, "inputs": ["x"], "outputs": ["y"]}


def spec_for(folder, kind, **keys):
    keys = keys if kind == "chronos" else USER_KEYS | keys
    return KINDS[kind].model_validate(keys, context={"folder": folder})


def load(folder, kind, **keys):
    return spec_for(folder, kind, **keys).load(CpuDevice())


def first_output(model, cells=(1.0,), call=None):
    series = np.zeros(1, SERIES)
    series["cells"] = len(cells)
    series["tiles"] = 1
    series["rows"] = 1
    series["horizon"] = 1
    batch = Batch(BatchShape.of(series), series, np.empty(0, np.int64), None, None, None, series)
    grid = OutputBuffer(None, np.array([cells], float), np.zeros((1, len(cells)), bool))
    out = OutputBuffer(np.zeros((1, 1), np.int64), np.empty((1, 1)), None)
    model.run(batch, call or Call((0,), "last", 1), grid, out)
    return out.numbers[0, 0]


def forecast_call(spec):
    return spec.output_schema(Columns(["x"], ["none"], ((),)), Options(horizon=1)).call


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder
