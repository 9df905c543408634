"""The worker's loop: take a batch, launch it, finish the one before, answer.

A batch that fails is halved until the request at fault runs alone. One that is too large for memory is halved
between series too. Only a fault that poisons the GPU's context ends the loop, and with it the process.
"""

import logging
from collections import defaultdict, deque
from dataclasses import dataclass
from time import monotonic
from typing import NoReturn, cast

from evenstep.batching.batcher import ScheduledBatch
from evenstep.errors import EvenstepError, ModelError
from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import Done, Failed, Message
from evenstep.plan.recipe import Recipe
from evenstep.runtime.batch_slice import BatchReport, BatchSlice, Run
from evenstep.runtime.engine import Engine
from evenstep.worker.memory_budget import MemoryBudget
from evenstep.worker.recorder import Recorder
from evenstep.worker.scheduler import DecodeTask, Item, Request, Scheduler

log = logging.getLogger(__name__)


@dataclass(slots=True, eq=False)
class _Attempt:
    works: list[BatchSlice]
    trigger: str
    device: str = ""
    cut: ScheduledBatch[Item] | None = None
    """None for a part of one."""
    last_chance: bool = False
    started_s: float = 0.0
    run: Run | None = None

    @property
    def recipe(self) -> Recipe:
        return self.works[0].owner.recipe  # type: ignore[no-any-return]


