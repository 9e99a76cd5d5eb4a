"""The frames that hosts and the clock exchange over ZeroMQ."""

from collections.abc import Callable

from msgspec import Struct, msgpack

from gridtick.protocol.codec import Envelope, tag_of

VERSION = 2
CLOCK = -1  # in place of a host's number


class Numbered(Struct, array_like=True, tag=tag_of):
    version: int
    host: int  # the sender
    number: int  # counts its frames to this receiver, from 1


class Batch(Numbered):
    """All that one host sent to another in one window."""

    wall_ns: int
    envelopes: list[Envelope]


class Open(Numbered):
    """From the clock: await these batches, then handle every event before `end_ns`."""

    end_ns: int
    awaited: dict[int, int]  # host: the number of its latest batch
    pause: bool  # then hand over the records


class Done(Numbered):
    """To the clock: the window is finished."""

    next_ns: int
    sent: dict[int, int]  # host: the earliest due time in the batch sent to it


class Probe(Numbered):
    """Has the number of the sender's latest frame, and so shows the loss of that one."""


HostFrame = Batch | Open | Done | Probe
decode_frame: Callable[[bytes], HostFrame] = msgpack.Decoder(HostFrame).decode
