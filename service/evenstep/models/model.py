"""The interface of a model: a `ModelSpec` describes it and loads it, and a `Model` runs it."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec
from pydantic import BaseModel, ConfigDict

from evenstep.core.arrays import Array
from evenstep.core.batch import Batch, BatchShape, OutputBuffer
from evenstep.core.budget import charge
from evenstep.core.limits import check_column_count
from evenstep.core.options import Options
from evenstep.errors import SetupError, install_hint
from evenstep.kernels.device import Device

MODEL_CODES = 3
"""The number columns in which a model writes what becomes one column of words."""


class Source(NamedTuple):
    """A column of readings that a value column is made from, and that may cover only part of a cell."""

    column: int
    agg: str
    zero_filled: bool


class Sensitivity(NamedTuple):
    """Which departures of one column a detector flags."""

    threshold: float | None = None
    """None takes the series' own."""
    direction: int = 0
    """1 for up, -1 for down, 0 for both."""
    min_change: float = 0.0


class StateRef(NamedTuple):
    """Where the worker keeps some of a stream's series between batches, and what to do with them."""

    key: tuple[int, int]
    """The stream, and which page of its series."""
    epoch: int
    """State of another epoch is discarded."""
    slots: int
    """How many series to have room for. 0 frees the page."""
    reach: int
    """Cells kept of each."""
    rebuilds: bool
    """Whether the batch holds each series' whole history, and not only its new cells."""


class Call(msgspec.Struct, frozen=True, array_like=True):
    """What a request asks of its model. Only requests with equal calls share a batch."""

    inputs: tuple[int, ...]
    """Which of the grid's number columns the model reads."""
    rows: Literal["grid", "last", "future"] = "grid"
    """The rows that it writes: every cell, each series' last `length` cells, or `length` cells past the end."""
    length: int = 0
    quantiles: tuple[float, ...] = ()
    zero_filled: tuple[bool, ...] = ()
    """For each input, whether an empty cell means zero."""
    sources: tuple[tuple[Source, ...], ...] = ()
    """For each value column, if the model leaves out partly covered cells."""
    sensitivities: tuple[Sensitivity, ...] = ()
    """For each input of `anomaly`, and of `outliers` if its thresholds are by column."""
    silence: int = 0
    """In nanoseconds, the gap that is flagged. 0 for none."""
    explains: bool = False
    """Whether a detector adds each input's bounds and `Reason`, or a forecaster the codes of what it chose."""
    future: tuple[int, ...] = ()
    """The grid's columns of covariates that go on for each series' `horizon` cells past its own."""
    past: tuple[int, ...] = ()
    holidays: int | None = None
    """The first of two such columns: the share of the cell that is holidays, and which holiday it is."""
    state: StateRef | None = None


class Explanation(NamedTuple):
    """The names of the number columns that hold a flag's `Reason` and its score."""

    reason: str
    score: str


@dataclass(frozen=True, slots=True)
class OutputSchema:
    """The columns that a model adds for one request, and the call that computes them."""

    call: Call
    numbers: list[str]
    flags: list[str]
    cells_per_series: int = 0
    """Work beyond the grid and the outputs, such as a window, counted against the cell limits."""
    reports_nulls: bool = False
    """Whether it writes a series statistic: 1 + the first input that held a null it cannot take, or else 0."""
    reads_season: bool = False
    """Whether it needs each series' season and its shifts. A model of future rows always gets them."""
    reasons: tuple[Explanation, ...] = ()
    """For each flag, if the model says why it is set."""
    words: tuple[str, ...] = ()
    """Columns of text. The model writes MODEL_CODES whole numbers for each, after its `numbers`."""
    describe: Callable[[tuple[int, ...]], str] = str
    """From those numbers to the text."""


@dataclass(frozen=True, slots=True)
class Columns:
    """The grid's number columns, as a model finds them."""

    names: list[str]
    fills: list[str]
    """Of the value columns, derived ones included, which come first."""
    sources: tuple[tuple[Source, ...], ...]
    """Of the same columns."""
    future: tuple[int, ...] = ()
    past: tuple[int, ...] = ()
    holidays: int | None = None
    """These three are as in `Call`."""

    @property
    def values(self) -> list[str]:
        return self.names[: len(self.fills)]

    @property
    def value_indices(self) -> tuple[int, ...]:
        return tuple(range(len(self.fills)))

    @property
    def targets(self) -> tuple[int, ...]:
        """The value columns that are no covariates."""
        covariates = {*self.future, *self.past}
        return tuple(index for index in self.value_indices if index not in covariates)

    def suffixed(self, *suffixes: str) -> list[str]:
        """Output names: each value column with each suffix."""
        check_column_count(len(self.fills) * len(suffixes))
        charge(sum(map(len, self.values)) * len(suffixes))
        return [f"{name}_{suffix}" for name in self.values for suffix in suffixes]


class Model(ABC):
    """A loaded model. A series' result may depend on no other series."""

    @abstractmethod
    def run(self, batch: Batch, call: Call, grid: OutputBuffer, out: OutputBuffer) -> None:
        """Launch the work on the device's current stream. `out` holds only the columns of the output schema."""

    def scratch_bytes(self, shape: BatchShape, series: Array, call: Call) -> int:
        """Device memory that `run` needs beyond `grid` and `out`, for a batch of these SERIES records."""
        return 0

    def cpu_seconds(self, shape: BatchShape, series: Array, call: Call) -> float | None:
        """About how long `run` takes on one fast core. Too low is safer: a request can be refused by this figure.

        A model that gives one may be run by several threads at once. With None it runs one batch at a time.
        """
        return None


class ModelSpec(BaseModel, ABC):
    """A `model` table of the config."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    defaults: ClassVar[dict[str, object]] = {}
    """The request options that this kind takes."""
    stays_on_one_device: ClassVar[bool] = False
    trial_advice: ClassVar[str] = ""
    """Added to the error if the trial batch fails."""

    @abstractmethod
    def output_schema(self, columns: Columns, options: Options) -> OutputSchema: ...

    @abstractmethod
    def load(self, device: Device) -> Model:
        """A new model from the files as they are now. It does not change when they do."""

    def input_names(self) -> tuple[str, ...]:
        """Columns that every request must be able to supply."""
        return ()

    def files(self) -> list[Path]:
        """The local files that `load` reads. A change to any of them makes a new version of the pipeline."""
        return []

    def fixed_options(self) -> dict[str, Any]:
        """Request options that follow from the model itself."""
        return {}

    def wants_gpu(self, *, insisted: bool) -> bool:
        """Whether to use a GPU that is there. If that was `insisted` on, only the config may say no."""
        return True


@contextlib.contextmanager
def needing(feature: str, extra: str) -> Iterator[None]:
    """Turn a failed import into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError:
        raise SetupError(install_hint(feature, extra)) from None
