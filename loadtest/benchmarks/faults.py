"""The `anomaly` pipeline on made-up sensors: the share of injected faults that it catches, and its false flags.

Each sensor has its own level and scale, and a daily cycle with a second harmonic. A fault's size is in deviations of
the sensor's noise. Its timing is in cells, so that it means the same at any step.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from evenstep import transform
from evenstep.core.arrays import Array, Floats
from evenstep.core.instants import DAY
from evenstep.core.steps import parse_step
from loadtest.support.measure import report

_START = 20_000 * DAY
_LEAST_HISTORY = 600  # cells, for coarse steps
_WATCHED = 400  # cells from a fault's onset in which its flags are counted
_DRIFT = 360  # cells: 6 hours of minutes
_SILENCE = 10  # cells
_HEALTHY_DAYS = 2
_FLEET = 500
_LATER = np.arange(_WATCHED)


class Sensors(NamedTuple):
    """Readings in deviations, with a row for each sensor, and the way that each one's fault goes."""

    cycle: Floats
    noise: Floats
    signs: Floats


class Fault(NamedTuple):
    """A kind of fault, and how soon and how often it should be caught."""

    name: str
    inject: Callable[[Sensors, int], Floats]
    """The readings, given the cell of the onset."""
    within: int
    target: float | None


def _adding(size: Array, *, before: tuple[int, float] = (0, 0.0)) -> Callable[[Sensors, int], Floats]:
    """`before` is an earlier spike: how many cells earlier, and its size."""

    def inject(sensors: Sensors, onset: int) -> Floats:
        values = sensors.cycle + sensors.noise
        values[:, onset:] += sensors.signs * size
        values[:, onset - before[0]] += before[1]
        return values

    return inject


def _noisier(sensors: Sensors, onset: int) -> Floats:
    values = sensors.cycle + sensors.noise
    values[:, onset:] += 2 * sensors.noise[:, onset:]
    return values


def _stuck(sensors: Sensors, onset: int) -> Floats:
    values = sensors.cycle + sensors.noise
    values[:, onset:] = values[:, onset - 1 : onset]
    return values


def _silent(sensors: Sensors, onset: int) -> Floats:
    values = sensors.cycle + sensors.noise
    values[:, onset:] = np.nan
    return values


FAULTS = (
    Fault("spike of 12", _adding(12 * (_LATER == 0)), 1, 98),
    Fault("spike of 6", _adding(6 * (_LATER == 0)), 1, 70),
    Fault("shift of 6", _adding(6), 5, 98),
    Fault("shift of 3", _adding(3), 30, 90),
    Fault(f"drift to 10 over {_DRIFT} cells", _adding(10 * np.minimum(_LATER / _DRIFT, 1)), 150, 90),
    Fault("noise tripled", _noisier, 60, 95),
    Fault("stuck value", _stuck, 30, 100),
    Fault("silent sensor", _silent, _SILENCE, 100),
    Fault("spike of 12, 100 cells after one of 9,999", _adding(12 * (_LATER == 0), before=(100, 9999)), 1, None),
    Fault("spike of 40, 20 cells after one of 8", _adding(40 * (_LATER == 0), before=(20, 8)), 1, None),
)


@dataclass(slots=True)
class Fleet:
    """Makes sensors, and runs the pipeline on their readings."""

    random: np.random.Generator
    count: int
    step: str
    options: dict[str, Any]

    @property
    def step_ns(self) -> int:
        return parse_step(self.step).length

    def sensors(self, cells: int) -> Sensors:
        def each(low: float, high: float) -> Floats:
            return self.random.uniform(low, high, (self.count, 1))

        angles = 2 * np.pi * (np.arange(cells) * (self.step_ns / DAY) + each(0, 1))
        cycle = each(2, 12) * (np.sin(angles) + each(0.2, 0.6) * np.sin(2 * angles + each(0, 2 * np.pi)))
        return Sensors(cycle, self.random.standard_normal(cycle.shape), np.sign(each(-1, 1)))

    def in_units(self, values: Floats) -> Floats:
        scales = 10 ** self.random.uniform(-2, 2, (self.count, 1))
        return scales * (values + self.random.uniform(-200, 1000, (self.count, 1)))

    def detect(self, values: Floats, tail: int, **options: Any) -> dict[str, Array]:
        """The columns of the last cells, with a row for each sensor. A NaN is a reading that is never sent."""
        sensors, cells = np.nonzero(~np.isnan(values))
        times = pa.array(_START + cells * self.step_ns, pa.timestamp("ns", "UTC"))
        table = pa.table({"id": sensors, "timestamp": times, "x": values[sensors, cells]})
        end = str(np.datetime64(_START + values.shape[1] * self.step_ns, "ns"))
        result = transform(table, "anomaly", step=self.step, end=end, tail=tail, **self.options, **options)
        return {name: result[name].to_numpy().reshape(self.count, tail) for name in result.column_names[2:]}


