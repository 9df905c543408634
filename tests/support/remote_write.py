"""Remote write's bytes, written out by hand so that they share nothing with the code under test."""

import struct

import pyarrow as pa

STALE = struct.pack("<Q", 0x7FF0000000000002)
HEADERS = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, content):
    content = content.encode() if isinstance(content, str) else content
    return varint(number << 3 | 2) + varint(len(content)) + content


def series(labels, *samples, extra=b""):
    """A sample is a time in milliseconds and a value. As from Go, a zero has no field."""
    pairs = labels.items() if isinstance(labels, dict) else labels
    message = b"".join(field(1, field(1, name) + field(2, value)) for name, value in pairs)
    for time_ms, value in samples:
        bits = value if isinstance(value, bytes) else struct.pack("<d", value)
        message += field(2, (b"\x09" + bits if any(bits) else b"") + (b"\x10" + varint(time_ms) if time_ms else b""))
    return field(1, message + extra)


def request(*messages):
    return pa.compress(b"".join(messages), "snappy", asbytes=True)
