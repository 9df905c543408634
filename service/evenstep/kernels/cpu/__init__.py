"""Kernels for the CPU. Importing a module registers its kernels."""

from evenstep.kernels.cpu import (
    aggregate,
    anomaly,
    backtest,
    covariates,
    fill,
    forecast,
    matching,
    partial,
    rows,
    scaling,
    stepping,
    tensors,
    windows,
)
from evenstep.kernels.cpu.launch import CpuDevice

__all__ = [
    "CpuDevice",
    "aggregate",
    "anomaly",
    "backtest",
    "covariates",
    "fill",
    "forecast",
    "matching",
    "partial",
    "rows",
    "scaling",
    "stepping",
    "tensors",
    "windows",
]
