"""A switch's end of one OpenFlow connection, with no I/O: bytes in, bytes out.

It answers at once whatever needs none of the switch's changing state. Flow-mods and Packet-outs
are checked here, and then travel to the switch in emulated time.
"""

import struct
from typing import NamedTuple

from gridtick.protocol.openflow import codec as of
from gridtick.protocol.openflow.codec import Error, Refusal, Type
from gridtick.protocol.openflow.ethernet import named_xid
from gridtick.protocol.sdn import NO_BUFFER

_DESC, _PORT_DESC = 0, 13  # multipart types
_MULTIPART = struct.Struct("!HH4x")
_CONFIG = struct.Struct("!HH")
_VERSION_BITMAP = struct.Struct("!HHI")
_PORTS_IN_A_REPLY = 1000
_BUFFERS = 1 << 16  # what it claims; it has one for each pending flow


class Broken(Exception):
    """The connection cannot go on. The text completes "the controller ..."."""


class Datapath(NamedTuple):
    switch: int  # agent id
    number: int  # the N of switch-N
    ports: int
    announcement: bytes = b""  # the control centre's ARP, if it makes one


class Heard(NamedTuple):
    """An order to pass on, or the error with which some message was answered."""

    switch: int
    data: bytes
    order: of.FlowMod | of.PacketOut | Error


class Session:
    def __init__(self, datapath: Datapath) -> None:
        self.datapath = datapath
        self.unread = b""
        self.unsent = of.message(Type.HELLO, 0, _VERSION_BITMAP.pack(1, 8, 1 << of.VERSION))
        self.config = _CONFIG.pack(0, 128)
        self.greeted = self.ready = self.echoed = False

    def ping(self) -> None:
        self.echoed = False
        self.unsent += of.message(Type.ECHO_REQUEST, 0)

    def announce(self, centre_port: int | None) -> None:
        """Or a learning switch would flood for ever towards a centre that never sends."""
        if centre_port and (frame := self.datapath.announcement):
            self.unsent += of.packet_in(0, NO_BUFFER, centre_port, frame)

    def feed(self, received: bytes) -> list[Heard]:
        """Raises `Broken`, and nothing else, whatever the bytes."""
        data, start, heard = self.unread + received, 0, []
        while len(data) - start >= of.HEADER.size:
            version, kind, length, xid = of.HEADER.unpack_from(data, start)
            expected = version == of.VERSION if self.greeted else kind == Type.HELLO
            if not expected or length < of.HEADER.size:
                raise Broken(f"sent what is not OpenFlow 1.3: {data[start : start + 16]!r}")
            if start + length > len(data):
                break
            whole, start = data[start : start + length], start + length
            try:
                if not self._answer(kind, xid, whole) and (order := self._order(whole)):
                    heard.append(Heard(self.datapath.switch, whole, order))
            except Refusal as refusal:
                self.unsent += of.error(refusal.error, whole)
                heard.append(Heard(self.datapath.switch, whole, refusal.error))
        self.unread = data[start:]
        return heard

    def _answer(self, kind: int, xid: int, whole: bytes) -> bool:
        """Returns whether the message has been dealt with."""
        body = whole[of.HEADER.size :]
        match kind:
            case Type.HELLO:
                self._greet(whole[0], body)
            case Type.ECHO_REQUEST:
                self.unsent += of.message(Type.ECHO_REPLY, xid, body)
            case Type.ECHO_REPLY:
                self.echoed = True
            case Type.FEATURES_REQUEST:
                features = struct.pack("!QIB11x", self.datapath.number + 1, _BUFFERS, 1)
                self.unsent += of.message(Type.FEATURES_REPLY, xid, features)
                self.ready = True
            case Type.SET_CONFIG:
                self.config = _CONFIG.pack(*of.unpack(_CONFIG, body))
            case Type.GET_CONFIG_REQUEST:
                self.unsent += of.message(Type.GET_CONFIG_REPLY, xid, self.config)
            case Type.BARRIER_REQUEST:
                self.unsent += of.message(Type.BARRIER_REPLY, xid)
            case Type.MULTIPART_REQUEST:
                self._describe(xid, of.unpack(_MULTIPART, body)[0])
            case _:
                return kind == Type.ERROR  # an error in reply to an error would never end
        return True

    def _greet(self, version: int, elements: bytes) -> None:
        agreed = version >= of.VERSION
        if len(elements) >= _VERSION_BITMAP.size:
            kind, _, bitmap = _VERSION_BITMAP.unpack_from(elements)
            agreed = bitmap >> of.VERSION & 1 if kind == 1 else agreed
        if not agreed:
            text = struct.pack("!HH", *Error.INCOMPATIBLE.value) + b"only OpenFlow 1.3"
            self.unsent += of.message(Type.ERROR, 0, text)
            raise Broken(f"does not speak OpenFlow 1.3 (its Hello has wire version {version})")
        self.greeted = True

    def _describe(self, xid: int, what: int) -> None:
        switch, number, count, *_ = self.datapath
        if what == _DESC:
            texts = b"gridtick", b"emulated", b"gridtick", b"", b"switch-%d" % number
            parts = [struct.pack("256s256s256s32s256s", *texts)]
        elif what == _PORT_DESC:
            ports = [of.port(switch, port) for port in range(1, count + 1)]
            starts = range(0, max(1, count), _PORTS_IN_A_REPLY)
            parts = [b"".join(ports[start : start + _PORTS_IN_A_REPLY]) for start in starts]
        else:
            raise Refusal(Error.BAD_MULTIPART)
        for place, part in enumerate(parts, 1):
            head = _MULTIPART.pack(what, place < len(parts))
            self.unsent += of.message(Type.MULTIPART_REPLY, xid, head + part)

    def _order(self, whole: bytes) -> of.FlowMod | of.PacketOut | None:
        order = of.decode_order(whole)
        reserved = [of.IN_PORT, of.FLOOD, of.ALL, of.LOCAL]
        if isinstance(order, of.PacketOut):
            if order.frame and order.frame == self.datapath.announcement:
                return None  # every switch has had it already
            reserved.append(of.TABLE)
            if named_xid(order, self.datapath.switch) is None:
                raise Refusal(Error.BAD_PACKET)
        elif len(order.outputs) == 1:
            reserved.append(of.CONTROLLER)
        for port, _ in order.outputs:
            if not (0 < port <= self.datapath.ports or port in reserved):
                raise Refusal(Error.BAD_OUT_PORT)
        return order
