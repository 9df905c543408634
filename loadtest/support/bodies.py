"""Tables as requests."""

import io
from collections.abc import Callable

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from evenstep.formats.media import Media
from loadtest.support.raw_client import request_bytes
from loadtest.support.workload import OPTIONS


def write_arrow(table: pa.Table, sink: io.BytesIO) -> None:
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def write_csv(table: pa.Table, sink: io.BytesIO) -> None:
    pyarrow.csv.write_csv(table.set_column(1, "timestamp", table["timestamp"].cast(pa.timestamp("s", "UTC"))), sink)


CODECS: dict[Media, tuple[Callable[..., None], Callable[..., pa.Table]]] = {
    Media.ARROW: (write_arrow, lambda source: pa.ipc.open_stream(source).read_all()),
    Media.PARQUET: (pq.write_table, pq.read_table),
    Media.CSV: (write_csv, pyarrow.csv.read_csv),
}


def body_of(table: pa.Table, media: Media) -> bytes:
    """The table has `id`, `timestamp` and then value columns, and keeps each id's rows together."""
    if media != Media.JSON:
        write, _ = CODECS[media]
        sink = io.BytesIO()
        write(table, sink)
        return sink.getvalue()
    times = table["timestamp"].to_numpy()
    runs = pc.run_end_encode(table["id"].combine_chunks())
    columns = {name: table[name].to_numpy() for name in table.column_names[2:]}
    ends = runs.run_ends.to_pylist()

    def series(name: str, rows: slice) -> dict[str, object]:
        values = {column: values[rows] for column, values in columns.items()}
        return {"id": name, "timestamps": times[rows], "values": values["value"] if [*values] == ["value"] else values}

    entries = list(map(series, runs.values.to_pylist(), map(slice, [0, *ends], ends)))
    return orjson.dumps(
        {"series": entries}, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z
    )


def table_request(table: pa.Table, media: Media, pipeline: str = "preprocess", options: dict = OPTIONS) -> bytes:
    return request_bytes(pipeline, options, body_of(table, media), media, media)


def json_request(table: pa.Table, pipeline: str = "preprocess", options: dict = OPTIONS) -> bytes:
    return table_request(table, Media.JSON, pipeline, options)
