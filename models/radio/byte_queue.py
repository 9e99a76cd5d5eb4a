"""A radio link's packets, as one stream of bytes with cumulative offsets."""
# Compiled: see docs/compiled.md.

from typing import final

from gridtick.protocol.packets import CRITICAL_PORT, Packet


@final
class ByteQueue:
    """A packet stays until the receiver has settled its last byte.

    Each search starts from the nearer end, so it passes only packets that are new or in the air.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.packets: list[Packet] = []
        self.head = 0  # where the first packet starts
        self.settled = 0
        self.tail = 0
        self.critical_bytes = 0

    def push(self, packet: Packet) -> bool:
        """Returns whether there was room."""
        if len(self.packets) >= self.limit:
            return False
        self.packets.append(packet)
        self.tail += packet.bytes
        if packet.udp_port == CRITICAL_PORT:
            self.critical_bytes += packet.bytes
        return True

    def settle(self, offset: int) -> None:
        if offset > self.settled:
            self.settled = offset
        done = 0
        for packet in self.packets:
            if self.head + packet.bytes > offset:
                break
            done += 1
            self.head += packet.bytes
            if packet.udp_port == CRITICAL_PORT:
                self.critical_bytes -= packet.bytes
        if done == len(self.packets):
            self.packets.clear()
        elif done:
            del self.packets[:done]

    def ending(self, start: int, end: int) -> list[Packet]:
        """The packets whose last byte is in [start, end)."""
        found: list[Packet] = []
        offset = self.head
        for packet in self.packets:
            offset += packet.bytes
            if offset > end:
                break
            if offset > start:
                found.append(packet)
        return found

    def end_of(self, byte: int) -> int:
        """The offset just past the packet that holds that byte."""
        offset = self.head
        for packet in self.packets:
            offset += packet.bytes
            if offset > byte:
                break
        return offset

    def stamp(self, start: int, end: int, stamps: bytes) -> int:
        """Stamps the packets with a byte in [start, end). Returns the offset past the last."""
        packets, offset = self.packets, self.head
        place = 0
        while offset < end:
            packet = packets[place]
            offset += packet.bytes
            if offset > start:
                packets[place] = packet.stamped(stamps)
            place += 1
        return offset

    def stamp_rest(self, start: int, stamps: bytes) -> None:
        """Stamps the packets with a byte at or past `start`."""
        packets, offset = self.packets, self.tail
        place: int = len(packets)
        while place and offset > start:
            place -= 1
            packet = packets[place]
            packets[place] = packet.stamped(stamps)
            offset -= packet.bytes

    def critical_past(self, byte: int) -> int:
        """The size of the critical packets that have a byte at or past that one."""
        critical, offset = self.critical_bytes, self.head
        for packet in self.packets:
            offset += packet.bytes
            if offset > byte:
                break
            if packet.udp_port == CRITICAL_PORT:
                critical -= packet.bytes
        return critical

    def birth_of(self, byte: int) -> int:
        offset = self.head
        for packet in self.packets:
            offset += packet.bytes
            if offset > byte:
                return packet.born_ns
        raise IndexError(f"byte {byte} is past the queue's end")
