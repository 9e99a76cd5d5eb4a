"""What agents write down for the results. Nothing here is ever read back by an agent."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from struct import Struct
from typing import Any, NamedTuple

from gridtick.protocol.codec import ID_SHIFT, Envelope
from gridtick.protocol.messages import Packet


class Outcome(IntEnum):
    """How a packet or Packet-in ended. All but the first two are drops."""

    DONE = 0
    IN_FLIGHT = 1
    QUEUE_FULL = 2
    HARQ_FAILED = 3
    LINK_DOWN = 4
    AGENT_DOWN = 5
    LOST = 6
    HOLD_FULL = 7
    REJECTED = 8
    EVICTED = 9
    TIMED_OUT = 10
    NO_ROUTE = 11
    HOP_LIMIT = 12


_COMMON = ("source", "number", "born_ns", "end_ns", "noted_ns", "outcome", "agent", "stamp_bytes")
PACKET_COLUMNS = (*_COMMON, "group", "destination", "bytes", "question_ns")
FLOW_COLUMNS = (*_COMMON, "qos", "controller", "attempts", "flow_source", "flow_destination")
_pack_packet = Struct(f"<{len(PACKET_COLUMNS)}q").pack
_pack_flow = Struct(f"<{len(FLOW_COLUMNS)}q").pack


@dataclass
class Book:
    """The births and endings of packets, or of Packet-ins."""

    births: list[int] = field(default_factory=list)  # source << ID_SHIFT | number
    rows: list[bytes] = field(default_factory=list)
    stamps: list[bytes] = field(default_factory=list)

    def compact(self) -> None:
        self.rows, self.stamps = [b"".join(self.rows)], [b"".join(self.stamps)]


class Tally(NamedTuple):
    """Messages of one type that were sent with one latency. A lost message has none."""

    tag: str
    latency_ns: int | None
    messages: int
    air_bits: int
    wire_bytes: int


class AgentId(int):
    """In a log line's fields, the log shows it as that agent's name."""


class LogLine(NamedTuple):
    time_ns: int
    agent: int
    event: str
    fields: dict[str, Any]


def _counter() -> defaultdict[Any, int]:
    return defaultdict(int)


@dataclass
class Records:
    """All that one host has written since it last handed its records over."""

    packets: Book = field(default_factory=Book)
    flows: Book = field(default_factory=Book)
    log: list[LogLine] = field(default_factory=list)
    tallies: list[Tally] = field(default_factory=list)
    counts: defaultdict[str, int] = field(default_factory=_counter)
    #: name: {nanoseconds: how often}
    samples: defaultdict[str, defaultdict[int, int]] = field(
        default_factory=partial(defaultdict, _counter)
    )
    #: (time, controller's number, messages held), at each change
    loads: list[tuple[int, int, int]] = field(default_factory=list)
    #: agent: (TTI, reward, value)
    curves: dict[int, list[tuple[int, float, float]]] = field(default_factory=dict)
    #: agent: what its scheduler has learned, when the run ends
    learned: dict[str, Any] = field(default_factory=dict)
    #: (sender, counter, receiver, due, sent, cause, type, bytes, fate, SINR), when tracing
    messages: list[tuple[Any, ...]] = field(default_factory=list)
    signaling: list[Envelope] = field(default_factory=list)  # the SDN's, whole, when tracing

    def end_packets(
        self,
        now: int,
        agent: int,
        packets: Iterable[Packet],
        outcome: Outcome,
        at_birth: bool = False,
    ) -> None:
        rows, stamps = self.packets.rows, self.packets.stamps
        for p in packets:
            stamps.append(p.stamps)
            rows.append(
                _pack_packet(
                    p.source, p.number, p.born_ns, p.born_ns if at_birth else now, now, outcome,
                    agent, len(p.stamps), p.group, p.destination, p.bytes, p.question_ns,
                )
            )  # fmt: skip

    def start_flow(self, switch: int, xid: int) -> None:
        self.flows.births.append(switch << ID_SHIFT | xid)

    def end_flow(self, now: int, agent: int, flow: "FlowRecord", outcome: Outcome) -> None:
        self.flows.stamps.append(flow.stamps)
        self.flows.rows.append(
            _pack_flow(
                flow.switch, flow.xid, flow.born_ns, now, now, outcome, agent, len(flow.stamps),
                flow.qos, flow.controller, flow.attempts, flow.source, flow.destination,
            )
        )  # fmt: skip


class FlowRecord(NamedTuple):
    switch: int
    xid: int
    born_ns: int
    qos: bool
    controller: int
    attempts: int
    source: int
    destination: int
    stamps: bytes
