"""A cross-check of closed-loop throughput, by wrk with the same requests."""

import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from evenstep.errors import SetupError
from loadtest.support.traffic import Load

TOLERANCE = 0.15
_SCRIPT = """
local pool, sent = {}, 0
function init(files)
  for i, name in ipairs(files) do pool[i] = io.open(name, "rb"):read("*a") end
end
function request()
  sent = sent + 1
  return pool[sent % #pool + 1]
end
function done(summary)
  print(string.format("successes %d in %d us", summary.requests - summary.errors.status, summary.duration))
end
"""


@dataclass(frozen=True)
class Agreement:
    """Our closed-loop rates beside wrk's."""

    ours_per_s: list[float]
    wrk_per_s: list[float]
    ratio: float
    """The median over rounds, of ours to wrk's."""

    @classmethod
    def of(cls, ours: list[float], theirs: list[float]) -> "Agreement":
        return cls(ours, theirs, statistics.median(a / b for a, b in zip(ours, theirs, strict=True)))

    @property
    def holds(self) -> bool:
        return abs(self.ratio - 1) <= TOLERANCE


def wrk_rate(url: str, load: Load, threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pool.lua").write_text(_SCRIPT)
        names = [str(number) for number in range(len(load.request))]
        for name, request in zip(names, load.request, strict=True):
            Path(folder, name).write_bytes(request)
        flags = f"-t{min(threads, load.connections)} -c{load.connections} -d{load.seconds:.0f}s --timeout 30s"
        command = ["wrk", *flags.split(), "-s", "pool.lua", url, "--", *names]
        ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    found = re.search(r"successes ([1-9]\d*) in (\d+) us", ended.stdout)
    if found is None:
        raise SetupError(f"wrk had no successful reply: {ended.stderr.strip() or ended.stdout.strip()}")
    return int(found[1]) / int(found[2]) * 1e6
