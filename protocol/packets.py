"""Users' packets, and the base of the messages that are too many to encode."""
# Compiled: see docs/compiled.md.

from gridtick.protocol.codec import Message, encode
from gridtick.protocol.stamps import Stamps

CRITICAL_PORT = 4713  # IEEE C37.118.2's UDP port stands for all critical traffic
BEST_EFFORT_PORT = 5001


class Direct(Message, frozen=True, gc=False):
    """A message that, within a host, is handed over as it is.

    WARNING: its sender must not change a list in it afterwards, and nor may its receiver.
    """

    def wire_bytes(self) -> int:
        return len(encode(self))

    def cargo(self) -> "list[Packet]":
        """The packets of which it holds the last copy, and which are lost with it."""
        return []


class Packet(Direct, frozen=True, tag=False):
    """A packet of users' traffic. Only its size is emulated, not its content."""

    source: int
    number: int
    group: int
    destination: int
    udp_port: int
    bytes: int
    born_ns: int
    stamps: Stamps = b""
    question_ns: int = -1  # for a reply: the birth of the packet that it answers
    hop_limit: int = 255

    def stamped(self, stamps: Stamps, hops: int = 0) -> "Packet":
        return Packet(
            self.source, self.number, self.group, self.destination, self.udp_port, self.bytes,
            self.born_ns, self.stamps + stamps, self.question_ns, self.hop_limit - hops,
        )  # fmt: skip


class Frame(Direct, frozen=True):
    """Packets that cross a wire together."""

    packets: list[Packet]

    def cargo(self) -> list[Packet]:
        return self.packets


def all_stamped(packets: list[Packet], stamps: bytes) -> list[Packet]:
    return [packet.stamped(stamps) for packet in packets]
