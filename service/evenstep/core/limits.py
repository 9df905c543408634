"""How much one request, one batch and the queue may hold."""

from typing import Final, NamedTuple

from evenstep.core.budget import charge
from evenstep.errors import BodyTooLargeError, InvalidInputError

MAX_COLUMNS: Final = 10_000
_BYTES_PER_COLUMN: Final = 2048  # its name, and its Python and Arrow objects
MAX_ID_LENGTH: Final = 4096
# A grid past both of these comes from a stray time or a mistyped step far more often than from intent.
SPARSE_GRID_ROWS: Final = 1_000_000
SPARSE_ROWS_PER_READING: Final = 100


class Limits(NamedTuple):
    """How large one request may be."""

    max_body_bytes: int = 512 * 2**20
    max_cells: int = 200_000_000
    max_series_cells: int = 20_000_000

    def check_size(self, size: float, stage: str = "") -> None:
        """Call before making anything of this size from a body. It is also charged to the request's budget."""
        if size > self.max_body_bytes:
            raise BodyTooLargeError(f"the body{stage} is over the limit of {self.max_body_bytes:,} bytes")
        charge(int(size))

    def check_table(self, rows: int, columns: int) -> None:
        """Refuse a table by its dimensions, before it is built from a smaller encoding."""
        check_column_count(columns)
        self.check_size(8 * rows * columns, f", decoded to {rows:,} rows of {columns} columns,")


class BatchPolicy(NamedTuple):
    """How large a batch and the queue may be, and how long a request may be held for a batch to fill."""

    max_series: int = 1024
    max_cells: int = 4_000_000
    max_wait_s: float = 0.002
    adaptive: bool = True
    max_requests: int = 4096
    max_bytes: int = 2**31
    max_backlog_s: float = 15.0

    @property
    def max_request_s(self) -> float:
        """A request that is expected to take longer is refused. This is twice its deadline, as estimates are rough."""
        return 4 * self.max_backlog_s


NO_LIMITS: Final = Limits(2**62, 2**50, 2**50)


def check_column_count(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InvalidInputError(f"{columns:,} columns are over the limit of {MAX_COLUMNS:,}", code="too_many_columns")
    charge(columns * _BYTES_PER_COLUMN)
