"""Which extra the Makefile installs for a GPU, and what the image sets for one."""

import os
import re
import shutil
import subprocess

import pytest

from tests.deploy.programs import ROOT

CLASSIC = "| NVIDIA-SMI 570.86.10    Driver Version: 570.86.10    CUDA Version: {}     |"
RECENT = "| NVIDIA-SMI 610.43.02    KMD Version: 610.43.02    CUDA UMD Version: {}     |"


def install_command(folder, banner, cards, *variables):
    """`cards` are compute capabilities. With no banner, the driver does not answer."""
    script = f"case $1 in --query-gpu=compute_cap) printf '%s\\n' {cards};; *) echo '{banner}';; esac"
    (folder / "nvidia-smi").write_text(f"#!/bin/sh\n{script if banner else 'exit 9'}\n")
    (folder / "nvidia-smi").chmod(0o755)
    command = ["make", "-n", "serve", f"VENV={folder}/venv", *variables]
    plan = subprocess.check_output(command, cwd=ROOT, env={"PATH": f"{folder}:{os.environ['PATH']}"}, text=True)
    return re.search(r"pip install +(.*)", plan)[1]


needs_make = pytest.mark.skipif(not shutil.which("make"), reason="needs make")
WITHOUT_A_GPU = "--constraint constraints.txt --editable '.'"


@needs_make
@pytest.mark.parametrize(
    ("banner", "cards", "extra"),
    [
        (RECENT.format("13.3"), "9.0", "cuda13"),
        (RECENT.format("14.0"), "12.0 10.3", "cuda13"),
        (CLASSIC.format("13.0"), "7.5", "cuda13"),
        (CLASSIC.format("13.0"), "7.0", "cuda12"),
        (CLASSIC.format("13.0"), "8.6 6.1", "cuda12"),
        (CLASSIC.format("13.0"), "'[N/A]'", "cuda13"),
        (CLASSIC.format("12.8"), "9.0", "cuda12"),
        (CLASSIC.format("11.8"), "8.0", None),
        (CLASSIC.format("N/A"), "8.0", None),
        (None, "", None),
    ],
)
def test_the_extra_suits_the_driver_and_the_oldest_card(tmp_path, banner, cards, extra):
    assert install_command(tmp_path, banner, cards) == (f"--editable '.[{extra}]'" if extra else WITHOUT_A_GPU)


@needs_make
def test_the_choice_can_be_overruled(tmp_path):
    assert install_command(tmp_path, RECENT.format("13.3"), "9.0", "CUDA=") == WITHOUT_A_GPU
    assert install_command(tmp_path, RECENT.format("13.3"), "9.0", "CUDA=cuda12") == "--editable '.[cuda12]'"


def test_the_image_needs_no_compiler_and_finds_the_driver_on_gke():
    stages = dict(re.findall(r"^FROM \S+ AS (\S+)(.*?)(?=^FROM|\Z)", (ROOT / "Dockerfile").read_text(), re.M | re.S))
    assert "ENV TORCH_DISABLE_NATIVE_JIT=1" in stages["runtime"]
    assert "ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in stages["cuda"]
