"""The part of OpenFlow 1.3 that emulated switches speak. Section 7 of its specification has the
layouts; the names are its own, less their prefixes.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, IntEnum
from itertools import accumulate
from typing import Any, NamedTuple

VERSION = 4
TCP_PORT = 6653
HEADER = struct.Struct("!BBHI")  # version, type, length, xid

#: Reserved ports. NORMAL, between TABLE and FLOOD, is not supported.
IN_PORT, TABLE, _, FLOOD, ALL, CONTROLLER, LOCAL, ANY = range(0xFFFFFFF8, 1 << 32)
UNBUFFERED = 0xFFFF  # OFPCML_NO_BUFFER, an output's max_len
ALL_TABLES = 0xFF
SEND_FLOW_REM, CHECK_OVERLAP, RESET_COUNTS = 1, 2, 4
_KNOWN_FLAGS = 0x1F
_WRITE_ACTIONS, _APPLY_ACTIONS = 3, 4
_OXM_MATCH, _BASIC_CLASS = 1, 0x8000

_FLOW_MOD = struct.Struct("!QQBBHHHIIIH2x")
_PACKET_OUT = struct.Struct("!IIH6x")
_OUTPUT = struct.Struct("!HHIH6x")
_TYPE_LENGTH = struct.Struct("!HH")
_OXM = struct.Struct("!HBB")


class Type(IntEnum):
    HELLO = 0
    ERROR = 1
    ECHO_REQUEST = 2
    ECHO_REPLY = 3
    EXPERIMENTER = 4
    FEATURES_REQUEST = 5
    FEATURES_REPLY = 6
    GET_CONFIG_REQUEST = 7
    GET_CONFIG_REPLY = 8
    SET_CONFIG = 9
    PACKET_IN = 10
    FLOW_REMOVED = 11
    PORT_STATUS = 12
    PACKET_OUT = 13
    FLOW_MOD = 14
    MULTIPART_REQUEST = 18
    MULTIPART_REPLY = 19
    BARRIER_REQUEST = 20
    BARRIER_REPLY = 21


class Command(IntEnum):
    ADD = 0
    MODIFY = 1
    MODIFY_STRICT = 2
    DELETE = 3
    DELETE_STRICT = 4


class Removal(IntEnum):
    IDLE_TIMEOUT = 0
    HARD_TIMEOUT = 1
    DELETE = 2


class Error(Enum):
    """An error's type and code."""

    INCOMPATIBLE = 0, 0
    BAD_TYPE = 1, 1
    BAD_MULTIPART = 1, 2
    BAD_EXPERIMENTER = 1, 3
    BAD_LEN = 1, 6
    BUFFER_UNKNOWN = 1, 8
    BAD_PACKET = 1, 12
    BAD_ACTION_TYPE = 2, 0
    BAD_OUT_PORT = 2, 4
    UNSUP_INST = 3, 1
    BAD_MATCH_TYPE = 4, 0
    BAD_MATCH_LEN = 4, 1
    BAD_FIELD = 4, 6
    DUP_FIELD = 4, 10
    BAD_TABLE_ID = 5, 2
    OVERLAP = 5, 3
    BAD_COMMAND = 5, 6
    BAD_FLAGS = 5, 7


class Refusal(Exception):
    """A message that the switch answers with an error."""

    def __init__(self, error: Error) -> None:
        self.error = error


class Field(IntEnum):
    """The match fields that are not zero in an emulated packet."""

    IN_PORT = 0
    IN_PHY_PORT = 1
    ETH_DST = 3
    ETH_SRC = 4
    ETH_TYPE = 5
    IP_PROTO = 10
    IPV4_SRC = 11
    IPV4_DST = 12
    UDP_SRC = 15
    UDP_DST = 16


#: The bytes of each of the basic class's 40 fields.
_WIDTHS = (
    4, 4, 8, 6, 6, 2, 2, 1, 1, 1, 1, 4, 4, 2, 2, 2, 2, 2, 2, 1,
    1, 2, 4, 4, 6, 6, 16, 16, 4, 1, 1, 16, 6, 6, 4, 1, 1, 3, 8, 2,
)  # fmt: skip
_SHIFTS = tuple(accumulate((8 * width for width in _WIDTHS), initial=0))
_ONES = tuple((1 << 8 * width) - 1 for width in _WIDTHS)


