"""The highest open-loop rate that meets the target. The number of runs is bounded whatever they show."""

from collections.abc import Callable

from loadtest.harness.run import Run

# Shares of the peak. An open loop can pass it, where more requests in flight make larger batches.
_PEAK_SHARES = (0.15, 0.4, 0.65, 0.85, 1.0, 1.25, 1.6, 2.0, 3.0, 4.5)
_BISECTIONS = 3
_MIN_BRACKET_RATIO = 1.06
_CONFIRMATIONS = 4
_CONFIRMATION_LENGTH = 2
_BACK_OFF = 0.85


def find_capacity(attempt: Callable[[str, float, float], Run], peak: float, max_rate: float) -> Run | None:
    """`attempt` takes a label, a rate and a length, and `peak` is the closed loop's rate."""
    met: dict[float, bool] = {}

    def rounded(rate: float) -> float:
        return min(float(f"{rate:.3g}"), max_rate)

    def meets(rate: float) -> bool:
        if (rate := rounded(rate)) not in met:
            met[rate] = attempt("search", rate, 1).miss is None
        return met[rate]

    def bracket() -> tuple[float, float]:
        low = max((rate for rate in met if met[rate]), default=0.0)
        return low, min((rate for rate in met if rate > low), default=low)

    # One stall fails a short run at any rate, so a miss below the peak does not end the search.
    for share in _PEAK_SHARES:
        if not meets(share * min(peak, max_rate)) and share >= 1:
            break

    for _ in range(_BISECTIONS):
        low, high = bracket()
        if high > low * _MIN_BRACKET_RATIO:
            meets((low + high) / 2 if low else high / 3)

    # The best of several noisy runs is biased upward, so the figure comes from a new and longer one.
    rate = bracket()[0]
    for _ in range(_CONFIRMATIONS if rate else 0):
        if (run := attempt("confirm", rate, _CONFIRMATION_LENGTH)).miss is None:
            return run
        rate = rounded(rate * _BACK_OFF)
    return None
