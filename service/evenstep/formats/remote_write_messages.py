"""The protobuf messages of Prometheus' remote write 1.0, declared at run time so that any protobuf version will do.

    WriteRequest { repeated TimeSeries series = 1; }
    TimeSeries   { repeated Label labels = 1; repeated Sample samples = 2; }
    Label        { string name = 1; string value = 2; }
    Sample       { double value = 1; int64 time_ms = 2; }

A Python object for each message would cost more than all the rest of a write. So the same bytes are also declared in
other ways, each of which has protobuf's C code pick out one part. None declares metadata, exemplars or histograms.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_pool = descriptor_pool.DescriptorPool()


def _message(name: str, /, **fields: tuple[int, Any]) -> Any:
    """A field is its number and its type: a scalar's code or a message, in a list if it is repeated."""
    file = descriptor_pb2.FileDescriptorProto(name=name, syntax="proto3")
    message = file.message_type.add(name=name)
    for field_name, (number, kind) in fields.items():
        field = message.field.add(name=field_name, number=number, label=_Field.LABEL_OPTIONAL)
        if isinstance(kind, list):
            field.label = _Field.LABEL_REPEATED
            kind = kind[0]
        if isinstance(kind, int):
            field.type = kind
        else:
            field.type = _Field.TYPE_MESSAGE
            field.type_name = kind.DESCRIPTOR.name
            file.dependency.append(kind.DESCRIPTOR.name)
    _pool.Add(file)
    return message_factory.GetMessageClass(_pool.FindMessageTypeByName(name))


# As bytes, so that text which is not UTF-8 costs only its own series.
Label = _message("Label", name=(1, _Field.TYPE_BYTES), value=(2, _Field.TYPE_BYTES))
# The value is read as its bits, since only those tell the stale marker from another NaN.
Sample = _message("Sample", bits=(1, _Field.TYPE_FIXED64), time_ms=(2, _Field.TYPE_INT64))
TimeSeries = _message("TimeSeries", labels=(1, [Label]), samples=(2, [Sample]))

RawRequest = _message("RawRequest", series=(1, [_Field.TYPE_BYTES]))
"""A WriteRequest with each series as its bytes."""

_Outline = _message("Outline", labels=(1, [_Field.TYPE_BYTES]), samples=(2, [_message("Empty")]))
OutlineRequest = _message("OutlineRequest", series=(1, [_Outline]))
"""A WriteRequest in which all that differs between one scrape and the next is an unknown field."""

MergedRequest = _message("MergedRequest", series=(1, _message("Samples", samples=(2, [Sample]))))
"""A WriteRequest with every sample in one list: protobuf merges the repeats of a field that is declared single."""
