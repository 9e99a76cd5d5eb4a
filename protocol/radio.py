"""The messages of a radio link, and of the air."""
# Compiled: see docs/compiled.md.

from enum import IntEnum

from gridtick.protocol.packets import Direct, Packet


class Carrier(IntEnum):
    ACCESS = 0
    BACKHAUL = 1
    DOWN_ACCESS = 2
    DOWN_BACKHAUL = 3


class Request(Direct, frozen=True):
    """A scheduling request. Under LTE timing it is one bit, and only `tti` means anything."""

    air_bits = 21
    tti: int
    start: int = 0
    end: int = 0
    critical_bytes: int = 0
    oldest_age_ns: int = 0
    again: bool = False


class Csi(Direct, frozen=True):
    air_bits = 28
    tti: int
    cqi: int
    sinr_db: float  # as if all of the sender's power were on one group
    critical_delay_ns: int | None = None
    other_delay_ns: int | None = None


class Grant(Direct, frozen=True):
    air_bits = 43
    tti: int
    groups: list[int]
    decided_ns: int
    block_bytes: int = 0  # LTE timing only
    resend_from: int = -1  # for a HARQ retransmission: the offset of its first byte


class Transmission(Direct, frozen=True):
    """Bytes [start, end) of a link's stream, on their way from the sender into the air."""

    carrier: int
    receiver: int
    tti: int
    groups: list[int]
    start: int
    end: int
    first_end: int  # the offset just past the first packet in `packets`
    packets: list[Packet]  # those whose last byte is in the range
    buffer_index: int = 0


class Interference(Direct, frozen=True):
    """Who sends on which group in a neighbouring site. The three lists run in step."""

    carrier: int
    senders: list[int]
    groups: list[int]
    shares: list[int]  # how many groups each sender splits its power over


class Block(Direct, frozen=True):
    """A transmission as its receiver hears it."""

    sender: int
    tti: int
    group_count: int
    sinr_db: float
    capacity_bytes: int
    start: int
    end: int
    first_end: int
    packets: list[Packet]
    buffer_index: int


class Feedback(Direct, frozen=True):
    air_bits = 16
    tti: int
    received: int  # every byte below this offset is settled
    sinr_db: float | None


class DownlinkBlock(Block, frozen=True):
    pass


class DownlinkFeedback(Feedback, frozen=True):
    pass


class DownlinkCsi(Csi, frozen=True):
    pass
