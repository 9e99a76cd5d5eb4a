"""The messages between agents. Each is a msgpack array: its tag, then its fields in order.

Field order is wire format. A change here changes docs/protocol.md and `frames.VERSION`.
"""

import re
from enum import IntEnum
from typing import ClassVar

from msgspec import Raw, Struct

CRITICAL_PORT = 4713  # IEEE C37.118.2's UDP port stands for all critical traffic
BEST_EFFORT_PORT = 5001
NO_BUFFER = 0xFFFFFFFF  # OFP_NO_BUFFER


def tag_of(class_name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", class_name.rpartition(".")[2]).lower()


class Carrier(IntEnum):
    ACCESS = 0
    BACKHAUL = 1
    DOWN_ACCESS = 2
    DOWN_BACKHAUL = 3


class Packet(Struct, array_like=True, gc=False):
    """A packet of users' traffic. Only its size is emulated, not its content."""

    source: int
    number: int
    group: int
    destination: int
    udp_port: int
    bytes: int
    born_ns: int
    stamps: "Stamps" = b""
    question_ns: int = -1  # for a reply: the birth of the packet that it answers
    hop_limit: int = 255


Stamps = bytes  # see stamps.py


class Message(Struct, array_like=True, tag=tag_of):
    """The base of all messages. Its tag is the class name in snake case."""

    #: Size on a real link. docs/protocol.md gives the source of each figure.
    air_bits: ClassVar[int] = 0


class Request(Message, gc=False):
    """A scheduling request. Under LTE timing it is one bit, and only `tti` means anything."""

    air_bits = 21
    tti: int
    start: int = 0
    end: int = 0
    critical_bytes: int = 0
    oldest_age_ns: int = 0
    again: bool = False


class Csi(Message, gc=False):
    air_bits = 28
    tti: int
    cqi: int
    sinr_db: float  # as if all of the sender's power were on one group
    critical_delay_ns: int | None = None
    other_delay_ns: int | None = None


class Grant(Message, gc=False):
    air_bits = 43
    tti: int
    groups: list[int]
    decided_ns: int
    block_bytes: int = 0  # LTE timing only
    resend_from: int = -1  # for a HARQ retransmission: the offset of its first byte


class StandingGrant(Message, gc=False):
    """`count` of the carrier's `groups`, every `period_ttis` from `tti` on, hopping by `key`."""

    air_bits = 43 + 48
    tti: int
    period_ttis: int
    first: int
    count: int
    groups: int
    key: int
    block_bytes: int = 0  # LTE timing only


class UserReport(Struct, array_like=True, gc=False):
    index: int
    backlog_bytes: int
    critical_bytes: int
    oldest_ns: int
    sinr_db: float
    cqi: int


class CellReport(Message, gc=False):
    """An SBS forwards its waiting users' reports to a central scheduler."""

    air_bits = 16
    tti: int
    applied: int  # the number of the last decision that the backlogs allow for
    users: list[UserReport]


class CellDecision(Message, gc=False):
    air_bits = 16
    number: int
    users: list[int | None]  # for each group


class Transmission(Message, gc=False):
    """Bytes [start, end) of a link's stream, on their way from the sender into the air."""

    carrier: int
    receiver: int
    tti: int
    groups: list[int]
    start: int
    end: int
    first_end: int  # the offset just past the first packet in `packets`
    packets: Raw  # those whose last byte is in the range; the air never decodes them
    buffer_index: int = 0


class Interference(Message, gc=False):
    """Who sends on which group in a neighbouring site. The three lists run in step."""

    carrier: int
    senders: list[int]
    groups: list[int]
    shares: list[int]  # how many groups each sender splits its power over


class Block(Message, gc=False):
    """A transmission as its receiver hears it."""

    sender: int
    tti: int
    group_count: int
    sinr_db: float
    capacity_bytes: int
    start: int
    end: int
    first_end: int
    packets: Raw
    buffer_index: int


class Feedback(Message, gc=False):
    air_bits = 16
    tti: int
    received: int  # every byte below this offset is settled
    sinr_db: float | None


class DownlinkBlock(Block):
    pass


class DownlinkFeedback(Feedback):
    pass


class DownlinkCsi(Csi):
    pass


class Frame(Message, gc=False):
    """Packets that cross a wire together."""

    packets: list[Packet]


class Match(Struct, array_like=True, frozen=True, gc=False):
    source: int
    destination: int
    udp_port: int


class PacketIn(Message, gc=False):
    air_bits = 8 * (42 + 42)
    switch: int
    xid: int
    buffer_id: int
    in_port: int
    match: Match
    total_bytes: int
    stamps: Stamps
    down_ports: list[tuple[int, int]] = []


class FlowMod(Message, gc=False):
    air_bits = 8 * (48 + 40 + 24)
    switch: int
    xid: int
    buffer_id: int
    match: Match
    priority: int
    idle_timeout_ns: int  # 0: none
    hard_timeout_ns: int
    out_ports: list[int]
    controller: int
    stamps: Stamps


class PacketOut(Message, gc=False):
    air_bits = 8 * (24 + 16)
    switch: int
    xid: int
    buffer_id: int
    out_ports: list[int]  # none: drop
    controller: int
    stamps: Stamps


class Reject(Message, gc=False):
    air_bits = 8 * (12 + 64)
    switch: int
    xid: int
    evicted: bool
    controller: int  # -1: the mind's own queue was full
    stamps: Stamps


class PortStatus(Message, gc=False):
    air_bits = 8 * 80
    number: int  # counts the switch's reports from 1
    down_ports: list[int]


class FlowDelete(Message, gc=False):
    """Deletes the rules that forward to these ports."""

    air_bits = 8 * (56 + 8)
    xid: int
    out_ports: list[int]
    whole: bool  # no port is down anywhere, so preinstalled rules hold again
    heard: int  # the last of this switch's port reports to have arrived


class BarrierReply(Message, gc=False):
    air_bits = 8 * 8
    xid: int


class LoadPoll(Message, gc=False):
    air_bits = 8 * 16
    xid: int


class LoadReply(Message, gc=False):
    air_bits = 8 * 24
    xid: int
    held: int


class Echo(Message, gc=False):
    """The mind asks a controller that has been slow to answer whether it is there."""

    air_bits = 8 * 16
    sent_ns: int


class EchoReply(Message, gc=False):
    air_bits = 8 * 16
    sent_ns: int
    held: list[tuple[int, int]]  # (switch, xid)


MESSAGES: tuple[type[Message], ...] = (
    Request,
    Csi,
    Grant,
    StandingGrant,
    CellReport,
    CellDecision,
    Transmission,
    Interference,
    Block,
    Feedback,
    DownlinkBlock,
    DownlinkFeedback,
    DownlinkCsi,
    Frame,
    PacketIn,
    FlowMod,
    PacketOut,
    Reject,
    PortStatus,
    FlowDelete,
    BarrierReply,
    LoadPoll,
    LoadReply,
    Echo,
    EchoReply,
)
