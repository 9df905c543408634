"""Short requests that stand for much work or memory, each with the way that its clients behave."""

import gzip
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

import orjson

from evenstep.formats.media import Media
from loadtest.support.raw_client import post_bytes, request_bytes

_START_S = 1_736_157_600
_QUANTILES = ",".join(f"0.{level:02}" for level in range(1, 100))
_SINCE_S = count(_START_S - 10**6)


class AwkwardClients(NamedTuple):
    """Clients that each send one request after another."""

    request: Callable[[int], bytes]
    """From the request's number."""
    clients: int = 1
    leaves_after_s: float | None = None
    reads: bool = True
    pause_s: float = 0.2


def _json(pipeline: str, options: dict[str, object], body: object, accept: str = Media.JSON) -> bytes:
    return request_bytes(pipeline, options, orjson.dumps(body), Media.JSON, accept)


def _sparse(names: list[str], span_s: int) -> dict[str, object]:
    """Three readings, which a step of 1 s spreads over a long grid."""
    return {"timestamps": [_START_S, _START_S + 1, _START_S + span_s], "values": {name: [1, 5, 2] for name in names}}


def _names(columns: int) -> list[str]:
    return [f"c{index}" for index in range(columns)]


def _same(request: bytes) -> Callable[[int], bytes]:
    return lambda _: request


def _gzip_of_30_mb() -> bytes:
    body = gzip.compress(b"timestamp,value\n" + b"%d,1.25\n" % _START_S * 1_900_000)
    headers = {"Host": "localhost", "Content-Type": Media.CSV, "Content-Encoding": "gzip"}
    return post_bytes("/v1/pipelines/preprocess?step=1min", headers, body)


def _wide_csv() -> bytes:
    lines = ["timestamp," + ",".join(_names(3000)), *(f"{_START_S + 60 * row}" + ",1" * 3000 for row in range(2))]
    return request_bytes("preprocess", {}, "\n".join(lines).encode(), Media.CSV, Media.JSON)


def _own_column_names() -> bytes:
    entries = [{"id": name, "timestamps": [_START_S], "values": {name: [1]}} for name in _names(3000)]
    return _json("preprocess", {"step": "1min"}, {"series": entries})


def _many_quantiles(columns: int) -> Callable[[int], bytes]:
    body = _sparse(_names(columns), 2)
    return lambda _: _json("forecast", {"quantiles": _QUANTILES, "horizon": 1, "since": next(_SINCE_S)}, body)


def _other_options(number: int) -> bytes:
    options = {"step": "1s", "tail": 1, "features": f"lag:{1 + number % 1000}"}
    return _json("anomaly", options, _sparse(["value"], 200_000))


def awkward_mix() -> dict[str, AwkwardClients]:
    ewms = ",".join(f"ewm:{span}" for span in range(2, 20))
    long_name_csv = f"id,timestamp,{'n' * 30_000}\n" + "".join(f"{name},{_START_S},1\n" for name in _names(3000))
    return {
        "gzip that inflates to 30 MB": AwkwardClients(_same(_gzip_of_30_mb()), clients=8, pause_s=1),
        "99 quantiles of 1,500 columns": AwkwardClients(_many_quantiles(1500)),
        "99 quantiles of 99 columns": AwkwardClients(_many_quantiles(99)),
        "anomaly on a million cells": AwkwardClients(
            _same(_json("anomaly", {"step": "1s", "tail": 1}, _sparse(["value"], 999_998)))
        ),
        "the same with 6 columns, abandoned": AwkwardClients(
            _same(_json("anomaly", {"step": "1s", "tail": 1}, _sparse(_names(6), 999_998))), leaves_after_s=1
        ),
        "forecast of 100 columns, 10,000 ahead": AwkwardClients(
            _same(_json("forecast", {"horizon": 10_000}, _sparse(_names(100), 2)))
        ),
        "CSV of 3,000 columns": AwkwardClients(_same(_wide_csv())),
        "3,000 series with their own column names, abandoned": AwkwardClients(
            _same(_own_column_names()), clients=6, leaves_after_s=0.5, pause_s=1
        ),
        "18 features of a million cells, as JSON": AwkwardClients(
            _same(_json("preprocess", {"step": "1s", "features": ewms}, _sparse(["value"], 999_998)))
        ),
        "a 30,000-character column name, unread": AwkwardClients(
            _same(request_bytes("preprocess", {"step": "1min"}, long_name_csv.encode(), Media.CSV, Media.JSON)),
            clients=6,
            leaves_after_s=4,
            reads=False,
        ),
        "anomaly with other options each time": AwkwardClients(_other_options, clients=100, pause_s=1),
    }
