"""The frames that hosts and the clock exchange over ZeroMQ."""

from collections.abc import Callable

from msgspec import Struct, msgpack

from gridtick.protocol.codec import Envelope
from gridtick.protocol.messages import tag_of

VERSION = 1


class Versioned(Struct, array_like=True, tag=tag_of):
    version: int


class Batch(Versioned):
    """All that one host sent to another in one window."""

    host: int
    number: int  # counts this host's batches to this receiver, from 1
    wall_ns: int
    envelopes: list[Envelope]


class Open(Versioned):
    """From the clock: await these batches, then handle every event before `end_ns`."""

    end_ns: int
    awaited: dict[int, int]  # host: the number of its latest batch
    pause: bool  # then hand over the records


class Done(Versioned):
    """To the clock: the window is finished."""

    host: int
    next_ns: int
    sent: dict[int, int]  # host: the earliest due time in the batch sent to it


HostFrame = Batch | Open | Done
decode_frame: Callable[[bytes], HostFrame] = msgpack.Decoder(HostFrame).decode
