"""The worker's loop: take a batch, launch it, finish the one before, answer.

Short batches run on this thread, or on the GPU two at a time. Longer CPU batches run in the background, with
a thread for each tier. A batch of a pipeline's own tier is taken to be long unless that model has proved quick.

A batch that fails is halved until the request at fault runs alone. One that is too large for memory is halved
between series too. Only a fault that leaves the GPU unusable ends the loop, and with it the process.
"""

import logging
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic
from typing import NoReturn, cast

from evenstep.batching.batcher import SHORT
from evenstep.batching.model_speed import ModelSpeed
from evenstep.batching.tier import ScheduledBatch, TierKey
from evenstep.core.budget import AbandonedError
from evenstep.errors import EvenstepError, ModelError
from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import Done, Failed, Message
from evenstep.models.out_of_memory import is_out_of_memory
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchSlice, total_shape
from evenstep.runtime.engine import Engine
from evenstep.runtime.running_batch import BatchReport, RunningBatch
from evenstep.worker.background import BackgroundRunner
from evenstep.worker.memory_budget import MemoryBudget
from evenstep.worker.pending import DecodeTask, PendingRequest, QueueItem
from evenstep.worker.recorder import Recorder
from evenstep.worker.scheduler import Scheduler

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class _Attempt:
    """One try at running a batch, or a part of one."""

    slices: Sequence[BatchSlice]
    recipe: Recipe
    trigger: str
    device: str = ""
    tier: TierKey = SHORT
    scheduled: ScheduledBatch[QueueItem] | None = None
    """None for a retry."""
    caches_were_freed: bool = False
    started_s: float = 0.0
    running: RunningBatch | None = None


