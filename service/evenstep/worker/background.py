"""Running a long CPU batch on another thread, so that short ones pass it and it can be given up."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from evenstep.core.budget import AbandonedError, budget
from evenstep.core.threads import run_in_background
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchSlice
from evenstep.runtime.engine import Engine
from evenstep.runtime.running_batch import BatchReport, RunningBatch


class BackgroundRunner:
    """One thread, which runs a batch at a time and calls `on_done` after each."""

    def __init__(self, engine: Engine, on_done: Callable[[], None], *, low_priority: bool) -> None:
        self._engine = engine
        self._on_done = on_done
        self._thread = ThreadPoolExecutor(1, "evenstep-background", run_in_background if low_priority else None)

    def start(self, recipe: Recipe, slices: Sequence[BatchSlice]) -> RunningBatch:
        future = self._thread.submit(self._run, recipe, slices)
        future.add_done_callback(lambda _: self._on_done())
        return _BackgroundBatch(future)

    def _run(self, recipe: Recipe, slices: Sequence[BatchSlice]) -> BatchReport:
        token = budget.set(_WhileAwaited(slices))
        try:
            return self._engine.start(recipe, slices, "cpu").finish()
        finally:
            budget.reset(token)


class _BackgroundBatch:
    def __init__(self, future: Future[BatchReport]) -> None:
        self._future = future

    def done(self) -> bool:
        return self._future.done()

    def finish(self) -> BatchReport:
        return self._future.result()


class _WhileAwaited:
    """A `Budget` that lasts while any of a batch's requests is awaited."""

    def __init__(self, slices: Sequence[BatchSlice]) -> None:
        self._slices = slices

    def charge(self, size: int) -> None:
        """Its front end has reserved the memory."""

    def checkpoint(self) -> None:
        if not any(each.request.is_awaited for each in self._slices):
            raise AbandonedError
