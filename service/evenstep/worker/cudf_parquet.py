"""Decoding a Parquet body with cuDF, within the worker's limit on GPU memory."""

import io
import logging
from time import perf_counter
from types import SimpleNamespace

import cupy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pylibcudf as plc
import rmm

from evenstep.core.arrays import Array
from evenstep.core.batch import BatchShape
from evenstep.ipc.messages import DecodeParquet, ParquetDecoded
from evenstep.runtime.batch_slice import Slicer, batch_slices
from evenstep.runtime.cudf_readings import CudfReadings, gather_on_gpu
from evenstep.runtime.gpu_runner import GpuRunner
from evenstep.runtime.running_batch import BatchReport

log = logging.getLogger(__name__)

# Pages, levels and a sort's keys take several times the decoded table, which the body limit bounds.
_WORKSPACE_PER_BODY_BYTE = 8
_LEAST_WORKSPACE_BYTES = 2**28
_SUMMARY_BYTES_PER_SERIES = 56


class CudfParquetDecoder:
    """A `Decoder` whose readings stay on the GPU until their request has run."""

    def __init__(self, gpu: GpuRunner, max_body_bytes: int) -> None:
        self._gpu = gpu
        self._most_bytes = max(_WORKSPACE_PER_BODY_BYTE * max_body_bytes, _LEAST_WORKSPACE_BYTES)
        with gpu.current():
            self._upstream = rmm.mr.CudaAsyncMemoryResource(initial_pool_size=0, release_threshold=0)
        self._warm_up()

    def __call__(self, body: Array, request: DecodeParquet) -> tuple[ParquetDecoded, Slicer, BatchReport]:
        began_s = perf_counter()
        readings = self._decode(body, request)
        answer = ParquetDecoded.of(request.number, readings.summary if readings else None)
        returned = sum(map(len, answer.ids)) + _SUMMARY_BYTES_PER_SERIES * len(answer.ids)
        stages = {"decode": perf_counter() - began_s}
        report = BatchReport("cuda", BatchShape(), stages, transfer_bytes={"h2d": body.size, "d2h": returned})
        return answer, readings.slices if readings else batch_slices, report

    def _warm_up(self) -> None:
        times = pa.array([2, 1, 0, 3], pa.timestamp("ms"))
        pq.write_table(pa.table({"id": list("abab"), "t": times, "x": [1, None, 2, 3]}), body := io.BytesIO())
        trial = DecodeParquet(0, "", 0, 0, "id", "t", ["x"], with_gaps=True)
        if self._decode(np.frombuffer(body.getvalue(), np.uint8), trial) is None:
            raise RuntimeError("cuDF could not decode a trial file")

    def _decode(self, body: Array, request: DecodeParquet) -> CudfReadings | None:
        """None for a body that the host should read instead: it is bad, unusual or too large for the GPU."""
        memory = self._gpu.memory
        with self._gpu.current():
            memory.start_batch()
            # Half of what is free, as our own arrays are made while cuDF's still exist.
            share = min(self._most_bytes, (memory.room - memory.in_use) // 2)
            if memory.allowance("cudf") < share:
                memory.release_caches()
            counted = rmm.mr.StatisticsResourceAdaptor(rmm.mr.LimitingResourceAdaptor(self._upstream, share))
            rmm.mr.set_current_device_resource(counted)
            try:
                readings = self._read(body, request, counted)
            except Exception as error:
                if self._gpu.has_fatal_error():
                    raise
                log.debug("cuDF declined a body", exc_info=error)
                readings = None
            self._gpu.stream.synchronize()
            self._account(counted)
        return readings

    def _read(
        self, body: Array, request: DecodeParquet, counted: rmm.mr.StatisticsResourceAdaptor
    ) -> CudfReadings | None:
        on_gpu = cupy.empty(body.size, np.uint8)
        on_gpu.set(body, self._gpu.stream)
        self._gpu.stream.synchronize()  # cuDF reads the footer on a stream of its own
        source = plc.io.SourceInfo([SimpleNamespace(ptr=on_gpu.data.ptr, size=on_gpu.size)])
        wanted = [request.time, *request.values, *([] if request.id is None else [request.id])]
        options = plc.io.parquet.ParquetReaderOptions.builder(source).use_pandas_metadata(False).column_names(wanted)
        table = plc.io.parquet.read_parquet(options.build(), self._gpu.stream)
        self._account(counted)
        columns = dict(zip(table.column_names(), table.columns, strict=True))
        ids = None if request.id is None else columns[request.id]
        values = {name: columns[name] for name in request.values}
        if columns[request.time].size() != request.rows and request.rows:
            return None
        return gather_on_gpu(ids, columns[request.time], values, with_gaps=request.with_gaps)

    def _account(self, counted: rmm.mr.StatisticsResourceAdaptor) -> None:
        counts = counted.allocation_counts
        self._gpu.memory.report("cudf", held=counts.current_bytes, peak=counts.peak_bytes)