class Pattern(NamedTuple):
    """A match, with all fields laid end to end in one integer."""

    value: int = 0
    mask: int = 0

    @classmethod
    def exact(cls, fields: Mapping[Field, int]) -> "Pattern":
        value = sum(value << _SHIFTS[field] for field, value in fields.items())
        return cls(value, sum(_ONES[field] << _SHIFTS[field] for field in fields))

    def covers(self, other: "Pattern") -> bool:
        return other.mask & self.mask == self.mask and other.value & self.mask == self.value

    def overlaps(self, other: "Pattern") -> bool:
        return not (self.value ^ other.value) & self.mask & other.mask


class Output(NamedTuple):
    port: int
    max_len: int = UNBUFFERED


class FlowMod(NamedTuple):
    cookie: int = 0
    cookie_mask: int = 0
    table: int = 0
    command: int = Command.ADD
    idle_s: int = 0
    hard_s: int = 0
    priority: int = 0
    buffer_id: int = ANY
    out_port: int = ANY
    out_group: int = ANY
    flags: int = 0
    pattern: Pattern = Pattern()
    outputs: tuple[Output, ...] = ()


class PacketOut(NamedTuple):
    buffer_id: int
    in_port: int
    outputs: tuple[Output, ...]
    frame: bytes = b""


def unpack(layout: struct.Struct, data: bytes, offset: int = 0) -> tuple[Any, ...]:
    if len(data) < offset + layout.size:
        raise Refusal(Error.BAD_LEN)
    return layout.unpack_from(data, offset)


