import re
import subprocess
import sys

import pytest

from evenstep.kernels.cpu.launch import KERNELS
from evenstep.kernels.cuda.source import OPTIONS, source
from tests.support.nvrtc import compile_to_ptx


@pytest.mark.skipif(sys.platform != "linux", reason="NVRTC ships for Linux only")
@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
def test_nvrtc_compiles_a_twin_of_every_cpu_kernel(architecture):
    ptx = compile_to_ptx(source(), OPTIONS, architecture)
    assert set(re.findall(r"\.entry (\w+)", ptx)) == set(KERNELS)
    assert not re.search(r"\s(atom|red)\.", ptx), "atomics would make results depend on timing"


def test_warm_up_leaves_nothing_to_compile():
    script = """
from evenstep.kernels.cpu.launch import KERNELS
from evenstep.local.engine import local_engine
from evenstep.runtime.warm_up import warm_up
from evenstep import transform
from tests.support.reference import ragged_frame

warm_up(local_engine(None, "cpu").engine)
compiled = lambda: {name: len(kernel.run.signatures) for name, kernel in KERNELS.items()}
before = compiled()
for pipeline in local_engine(None, "cpu").config.pipelines:
    transform(ragged_frame(0, columns="xy"), pipeline, step="1d", tz="Asia/Tokyo", agg="median", tail=1)
transform(ragged_frame(1, ids=1), features="lag:2,log1p,scale:1:2,minmax,robust,rolling_min:2,ewm:3", max_gap=1)
for agg in ("increase", "time_mean", "circular_mean"):
    transform(ragged_frame(2), step="1min", agg=agg)
    transform(ragged_frame(2), step="1min", agg=agg, fill="hold")
assert compiled() == before, (before, compiled())
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
