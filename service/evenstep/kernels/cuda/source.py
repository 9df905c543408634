"""The CUDA source as one translation unit, headed by what it shares with Python."""

from importlib.resources import files

import numpy as np

from evenstep.core.batch import NO_BOUND, SERIES, TILE
from evenstep.kernels import constants
from evenstep.kernels.detector_state import KEPT_BLOCKS, STATE_BYTES
from evenstep.kernels.device import CODES

# Without fused multiply-adds, the same arithmetic rounds the same way as on the CPU.
OPTIONS = ("--std=c++17", "--fmad=false")
_HEADERS = ("common.cuh", "angles.cuh", "summaries.cuh", "seasons.cuh", "measures.cuh", "limits.cuh")
_FORECAST_HEADERS = (
    "history.cuh",
    "profiles.cuh",
    "regression.cuh",
    "spikes.cuh",
    "smoothing.cuh",
    "bands.cuh",
    "scale_fit.cuh",
)


def _constant(name: str, value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"__device__ const double {name}[] = {{ {', '.join(map(repr, value.ravel().tolist()))} }};"
    return f"constexpr {'int' if isinstance(value, int) else 'double'} {name} = {value!r};"


def source() -> str:
    fields = " ".join(f"{'double' if SERIES[name].kind == 'f' else 'i64'} {name};" for name in SERIES.names or ())
    parts = ["typedef long long i64;", f"constexpr int TILE = {TILE};", f"struct Series {{ {fields} }};"]
    parts.append(f"constexpr i64 NO_BOUND = {NO_BOUND}LL;")
    for enum in CODES:
        parts.append(f"enum {{ {', '.join(f'{enum.__name__.upper()}_{code.name} = {code.value}' for code in enum)} }};")
    parts += [_constant(name, value) for name, value in vars(constants).items() if name.isupper() and name[0] != "_"]
    parts += [_constant("KEPT_BLOCKS", KEPT_BLOCKS), _constant("STATE_BYTES", STATE_BYTES)]
    folder = files(__package__)
    for name in [
        *_HEADERS,
        *_FORECAST_HEADERS,
        *sorted(file.name for file in folder.iterdir() if file.name.endswith(".cu")),
    ]:
        parts += [f'#line 1 "{name}"', (folder / name).read_text()]
    return "\n".join(parts)
