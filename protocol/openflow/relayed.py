"""Messages that carry a real controller's OpenFlow bytes. Only its runs know them."""

from gridtick.protocol.codec import Message
from gridtick.protocol.sdn import FlowMod, PacketOut, PortStatus
from gridtick.protocol.stamps import Stamps

NOBODY = -1


class Order(Message, gc=False):
    """From a real controller, through the mind, to a switch."""

    switch: int
    xid: int  # of the Packet-in whose answer it completes, or NOBODY
    data: bytes
    controller: int
    stamps: Stamps = b""


class RealFlowMod(Order):
    air_bits = FlowMod.air_bits


class RealPacketOut(Order):
    air_bits = PacketOut.air_bits


class RealNotice(Message, gc=False):
    """A Port-status, a Flow-removed or an error; or a Hello, from a switch that has restarted."""

    air_bits = PortStatus.air_bits
    switch: int
    data: bytes
    controller: int = NOBODY  # the one that it is for, or else all that are real


RELAYED: tuple[type[Message], ...] = (RealFlowMod, RealPacketOut, RealNotice)
