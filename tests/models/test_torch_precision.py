"""PyTorch's switches for TF32 are global, and some of their states cannot be undone, so each case is a fork."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

PROGRAM = """
import os, sys
import torch
from evenstep.models.torch.context import _precision

backends = torch.backends
operations = backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn

def settings():
    '''With how each switch follows a later change of the root.'''
    seen = []
    for root in ("ieee", "tf32", "none", backends.fp32_precision):
        backends.fp32_precision = root
        seen += [each.fp32_precision for each in (backends.cudnn, backends.mkldnn.matmul, *operations)]
    for old in (backends.cuda.matmul, backends.cudnn):
        try:
            seen.append(old.allow_tf32)
        except RuntimeError:
            seen.append("mixed")
    return [backends.fp32_precision, *seen]

for setting in sys.argv[1:]:
    if os.fork() == 0:
        exec(setting)
        before = settings()
        for tf32, wanted in ((False, "ieee"), (True, "tf32")):
            with _precision(tf32):
                assert [each.fp32_precision for each in operations] == [wanted] * 3
            assert settings() == before
        print(setting, flush=True)
        os._exit(0)
    os.wait()
"""
USERS_SETTINGS = [
    "pass",
    "backends.fp32_precision = 'tf32'",
    "backends.fp32_precision = 'ieee'",
    "backends.cudnn.fp32_precision = 'ieee'",
    "backends.cuda.matmul.fp32_precision = 'tf32'",
    "backends.cudnn.conv.fp32_precision = 'ieee'",
    "backends.cuda.matmul.allow_tf32 = True",
    "backends.cudnn.allow_tf32 = False",
    "torch.set_float32_matmul_precision('medium')",
]


@pytest.mark.skipif(find_spec("torch") is None, reason="needs PyTorch")
def test_the_precision_is_ours_during_a_batch_and_the_users_again_after_it():
    done = subprocess.run([sys.executable, "-c", PROGRAM, *USERS_SETTINGS], capture_output=True, text=True)
    assert done.stdout.splitlines() == USERS_SETTINGS, done.stderr
