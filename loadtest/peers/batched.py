"""What Mosec and LitServe run: NumPy over a whole batch of requests, with no Python per reading."""

import struct
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import msgspec
import numpy as np
import orjson
import pyarrow as pa

THRESHOLD = 2.0
HORIZON = 24
LEVELS = {"value_forecast": 0.5, "value_q0.1": 0.1, "value_q0.9": 0.9}

_DAY = 1440
_WIDTH = len('"2026-01-01T10:00:00Z",')
_CLOCKS = np.array([f'{minute // 60:02}:{minute % 60:02}:00Z",' for minute in range(_DAY)], "S")
_STAMP = np.dtype([("date", f"S{_WIDTH - _CLOCKS.itemsize}"), ("clock", _CLOCKS.dtype)])


class _Series(msgspec.Struct, gc=False):
    id: str
    timestamps: msgspec.Raw
    values: list[float]


class _Request(msgspec.Struct, gc=False):
    series: list[_Series]


_decode = msgspec.json.Decoder(_Request).decode


class Grids(NamedTuple):
    """A batch of requests' series, each on a one-minute grid."""

    ids: list[list[str]]
    """By request."""
    first_minutes: np.ndarray
    offsets: np.ndarray
    means: np.ndarray
    """Every series' cells, end to end. An empty one is NaN."""


def _seconds(lists: list[msgspec.Raw]) -> np.ndarray:
    """Arrow parses and checks the times. In the usual spelling they reach it without becoming Python strings."""
    text = b",".join([memoryview(each)[1:-1] for each in lists]) + b","
    count = len(text) // _WIDTH
    if text[::_WIDTH] == b'"' * count and text[_WIDTH - 1 :: _WIDTH] == b"," * count:
        letters = np.ndarray(count, f"S{_WIDTH - 3}", text, 1, (_WIDTH,)).copy()
        offsets = np.arange(count + 1, dtype=np.int32) * letters.itemsize
        times = pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(letters))
    else:
        times = pa.array(orjson.loads(b"[%b]" % text[:-1]), pa.string())
    return times.cast(pa.timestamp("ns", "UTC")).to_numpy().view(np.int64) // 10**9


def read_grids(bodies: list[bytes]) -> Grids:
    requests = [_decode(body).series for body in bodies]
    series = [each for request in requests for each in request]
    counts = np.array([len(each.values) for each in series])
    # Packing is several times as fast as np.array on a list.
    values = np.frombuffer(b"".join([struct.pack(f"{len(each.values)}d", *each.values) for each in series]))
    minutes = _seconds([each.timestamps for each in series]) // 60
    starts = counts.cumsum() - counts
    first = np.minimum.reduceat(minutes, starts)
    last = np.maximum.reduceat(minutes, starts)
    offsets = np.zeros(len(series) + 1, np.int64)
    (last - first + 1).cumsum(out=offsets[1:])
    cells = minutes + (offsets[:-1] - first).repeat(counts)
    with np.errstate(invalid="ignore"):
        means = np.bincount(cells, values) / np.bincount(cells)
    return Grids([[each.id for each in request] for request in requests], first, offsets, means)


def _timestamps(first_minutes: np.ndarray, offsets: np.ndarray) -> bytes:
    """Each date is spelled once for a run of cells, and the time of day is looked up. orjson takes longer."""
    minutes = np.arange(offsets[-1]) + (first_minutes - offsets[:-1]).repeat(offsets[1:] - offsets[:-1])
    days = minutes // _DAY
    ends = np.concatenate([(days[1:] != days[:-1]).nonzero()[0], [len(days) - 1]])
    dates = np.array([f'"{day}T' for day in days[ends].view("M8[D]").tolist()], _STAMP["date"])
    stamps = np.empty(len(minutes), _STAMP)
    stamps["date"] = dates.repeat(np.diff(ends, prepend=-1))
    stamps["clock"] = _CLOCKS.take(minutes - days * _DAY)
    return stamps.tobytes()