def _items(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Actions or instructions: each one's type, and all of its bytes."""
    offset = 0
    while offset < len(data):
        kind, length = unpack(_TYPE_LENGTH, data, offset)
        if length < 8 or length % 8 or offset + length > len(data):
            raise Refusal(Error.BAD_LEN)
        yield kind, data[offset : offset + length]
        offset += length


def _outputs(actions: bytes) -> Iterator[Output]:
    for kind, action in _items(actions):
        if kind:
            raise Refusal(Error.BAD_ACTION_TYPE)
        yield Output(*unpack(_OUTPUT, action)[2:])


def _pattern(fields: bytes) -> Pattern:
    value = mask = offset = 0
    while offset < len(fields):
        family, number, length = unpack(_OXM, fields, offset)
        field, masked = divmod(number, 2)
        if family != _BASIC_CLASS or field >= len(_WIDTHS):
            raise Refusal(Error.BAD_FIELD)
        start, width = offset + _OXM.size, _WIDTHS[field]
        offset = start + length
        if length != width << masked or offset > len(fields):
            raise Refusal(Error.BAD_MATCH_LEN)
        if mask >> _SHIFTS[field] & _ONES[field]:
            raise Refusal(Error.DUP_FIELD)
        bits = int.from_bytes(fields[start + width : offset]) if masked else _ONES[field]
        value |= (int.from_bytes(fields[start : start + width]) & bits) << _SHIFTS[field]
        mask |= bits << _SHIFTS[field]
    return Pattern(value, mask)


def _decode_flow_mod(body: bytes) -> FlowMod:
    order = FlowMod(*unpack(_FLOW_MOD, body))
    deletes = order.command >= Command.DELETE
    if order.command > Command.DELETE_STRICT:
        raise Refusal(Error.BAD_COMMAND)
    if order.table and not (deletes and order.table == ALL_TABLES):
        raise Refusal(Error.BAD_TABLE_ID)
    if order.flags & ~_KNOWN_FLAGS:
        raise Refusal(Error.BAD_FLAGS)
    rest = body[_FLOW_MOD.size :]
    kind, length = unpack(_TYPE_LENGTH, rest)
    padded = length + -length % 8
    if kind != _OXM_MATCH:
        raise Refusal(Error.BAD_MATCH_TYPE)
    if length < _TYPE_LENGTH.size or padded > len(rest):
        raise Refusal(Error.BAD_MATCH_LEN)
    outputs: list[Output] = []
    for kind, instruction in _items(b"" if deletes else rest[padded:]):
        if kind not in (_APPLY_ACTIONS, _WRITE_ACTIONS):
            raise Refusal(Error.UNSUP_INST)
        own = list(_outputs(instruction[8:]))
        outputs += own if kind == _APPLY_ACTIONS else own[-1:]  # an action set has one output
    return order._replace(pattern=_pattern(rest[4:length]), outputs=tuple(outputs))


def decode_order(data: bytes) -> FlowMod | PacketOut:
    """Raises `Refusal`, and nothing else, for whatever is not a supported one of the two."""
    kind, body = unpack(HEADER, data)[1], data[HEADER.size :]
    if kind == Type.FLOW_MOD:
        return _decode_flow_mod(body)
    if kind != Type.PACKET_OUT:
        raise Refusal(Error.BAD_EXPERIMENTER if kind == Type.EXPERIMENTER else Error.BAD_TYPE)
    buffer_id, in_port, length = unpack(_PACKET_OUT, body)
    rest = body[_PACKET_OUT.size :]
    if length > len(rest):
        raise Refusal(Error.BAD_LEN)
    return PacketOut(buffer_id, in_port, tuple(_outputs(rest[:length])), rest[length:])


def message(kind: Type, xid: int, body: bytes = b"") -> bytes:
    return HEADER.pack(VERSION, kind, HEADER.size + len(body), xid) + body


def _match(pattern: Pattern) -> bytes:
    fields = b""
    for field, (width, shift, ones) in enumerate(zip(_WIDTHS, _SHIFTS, _ONES, strict=False)):
        if bits := pattern.mask >> shift & ones:
            masked = bits != ones
            fields += _OXM.pack(_BASIC_CLASS, 2 * field + masked, width << masked)
            fields += (pattern.value >> shift & ones).to_bytes(width)
            fields += bits.to_bytes(width) * masked
    length = _TYPE_LENGTH.size + len(fields)
    return _TYPE_LENGTH.pack(_OXM_MATCH, length) + fields + bytes(-length % 8)


def _actions(outputs: Sequence[Output]) -> bytes:
    return b"".join(_OUTPUT.pack(0, _OUTPUT.size, *output) for output in outputs)


def flow_mod(xid: int, order: FlowMod) -> bytes:
    actions = _actions(order.outputs)
    instruction = actions and struct.pack("!HH4x", _APPLY_ACTIONS, 8 + len(actions)) + actions
    body = _FLOW_MOD.pack(*order[:-2]) + _match(order.pattern) + instruction
    return message(Type.FLOW_MOD, xid, body)


def packet_out(xid: int, order: PacketOut) -> bytes:
    actions = _actions(order.outputs)
    head = _PACKET_OUT.pack(order.buffer_id, order.in_port, len(actions))
    return message(Type.PACKET_OUT, xid, head + actions + order.frame)


def packet_in(xid: int, buffer_id: int, in_port: int, frame: bytes) -> bytes:
    head = struct.pack("!IHBBQ", buffer_id, len(frame), 0, 0, 0)  # no match, in table 0
    match = _match(Pattern.exact({Field.IN_PORT: in_port}))
    return message(Type.PACKET_IN, xid, head + match + bytes(2) + frame)


def flow_removed(rule: FlowMod, why: Removal, age_ns: int, packets: int, size: int) -> bytes:
    head = struct.pack("!QHBBII", rule.cookie, rule.priority, why, 0, *divmod(age_ns, 10**9))
    counts = struct.pack("!HHQQ", rule.idle_s, rule.hard_s, packets, size)
    return message(Type.FLOW_REMOVED, 0, head + counts + _match(rule.pattern))


def port(switch: int, number: int, down: bool = False) -> bytes:
    address = (6 << 40 | switch % (1 << 24) << 16 | number % (1 << 16)).to_bytes(6)
    state = 1 if down else 4  # LINK_DOWN, LIVE
    return struct.pack("!I4x6s2x16sII24x", number, address, b"port-%d" % number, 0, state)


def port_status(switch: int, number: int, down: bool) -> bytes:
    return message(Type.PORT_STATUS, 0, struct.pack("!B7x", 2) + port(switch, number, down))


def error(why: Error, request: bytes) -> bytes:
    """It quotes the request whole where that fits, since a cut one cannot be dissected."""
    body = _TYPE_LENGTH.pack(*why.value) + request[:0xFF00]
    return message(Type.ERROR, HEADER.unpack_from(request)[3], body)
