"""The soak's requests. Each has its own id and values, so its reply can be checked against it alone."""

from collections.abc import Callable

import numpy as np
import orjson
import pyarrow as pa

from evenstep.formats.media import Media
from loadtest.support.bodies import table_request
from loadtest.support.raw_client import Reply, post_bytes, request_bytes

STREAM = "/v1/streams/soak"
READINGS_PER_APPEND = 4
_LARGE_ROWS = 20_000


def checked_request(kind: str, number: int) -> tuple[bytes, Callable[[Reply], bool]]:
    """Return a request whose id and values are unique, and a check of its reply."""
    name = f"s{number}"
    line = [float(number + step) for step in range(5)]
    series = {"id": name, "timestamps": [0, 60, 180, 240], "values": line[:2] + line[3:]}

    def holds(column: str, expected: list[float]) -> Callable[[Reply], bool]:
        def check(reply: Reply) -> bool:
            (result,) = orjson.loads(reply.body)["series"] if reply.status == 200 else [{}]
            return result.get("id") == name and np.allclose(result["columns"][column], expected, rtol=0, atol=1e-6)

        return check

    def locates_the_bad_value(reply: Reply) -> bool:
        return reply.status == 422 and orjson.loads(reply.body).items() >= {"series": name, "row": 2}.items()

    def as_json(pipeline: str, body: bytes = b"", **options: object) -> bytes:
        return request_bytes(pipeline, {"step": "1min"} | options, body or orjson.dumps(series), Media.JSON, Media.JSON)

    match kind:
        case "csv":
            body = f"id,time,value\n{name},1970-01-01 00:00,{line[0]}\n{name},1970-01-01 00:04,{line[4]}\n".encode()
            return request_bytes("preprocess", {"step": "1min"}, body, Media.CSV, Media.JSON), holds("value", line)
        case "outliers":
            return as_json("outliers", threshold=number % 3), holds("value", line)
        case "forecast":
            return as_json("forecast", horizon=1), holds("value_forecast", [number + 5])
        case "model":
            return as_json("scaled"), holds("value", line)
        case "bad value":
            series["values"][1] = "oops"
            return as_json("preprocess"), locates_the_bad_value
        case "bad body":
            return as_json("preprocess", b"{" + name.encode()), lambda reply: reply.status == 400
        case "short deadline":
            return as_json("preprocess", timeout_ms=1), lambda reply: reply.status == 504 or holds("value", line)(reply)
        case "large":
            minutes = np.arange(_LARGE_ROWS)
            table = pa.table(
                {"id": pa.repeat(name, _LARGE_ROWS), "time": 60 * minutes, "value": minutes + float(number)}
            )
            return (
                table_request(table, Media.ARROW, options={"time_unit": "s"}),
                lambda reply: (
                    reply.status == 200 and pa.ipc.open_stream(reply.body).read_all()["value"].equals(table["value"])
                ),
            )
    return as_json("preprocess"), holds("value", line)


def stream_readings(client: int, start: int, stop: int) -> dict[str, object]:
    """Those of one client's appends, from `start` up to `stop`, as a JSON series."""
    minutes = np.arange(READINGS_PER_APPEND * start, READINGS_PER_APPEND * stop)
    values = client + (minutes * minutes * 7919 + client) % 1009 / 1024
    return {"id": f"c{client}", "timestamps": (60 * minutes).tolist(), "values": values.tolist()}


def append_request(client: int, number: int) -> bytes:
    body = orjson.dumps(stream_readings(client, number, number + 1))
    headers = {"Host": "localhost", "Content-Type": Media.JSON}
    return post_bytes(f"{STREAM}?close=true&time_unit=s&time_format=epoch_s", headers, body)
