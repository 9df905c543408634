"""Messages to bytes and back, with no I/O. A frame is a 4-byte length and a MessagePack list of messages."""

import struct

import msgspec

from evenstep.ipc.messages import Message

_LENGTH = struct.Struct("<I")
_ENCODER = msgspec.msgpack.Encoder()
_DECODER = msgspec.msgpack.Decoder(list[Message])


def encode_frame(messages: list[Message]) -> bytearray:
    frame = bytearray(_LENGTH.size)
    _ENCODER.encode_into(messages, frame, _LENGTH.size)
    _LENGTH.pack_into(frame, 0, len(frame) - _LENGTH.size)
    return frame


class FrameReader:
    """Turns a byte stream, cut anywhere, back into messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes | memoryview) -> list[Message]:
        """The messages of every frame that these bytes complete."""
        if self._buffer:  # else whole frames are decoded where they lie
            self._buffer += data
        messages = []
        at = 0
        with memoryview(self._buffer or data) as view:
            while len(view) - at >= _LENGTH.size:
                end = at + _LENGTH.size + _LENGTH.unpack_from(view, at)[0]
                if end > len(view):
                    break
                messages += _DECODER.decode(view[at + _LENGTH.size : end])
                at = end
        if self._buffer:
            del self._buffer[:at]
        else:
            self._buffer += data[at:]
        return messages