def _replies(ids: list[list[str]], first: np.ndarray, offsets: np.ndarray, columns: dict) -> list[bytes]:
    stamps = memoryview(_timestamps(first, offsets))
    spans = pairwise(offsets.tolist())

    def entries(names: list[str]) -> Iterator[dict]:
        for name, (start, stop) in zip(names, islice(spans, len(names)), strict=True):
            timestamps = orjson.Fragment(b"[%b]" % stamps[start * _WIDTH : stop * _WIDTH - 1])
            own = {column: values[start:stop] for column, values in columns.items()}
            yield {"id": name, "step": "1min", "timestamps": timestamps, "columns": own}

    return [orjson.dumps({"series": [*entries(names)]}, option=orjson.OPT_SERIALIZE_NUMPY) for names in ids]


def outliers(bodies: list[bytes]) -> list[bytes]:
    ids, first, offsets, values = read_grids(bodies)
    imputed = np.isnan(values)
    starts = offsets[:-1]
    counts = offsets[1:] - offsets[:-1]
    # Every series starts and ends on a reading, so one interpolation cannot cross between them.
    known = (~imputed).nonzero()[0]
    empty = imputed.nonzero()[0]
    values[empty] = np.interp(empty, known, values[known])
    centred = values - (np.add.reduceat(values, starts) / counts).repeat(counts)
    deviations = np.sqrt(np.add.reduceat(centred * centred, starts) / np.maximum(counts - 1, 1))
    scores = np.abs(centred) / np.where(deviations > 0, deviations, np.inf).repeat(counts)
    flags = (scores > THRESHOLD) & ~imputed
    columns = {"value": values, "value_imputed": imputed, "value_score": scores, "value_anomaly": flags}
    return _replies(ids, first, offsets, columns)


class Pending(NamedTuple):
    """One request for a forecast. It holds each series' cells, and later its [horizon, levels] quantiles."""

    ids: list[str]
    next_minutes: list[int]
    arrays: list[np.ndarray]


def read_contexts(bodies: list[bytes]) -> list[Pending]:
    ids, first, offsets, means = read_grids(bodies)
    cells = means.astype(np.float32)
    next_minutes = iter((first + np.diff(offsets)).tolist())
    contexts = (cells[start:stop] for start, stop in pairwise(offsets.tolist()))
    return [Pending(names, [*islice(next_minutes, len(names))], [*islice(contexts, len(names))]) for names in ids]


def write_forecasts(requests: list[Pending]) -> list[bytes]:
    first = np.array([minute for request in requests for minute in request.next_minutes])
    quantiles = np.concatenate([each for request in requests for each in request.arrays]).T.copy()
    columns = dict(zip(LEVELS, quantiles, strict=True))
    return _replies([request.ids for request in requests], first, np.arange(len(first) + 1) * HORIZON, columns)


class Chronos:
    """The stock Chronos pipeline, in float32 as Evenstep's is by default."""

    def __init__(self, model: str, device: str) -> None:
        import torch
        from chronos import BaseChronosPipeline

        self._torch = torch
        self._pipeline = BaseChronosPipeline.from_pretrained(model, device_map=device, dtype=torch.float32)
        self.quantiles([np.ones(400, np.float32)])  # the first call loads the GPU's kernels

    def quantiles(self, contexts: list[np.ndarray]) -> np.ndarray:
        """[series, horizon, levels]. One padded tensor, because the pipeline pads a list slowly."""
        padded = np.full((len(contexts), max(map(len, contexts))), np.nan, np.float32)
        for row, context in zip(padded, contexts, strict=True):
            row[-len(context) :] = context
        with self._torch.inference_mode():
            tensor = self._torch.from_numpy(padded)
            return self._pipeline.predict_quantiles(tensor, HORIZON, [*LEVELS.values()])[0].numpy()

    def predict(self, requests: list[Pending]) -> list[Pending]:
        rows = iter(self.quantiles([each for request in requests for each in request.arrays]))
        return [Pending(ids, minutes, [*islice(rows, len(ids))]) for ids, minutes, _ in requests]

    def __call__(self, bodies: list[bytes]) -> list[bytes]:
        return write_forecasts(self.predict(read_contexts(bodies)))
