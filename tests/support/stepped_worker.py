"""The worker's real connection, scheduler and executor in this process, run a step at a time."""

import socket
from itertools import count
from time import monotonic

import numpy as np

from evenstep.core.limits import BatchPolicy
from evenstep.ipc.channel import Channel
from evenstep.ipc.messages import Attach, Cancel, Failed, Submit
from evenstep.ipc.poller import Poller
from evenstep.ipc.shared_memory import SharedMemory, anonymous_file
from evenstep.metrics.table import WORKER_ROW
from evenstep.worker.connection import FrontEndConnection
from evenstep.worker.executor import Executor
from evenstep.worker.recorder import Recorder
from evenstep.worker.scheduler import Scheduler
from tests.support.metrics import metrics_for


def columns_of(result):
    tables = [piece() for piece in result.pieces]
    found = {name: np.concatenate([table.columns[name] for table in tables]) for name in tables[0].columns}
    return found | {"times": np.concatenate([table.times for table in tables])}


class SteppedWorker:
    """`answers` has, by number, each request's columns as they were when it was answered, or its error."""

    def __init__(self, engine, **policy):
        self.answers = {}
        self.metrics = metrics_for([WORKER_ROW], [pipeline.name for pipeline in engine.pipelines])[1]
        self.policy = BatchPolicy(max_wait_s=0, **policy)
        self.scheduler = Scheduler(self.policy, self.metrics)
        self._executor = Executor(engine, self.scheduler, Recorder(self.metrics, engine))
        self._numbers = count(1)
        self._sent = {}
        self._poller = Poller()
        near, far = socket.socketpair()
        FrontEndConnection(far.detach(), engine, None, self.scheduler, lambda: None)
        self._channel = Channel(near.detach(), self._receive, lambda: None, self._poller)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._channel.close()
        self.scheduler.poll_in_background()

    def submit(self, job, *, in_segment=False):
        number = next(self._numbers)
        packing = job.packing(self.policy)
        submit = Submit(number, b"id", packing, False, monotonic())
        if in_segment:
            segment = SharedMemory(anonymous_file(packing.input_bytes + packing.output_bytes))
            self._channel.send([Attach(number)], segment.descriptor)
            buffer = segment.bytes
            submit.segment = number
        else:
            submit.payload = bytearray(packing.input_bytes)
            buffer = np.frombuffer(submit.payload, np.uint8)
        packing.pack(job, buffer)
        self._sent[number] = job, packing, buffer[packing.input_bytes :]
        self._send(submit)
        return number

    def cancel(self, number):
        del self._sent[number]
        self._send(Cancel(number))

    def step(self):
        self._executor.step()
        while self._poller.poll(0) | self.scheduler.poller.poll(0):
            pass

    def finish(self):
        while self._sent:
            self.step()
        return self.answers

    def _send(self, message):
        self._channel.send([message])
        while self.scheduler.poller.poll(0) | self._poller.poll(0):
            pass

    def _receive(self, messages):
        for message in messages:
            job, packing, in_segment = self._sent.pop(message.number)
            if isinstance(message, Failed):
                self.answers[message.number] = message.error()
            else:
                output = in_segment if in_segment.size else np.frombuffer(message.payload, np.uint8)
                self.answers[message.number] = columns_of(job.result(packing.split(output)))
