"""An emulated packet as a real controller sees it: UDP, over IPv4, over Ethernet."""

import struct

from gridtick.protocol.openflow import codec
from gridtick.protocol.openflow.codec import Field, Pattern
from gridtick.protocol.sdn import NO_BUFFER, PacketIn

_IPV4, _ARP, _UDP = 0x0800, 0x0806, 17
_SOURCE_PORT = 49152
_HEADERS = 42
_LARGEST_PAYLOAD = 1472  # for Ethernet's MTU
#: The start of a payload: a mark, the switch that holds the packet, and its Packet-in's xid.
_LABEL = struct.Struct("!8sII")
_MARK = b"gridtick"


def _mac(agent: int) -> int:
    return 2 << 40 | agent


def _ip(agent: int) -> int:
    return 10 << 24 | agent


def flow_fields(source: int, destination: int, udp_port: int) -> dict[Field, int]:
    return {
        Field.ETH_TYPE: _IPV4,
        Field.IP_PROTO: _UDP,
        Field.IPV4_SRC: _ip(source),
        Field.IPV4_DST: _ip(destination),
        Field.UDP_DST: udp_port,
    }


def header(source: int, destination: int, udp_port: int, in_port: int) -> int:
    """All that a rule can match, laid out as a `Pattern` is."""
    rest = {
        Field.IN_PORT: in_port,
        Field.IN_PHY_PORT: in_port,
        Field.ETH_DST: _mac(destination),
        Field.ETH_SRC: _mac(source),
        Field.UDP_SRC: _SOURCE_PORT,
    }
    return Pattern.exact(flow_fields(source, destination, udp_port) | rest).value


def _checksum(data: bytes) -> bytes:
    """RFC 1071. A sum of 16-bit words with end-around carry is the remainder by 0xFFFF."""
    return (-int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)


def ip_frame(source: int, destination: int, protocol: int, segment: bytes, sum_at: int) -> bytes:
    """Between two agents. The segment's checksum is filled in, at the offset `sum_at`."""
    ends = struct.pack("!II", _ip(source), _ip(destination))
    head = struct.pack("!BxHHHBB", 0x45, 20 + len(segment), 0, 0x4000, 64, protocol)
    pseudo = ends + struct.pack("!HH", protocol, len(segment))
    segment = segment[:sum_at] + _checksum(pseudo + segment) + segment[sum_at + 2 :]
    link = _mac(destination).to_bytes(6) + _mac(source).to_bytes(6) + _IPV4.to_bytes(2)
    return link + head + _checksum(head + ends) + ends + segment


def announcement(agent: int) -> bytes:
    """A gratuitous ARP request (RFC 5227 section 3), padded to Ethernet's least size."""
    mac, ip = _mac(agent).to_bytes(6), _ip(agent)
    arp = struct.pack("!HHBBH6sI6xI", 1, _IPV4, 6, 4, 1, mac, ip, ip)
    return (b"\xff" * 6 + mac + _ARP.to_bytes(2) + arp).ljust(60, b"\0")


def in_port_of(question: PacketIn) -> int:
    """A flow from outside comes in on no emulated port."""
    return question.in_port or codec.LOCAL


def packet_in(question: PacketIn) -> bytes:
    label = _LABEL.pack(_MARK, question.switch, question.xid)
    payload = label.ljust(min(question.total_bytes, _LARGEST_PAYLOAD), b"\0")
    match = question.match
    datagram = struct.pack("!HHH2x", _SOURCE_PORT, match.udp_port, 8 + len(payload)) + payload
    frame = ip_frame(match.source, match.destination, _UDP, datagram, 6)
    return codec.packet_in(question.xid, question.buffer_id, in_port_of(question), frame)


def named_xid(order: codec.FlowMod | codec.PacketOut, switch: int) -> int | None:
    """The Packet-in of this switch whose packet an order names, by buffer or by content."""
    if order.buffer_id != NO_BUFFER:
        return order.buffer_id
    if isinstance(order, codec.PacketOut) and len(order.frame) >= _HEADERS + _LABEL.size:
        mark, holder, xid = _LABEL.unpack_from(order.frame, _HEADERS)
        if (mark, holder) == (_MARK, switch):
            return int(xid)
    return None