class Executor:
    """Runs the scheduler's batches on the engine, and answers their requests."""

    def __init__(self, engine: Engine, scheduler: Scheduler, recorder: Recorder) -> None:
        self._engine = engine
        self._scheduler = scheduler
        self._recorder = recorder
        self._budget = MemoryBudget(engine)
        self._background: dict[TierKey, BackgroundRunner] = {}
        self._speeds: dict[str, ModelSpeed] = defaultdict(ModelSpeed)
        self._busy_tiers: set[TierKey] = set()
        self._launched: list[_Attempt] = []
        self._retries: dict[TierKey, deque[_Attempt]] = defaultdict(deque)
        self._releases_caches = False

    def run_forever(self) -> NoReturn:
        while True:
            self.step()
            if self._releases_caches:
                self._releases_caches = False
                self._release_gpu_caches()

    def release_caches_soon(self) -> None:
        """Any thread may call this."""
        self._releases_caches = True
        self._scheduler.wake()

    def _release_gpu_caches(self) -> None:
        if gpu := self._engine.gpu:
            with gpu.current():
                gpu.memory.release_caches()
            self._recorder.gpu_memory()

    def step(self) -> None:
        """Launch at most one batch. Then finish those that are done, and on the GPU any that it was launched behind."""
        attempt = self._next()
        if attempt:
            for launched in self._launched_in(SHORT):  # a launch can take longer than a small batch does
                if launched.running and launched.running.done():
                    self._finish(launched)
            self._launch(attempt)
        is_new_on_gpu = attempt is not None and attempt.device == "cuda"
        for launched in list(self._launched):
            if launched.device == "cuda" and is_new_on_gpu:
                if launched is not attempt:
                    self._finish(launched)
            elif launched.running and launched.running.done():
                self._finish(launched)
        for tier in list(self._busy_tiers):
            if not self._retries[tier] and not self._launched_in(tier):
                self._busy_tiers.remove(tier)
                self._scheduler.release(tier)

    def _next(self) -> _Attempt | None:
        for tier in self._busy_tiers:
            if self._retries[tier] and not self._launched_in(tier):
                return self._retries[tier].popleft()
        on_gpu = self._launched_in(SHORT)
        if self._retries[SHORT]:
            for launched in on_gpu:  # a retry gets an idle device, so that nothing else holds its memory
                self._finish(launched)
            return self._retries[SHORT].popleft()

        batch = self._scheduler.take(unless=on_gpu[0].running.done if on_gpu and on_gpu[0].running else None)
        if batch is None:
            return None
        if isinstance(first := batch.items[0], DecodeTask):
            self._decode(first)
            return None
        attempt = _Attempt(cast(list[BatchSlice], batch.items), first.request.recipe, batch.trigger, scheduled=batch)
        if batch.tier != SHORT:
            attempt.tier = batch.tier
            attempt.device = "cpu"
            self._busy_tiers.add(batch.tier)
        return attempt

    def _launched_in(self, tier: TierKey) -> list[_Attempt]:
        return [attempt for attempt in self._launched if attempt.tier == tier]

    def _decode(self, task: DecodeTask) -> None:
        for launched in self._launched_in(SHORT):
            self._finish(launched)
        self._recorder.running(monotonic(), task.number)
        self._recorder.stages(task.pipeline, task.run())
        self._record_running()

    def _launch(self, attempt: _Attempt) -> None:
        attempt.slices = slices = [each for each in attempt.slices if each.request.is_awaited]
        if not slices:
            return
        try:
            attempt.device = attempt.device or self._engine.route(attempt.recipe, slices)
            if not self._budget.allows(attempt.recipe, slices, attempt.device) and self._halve(attempt, "budget"):
                return
            self._mark_started(attempt)
            if attempt.tier == SHORT or self._is_quick(attempt):
                attempt.running = self._engine.start(attempt.recipe, slices, attempt.device)
            else:
                attempt.running = self._background_runner(attempt.tier).start(attempt.recipe, slices)
        except BaseException as error:  # a user's model may raise anything, SystemExit included
            self._recover(attempt, error)

    def _is_quick(self, attempt: _Attempt) -> bool:
        tier = attempt.tier
        return isinstance(tier, str) and self._speeds[tier].is_quick(total_shape(attempt.slices), attempt.started_s)

    def _background_runner(self, tier: TierKey) -> BackgroundRunner:
        if tier not in self._background:
            # A model may hold the GIL. At a low priority it would keep it while it waits for a core.
            low = not isinstance(tier, str)
            self._background[tier] = BackgroundRunner(self._engine, self._scheduler.wake, low_priority=low)
        return self._background[tier]

    def _mark_started(self, attempt: _Attempt) -> None:
        attempt.started_s = monotonic()
        for each in attempt.slices:
            request: PendingRequest = each.request
            if not request.started_s:
                request.started_s = attempt.started_s
                if not request.submit.is_retry:
                    waited_s = attempt.started_s - request.submit.sent_s
                    self._recorder.queue_wait(attempt.recipe, waited_s, request.submit.requests)
        self._launched.append(attempt)
        self._record_running()

    def _mark_ended(self, attempt: _Attempt) -> None:
        self._launched.remove(attempt)
        self._record_running()
        if isinstance(attempt.tier, str):
            self._speeds[attempt.tier].record(total_shape(attempt.slices), attempt.started_s, monotonic())

    def _finish(self, attempt: _Attempt) -> None:
        assert attempt.running is not None
        try:
            report = attempt.running.finish()
        except BaseException as error:
            self._recover(attempt, error)
            return
        self._mark_ended(attempt)
        if attempt.scheduled:
            self._scheduler.batch_took(attempt.scheduled, sum(report.stage_seconds.values()))
        self._recorder.batch(attempt.recipe, attempt.trigger, report)
        self._answer(attempt.slices, report)

    def _record_running(self) -> None:
        if not self._launched:
            self._recorder.running(0.0, 0)
            return
        numbers = {each.request.submit.number for attempt in self._launched for each in attempt.slices[:2]}
        self._recorder.running(self._launched[0].started_s, numbers.pop() if len(numbers) == 1 else 0)

    def _answer(self, slices: Sequence[BatchSlice], report: BatchReport) -> None:
        now_s = monotonic()
        answers: dict[Channel, list[Message]] = defaultdict(list)
        for each in slices:
            request: PendingRequest = each.request
            request.slices_left -= 1
            if report.shape.series > request.batch_size:
                request.batch_size = report.shape.series
                request.device = report.device
            if request.slices_left == 0 and request.mark_answered():
                queue_s = request.started_s - request.submit.sent_s
                compute_s = now_s - request.started_s
                done = Done(request.number, request.payload, queue_s, compute_s, request.batch_size, request.device)
                answers[request.channel].append(done)
        for channel, messages in answers.items():
            channel.send(messages)

    def _recover(self, attempt: _Attempt, error: BaseException) -> None:
        gpu = self._engine.gpu if attempt.device == "cuda" else None
        if gpu and gpu.has_fatal_error():
            raise error
        if attempt in self._launched:
            self._mark_ended(attempt)
        if isinstance(error, AbandonedError):
            error.__traceback__ = None
        elif is_out_of_memory(error):
            error.__traceback__ = None  # its frames hold the batch's memory
            if gpu:
                self._release_gpu_caches()
            self._retry_with_less_memory(attempt)
        elif len(attempt.slices) > 1:
            self._halve(attempt, "error")
        else:
            self._fail(attempt, error)

    def _retry_with_less_memory(self, attempt: _Attempt) -> None:
        slices = attempt.slices
        recipe = attempt.recipe
        if self._halve(attempt, "oom"):
            self._budget.lower(recipe, slices, attempt.device)
        elif not attempt.caches_were_freed:
            self._retry(attempt, slices, attempt.device, caches_were_freed=True)
        elif attempt.device == "cuda" and self._engine.can_use_cpu(recipe, slices):
            self._retry(attempt, slices, "cpu")
        else:
            memory = "GPU memory than --vram-limit allows" if attempt.device == "cuda" else "memory than there is"
            self._fail(attempt, ModelError(f"one series alone needs more {memory}", code="out_of_memory"))

    def _retry(
        self, failed: _Attempt, slices: Sequence[BatchSlice], device: str, *, caches_were_freed: bool = False
    ) -> None:
        retry = _Attempt(
            slices, failed.recipe, failed.trigger, device, failed.tier, caches_were_freed=caches_were_freed
        )
        self._retries[failed.tier].appendleft(retry)

    def _halve(self, attempt: _Attempt, reason: str) -> bool:
        """False if it is a single series."""
        slices = attempt.slices
        if len(slices) == 1:
            if slices[0].shape.series == 1:
                return False
            slices[0].request.slices_left += 1
            slices = slices[0].halves()
        middle = len(slices) // 2
        for half in (slices[middle:], slices[:middle]):
            self._retry(attempt, half, attempt.device)
        self._recorder.split(reason)
        return True

    def _fail(self, attempt: _Attempt, error: BaseException) -> None:
        request: PendingRequest = attempt.slices[0].request
        if request.submit.requests > 1:  # its front end sends each again, alone
            self._recorder.split("error")
            error = ModelError("a request in this group failed")
        elif not isinstance(error, EvenstepError):
            fields = {"pipeline": request.recipe.pipeline, "request_id": request.submit.request_id.decode()}
            log.error("model failed", exc_info=error, extra=fields)
            error = ModelError(f"the model failed: {type(error).__name__}: {ascii(str(error)[:200])[1:-1]}")
        self._scheduler.cancel(request.entry)
        if request.mark_answered():
            request.channel.send([Failed.of(request.number, error)])