def catches(fleet: Fleet, history: int) -> None:
    for fault in FAULTS:
        values = fleet.in_units(fault.inject(fleet.sensors(history + _WATCHED), history))
        found = fleet.detect(values, _WATCHED, explain=True, silence=f"{_SILENCE * fleet.step_ns}ns")
        flags = found["x_anomaly"]
        caught = flags[:, : fault.within].any(axis=1)
        deadline = "at once" if fault.within == 1 else f"within {fault.within} cells"
        report(f"{fault.name}: caught {deadline}", 100 * caught.mean(), "%", at_least=fault.target)
        if caught.any():
            ((reason, count),) = Counter(found["x_reason"][flags & caught[:, None]]).most_common(1)
            total = flags[caught].sum()
            report(f"    flags per fault, {count / total:.0%} of them {reason}", total / caught.sum(), "")


def false_flags(fleet: Fleet, history: int) -> None:
    day = max(DAY // fleet.step_ns, 1)
    cells = history + _HEALTHY_DAYS * day

    def measure(name: str, values: Floats, tail: int, target: float) -> None:
        found = fleet.detect(values, tail)
        label = f"false flags a day per {_FLEET} sensors: {name}"
        if scored_days := np.count_nonzero(~np.isnan(found["x_score"])) * fleet.step_ns / DAY:
            report(label, _FLEET * found["x_anomaly"].sum() / scored_days, "", at_most=target)
        else:
            print(f"{label}: no cell has a score at this step")

    cycle, noise, _ = fleet.sensors(cells)
    measure("Gaussian noise", fleet.in_units(cycle + noise), cells - history, 5)
    cycle, noise, _ = fleet.sensors(cells)
    measure(
        "heavy tails", fleet.in_units(cycle + fleet.random.standard_t(4, noise.shape) / 2**0.5), cells - history, 40
    )
    cycle, noise, _ = fleet.sensors(cells)
    measure("autocorrelated", fleet.in_units(cycle + _autocorrelated(noise, fleet.random)), cells - history, 10)
    cycle, _, _ = fleet.sensors(cells)
    rates = 10 ** fleet.random.uniform(0, 2, (fleet.count, 1)) * np.exp(cycle / 20)
    measure("counts", fleet.random.poisson(rates).astype(float), cells - history, 10)
    cycle, noise, _ = fleet.sensors(day)
    measure("first day", fleet.in_units(cycle + noise), day, 50)


def _autocorrelated(shocks: Floats, random: np.random.Generator) -> Floats:
    """Of unit variance. Each sensor keeps 70% to 95% of its last deviation."""
    kept = random.uniform(0.7, 0.95, len(shocks))
    noise = shocks.copy()
    for cell in range(1, noise.shape[1]):
        noise[:, cell] = kept * noise[:, cell - 1] + np.sqrt(1 - kept**2) * shocks[:, cell]
    return noise


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m loadtest.faults", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sensors", type=int, default=_FLEET, help="for each row (default: %(default)s)")
    parser.add_argument("--threshold", type=float, help="(default: the pipeline's)")
    parser.add_argument("--step", type=parse_step, default="1min", help="(default: %(default)s)")
    parser.add_argument("--days", type=float, default=3, help="of history before a fault (default: %(default)s)")
    flags = parser.parse_args(arguments)
    if flags.sensors < 1 or flags.step.length > DAY:
        parser.error("give at least one sensor, and a step of at most a day")
    options = {"device": flags.device, "threshold": flags.threshold}
    fleet = Fleet(np.random.default_rng(flags.seed), flags.sensors, str(flags.step), options)
    history = max(int(flags.days * DAY / fleet.step_ns), _LEAST_HISTORY)
    print(f"{fleet.count:,} sensors a row, step {fleet.step}, {history:,} cells of history, seed {flags.seed}")
    catches(fleet, history)
    false_flags(fleet, history)


if __name__ == "__main__":
    main()
