"""Choosing a format from HTTP's headers or a file's name, and running its reader or writer."""

from collections.abc import Iterator
from email.message import Message
from enum import StrEnum
from pathlib import PurePath
from typing import NamedTuple

from evenstep.core.limits import Limits
from evenstep.core.options import Options, TimeFormat
from evenstep.core.readings import Faults, Readings
from evenstep.core.table import Result
from evenstep.errors import UnsupportedFormatError, quote
from evenstep.formats import chunks
from evenstep.formats.accept import choose_media
from evenstep.formats.arrow_body import parse_arrow
from evenstep.formats.arrow_reply import write_arrow
from evenstep.formats.body_table import BodyTable
from evenstep.formats.charsets import as_utf8, json_as_utf8
from evenstep.formats.compression import codec_for, decompress
from evenstep.formats.csv_body import read_text_columns
from evenstep.formats.csv_reply import write_csv
from evenstep.formats.input_reply import at_input_dates
from evenstep.formats.json_body import Parsed, parse_json, parse_ndjson
from evenstep.formats.json_reply import write_json
from evenstep.formats.json_series import read_entries
from evenstep.formats.parquet_body import ParquetBody
from evenstep.formats.parquet_reply import write_parquet
from evenstep.formats.xlsx_body import parse_xlsx


class Media(StrEnum):
    """A format of a body or a reply, by its content type."""

    JSON = "application/json"
    NDJSON = "application/x-ndjson"
    CSV = "text/csv"
    ARROW = "application/vnd.apache.arrow.stream"
    PARQUET = "application/vnd.apache.parquet"
    XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


Chunk = chunks.Chunk
QUICK_BODY_BYTES = 2**16
"""Text within this is decoded in a millisecond or so."""
REPLY_MEDIA = (Media.JSON, Media.CSV, Media.ARROW, Media.PARQUET)
_BY_TYPE = {media.value: media for media in Media} | {
    "application/jsonl": Media.NDJSON,
    "text/tab-separated-values": Media.CSV,
    "application/vnd.apache.arrow.file": Media.ARROW,
    "application/x-parquet": Media.PARQUET,
}
_BY_SUFFIX = {
    ".json": Media.JSON,
    **dict.fromkeys((".ndjson", ".jsonl"), Media.NDJSON),
    **dict.fromkeys((".csv", ".tsv", ".txt"), Media.CSV),
    **dict.fromkeys((".arrows", ".arrow", ".feather"), Media.ARROW),
    **dict.fromkeys((".parquet", ".pq"), Media.PARQUET),
    **dict.fromkeys((".xlsx", ".xlsm"), Media.XLSX),
}
_CODEC_BY_SUFFIX = {".gz": "gzip", ".zst": "zstd"}


class BodyFormat(NamedTuple):
    """How a body is written: its format, the charset that it declares, and its compression."""

    media: Media
    charset: str = "utf-8"
    codec: str | None = None


def body_format(content_type: str, content_encoding: str) -> BodyFormat:
    header = Message()
    header["content-type"] = content_type
    media = _BY_TYPE.get(header.get_content_type())
    if media is None:
        raise UnsupportedFormatError(f"Content-Type {quote(content_type)} is not one of {', '.join(Media)}")
    charset = header.get_content_charset("utf-8")
    return BodyFormat(media, "utf-8" if charset in ("", "utf8") else charset, codec_for(content_encoding))


def file_format(path: PurePath) -> BodyFormat:
    codec = _CODEC_BY_SUFFIX.get(path.suffix.lower())
    media = _BY_SUFFIX.get((path.with_suffix("") if codec else path).suffix.lower())
    if media is None:
        raise UnsupportedFormatError(f"the name {quote(path.name)} does not end in one of {', '.join(_BY_SUFFIX)}")
    return BodyFormat(media, codec=codec)


def reply_media(accept: str) -> Media:
    """The most wanted format that we write. Where none is wanted, JSON or else the first that is not refused."""
    return choose_media(accept, REPLY_MEDIA)


def decode(body: bytes, form: BodyFormat, options: Options, limits: Limits, faults: Faults) -> Readings:
    parsed = parse(body, form, options, limits, faults)
    return read_entries(parsed, options, limits, faults) if isinstance(parsed, list) else parsed.read(options, faults)


def parse(body: bytes, form: BodyFormat, options: Options, limits: Limits, faults: Faults) -> Parsed:
    """The part of decoding that infers nothing from the values."""
    if form.codec:
        body = decompress(body, form.codec, limits)
    match form.media:
        case Media.JSON:
            return parse_json(json_as_utf8(body, form.charset, limits), options, limits, faults)
        case Media.NDJSON:
            return parse_ndjson(json_as_utf8(body, form.charset, limits), options, limits, faults)
        case Media.CSV:
            return BodyTable(*read_text_columns(as_utf8(body, form.charset, limits), options.time_column or ()))
        case Media.ARROW:
            return parse_arrow(body, limits)
        case Media.PARQUET:
            return ParquetBody(body, limits).table()
        case Media.XLSX:
            return parse_xlsx(body, options, limits)


def encode(result: Result, media: Media, time_format: TimeFormat) -> Iterator[Chunk]:
    result = at_input_dates(result)
    match media:
        case Media.CSV:
            return chunks.split(write_csv(result, time_format))
        case Media.ARROW:
            return chunks.split(write_arrow(result))
        case Media.PARQUET:
            return chunks.split(write_parquet(result))
        case _:
            return write_json(result, time_format)
