"""Evenstep's load test and benchmarks.

    python -m loadtest         the load test: capacity, latency and a report (harness/)
    python -m loadtest.NAME    one benchmark, against loopback only (benchmarks/NAME.py)

peers/ holds the other servers and libraries that benchmarks compare with, and support/ what all of these share.
"""

from pathlib import Path

# Lets `python -m loadtest.NAME` find benchmarks/NAME.py.
__path__.append(str(Path(__file__).with_name("benchmarks")))
