"""How messages are encoded."""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import Any

from msgspec import Raw, msgpack

from gridtick.protocol.messages import MESSAGES, Message, Packet

#: A message's id is (sender, counter); as one integer, `sender << ID_SHIFT | counter`.
ID_SHIFT = 40
NO_CAUSE = -1

#: sender, counter, receiver, due_ns, sent_ns, cause, encoded message
Envelope = tuple[int, int, int, int, int, int, bytes]


def plain(value: Any) -> Any:
    """Users' NumPy numbers and arrays, as Python's own."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"a {type(value).__name__} cannot be encoded")
    return value.tolist()


encode: Callable[[Any], bytes] = msgpack.Encoder(enc_hook=plain).encode
decode_packets: Callable[[Raw], list[Packet]] = msgpack.Decoder(list[Packet]).decode


def message_decoder(extra: Sequence[type[Message]] = ()) -> Callable[[bytes], Message]:
    return msgpack.Decoder(reduce(or_, (*MESSAGES, *extra))).decode