class Executor:
    def __init__(self, engine: Engine, scheduler: Scheduler, recorder: Recorder) -> None:
        self._engine, self._scheduler, self._recorder = engine, scheduler, recorder
        self._budget = MemoryBudget()
        self._running: list[_Attempt] = []
        self._retries: deque[_Attempt] = deque()

    def run_forever(self) -> NoReturn:
        while True:
            self.step()

    def step(self) -> None:
        """Launch at most one batch, and leave at most that one running."""
        attempt = self._next()
        if attempt:
            self._launch(attempt)
        for running in list(self._running):
            if running is not attempt or running.device == "cpu":
                self._finish(running)

    def _next(self) -> _Attempt | None:
        if self._retries:  # these wait for a quiet device, so that nothing else holds its memory
            return None if self._running else self._retries.popleft()
        run = self._running[0].run if self._running else None
        cut = self._scheduler.take(unless=run.done if run else None)
        if cut and isinstance(cut.items[0], DecodeTask):
            self._do(cut.items[0])
            return None
        return _Attempt(cast(list[BatchSlice], cut.items), cut.trigger, cut=cut) if cut else None

    def _do(self, chore: DecodeTask) -> None:
        for running in list(self._running):
            self._finish(running)
        self._recorder.running([monotonic()], chore.number)
        self._recorder.stages(chore.pipeline, chore.run())
        self._publish()

    def _launch(self, attempt: _Attempt) -> None:
        attempt.works = [work for work in attempt.works if work.owner.wanted]
        if not attempt.works:
            return
        engine, recipe = self._engine, attempt.recipe
        attempt.device = attempt.device or engine.route(recipe, attempt.works)
        if not self._budget.allows(engine, recipe, attempt.works, attempt.device) and self._halve(attempt, "budget"):
            return

        attempt.started_s = monotonic()
        for work in attempt.works:
            request: Request = work.owner
            if not request.started_s:
                request.started_s = attempt.started_s
                self._recorder.waited(recipe, attempt.started_s - request.submit.sent_s, request.submit.requests)
        self._running.append(attempt)
        self._publish()
        try:
            attempt.run = engine.start(recipe, attempt.works, attempt.device)
        except BaseException as error:  # a user's model may raise anything, SystemExit included
            self._recover(attempt, error)

    def _finish(self, attempt: _Attempt) -> None:
        assert attempt.run is not None
        try:
            report = attempt.run.finish()
        except Exception as error:
            self._recover(attempt, error)
            return
        self._running.remove(attempt)
        self._publish()
        if attempt.cut:
            self._scheduler.batch_took(attempt.cut, sum(report.stage_seconds.values()))
        self._recorder.batch(attempt.recipe, attempt.trigger, report)
        self._answer(attempt.works, report)

    def _publish(self) -> None:
        requests = {work.owner.number for attempt in self._running for work in attempt.works[:2]}
        self._recorder.running([each.started_s for each in self._running], requests.pop() if len(requests) == 1 else 0)

    def _answer(self, works: list[BatchSlice], report: BatchReport) -> None:
        now = monotonic()
        replies: dict[Channel, list[Message]] = defaultdict(list)
        for work in works:
            request: Request = work.owner
            request.works_left -= 1
            if report.shape.series > request.batch_size:
                request.batch_size, request.device = report.shape.series, report.device
            if request.works_left == 0 and request.claim():
                times = request.started_s - request.submit.sent_s, now - request.started_s
                done = Done(request.number, request.reply, *times, request.batch_size, request.device)
                replies[request.channel].append(done)
        for channel, messages in replies.items():
            channel.send(messages)

    def _recover(self, attempt: _Attempt, error: BaseException) -> None:
        engine, gpu = self._engine, self._engine.gpu if attempt.device == "cuda" else None
        if gpu and gpu.is_poisoned():
            raise error
        self._running.remove(attempt)
        self._publish()
        if not _is_out_of_memory(error):
            if len(attempt.works) > 1:
                self._halve(attempt, "error")
            else:
                self._fail(attempt, error)
            return

        error.__traceback__ = None  # its frames hold the batch's memory
        if gpu:
            gpu.memory.release_caches()
            self._recorder.memory()
        can_use_cpu = gpu and "cpu" in engine.devices_for(attempt.recipe.pipeline) and not attempt.works[0].resident
        if self._halve(attempt, "oom"):
            self._budget.lower(engine, attempt.recipe, attempt.works, attempt.device)
        elif not attempt.last_chance:
            self._retries.appendleft(_Attempt(attempt.works, attempt.trigger, attempt.device, last_chance=True))
        elif can_use_cpu:
            self._retries.appendleft(_Attempt(attempt.works, attempt.trigger, "cpu"))
        else:
            memory = "GPU memory than --vram-limit allows" if gpu else "memory than there is"
            self._fail(attempt, ModelError(f"one series alone needs more {memory}"))

    def _halve(self, attempt: _Attempt, reason: str) -> bool:
        works = attempt.works
        if len(works) == 1:
            if works[0].shape.series == 1:
                return False
            works[0].owner.works_left += 1
            works = works[0].halves()
        for half in (works[len(works) // 2 :], works[: len(works) // 2]):
            self._retries.appendleft(_Attempt(half, attempt.trigger, attempt.device))
        self._recorder.split(reason)
        return True

    def _fail(self, attempt: _Attempt, error: BaseException) -> None:
        request: Request = attempt.works[0].owner
        if request.submit.requests > 1:  # its front end sends each again, alone
            self._recorder.split("error")
            error = ModelError("a request in this convoy failed")
        elif not isinstance(error, EvenstepError):
            log.error(
                "model failed",
                exc_info=error,
                extra={"pipeline": request.recipe.pipeline, "request_id": request.submit.request_id.decode()},
            )
            error = ModelError(f"the model failed: {type(error).__name__}: {ascii(str(error)[:200])[1:-1]}")
        self._scheduler.cancel(request.entry)
        if request.claim():
            request.channel.send([Failed(request.number, error.status, str(error))])


def _is_out_of_memory(error: BaseException) -> bool:
    # CuPy's error is a MemoryError. PyTorch's, ONNX Runtime's and the driver's are told by their words.
    text = str(error).lower()
    return isinstance(error, MemoryError) or any(
        words in text for words in ("out of memory", "failed to allocate", "can't allocate memory")
    )
