"""The two ends of a radio link's byte stream, for the uplink and the downlink alike."""

from bisect import bisect_right
from dataclasses import dataclass
from math import log2

from msgspec import Raw

from gridtick.actors.kernel.agent import Agent, Link
from gridtick.actors.kernel.records import Outcome
from gridtick.models.sdn.queues import ByteQueue
from gridtick.models.units import TTI_NS
from gridtick.protocol.codec import decode_packets, encode
from gridtick.protocol.messages import CRITICAL_PORT, Block, Feedback, Packet, Transmission


@dataclass(frozen=True, slots=True)
class OwnLink:
    """What a sender knows of its own link."""

    carrier: int
    receiver: int
    snr_db: float  # from reference signals: no interference, and all power on one group
    group_bytes: float
    fading: bool

    def most_bytes(self) -> int:
        """What one group could carry at best. A Rayleigh gain passes 20 once in 5 * 10^8."""
        snr = 10 ** (self.snr_db / 10) * (20 if self.fading else 1)
        return int(self.group_bytes * log2(1 + snr)) + 1


class Sender:
    """Keeps each byte until feedback settles it."""

    def __init__(self, agent: Agent, air: Link, radio: OwnLink, limit: int) -> None:
        self.agent = agent
        self.air = air
        self.radio = radio
        self.most_bytes = radio.most_bytes()
        self.queue = ByteQueue(limit)
        self.sent = 0  # where the next block starts
        self.touched = 0  # the end of the last packet that has been in a block
        self.sent_ns = 0
        self.progress_ns = 0  # when the oldest unsettled byte was sent, or the last one settled
        self.offers: list[tuple[int, int]] = []  # (TTI, the most it can bring), awaiting feedback
        self.full = False

    def push(self, now: int, packets: list[Packet], own: bool = False) -> None:
        """`own` packets are taken up some time after their birth, but are refused at it."""
        refused = self.queue.push(packets)
        if refused:
            agent = self.agent
            agent.kernel.records.end_packets(now, agent.id, refused, Outcome.QUEUE_FULL, own)
            if not self.full:
                agent.log("queue_full", packets=self.queue.limit)
                self.full = True
        elif self.full and len(self.queue.packets) < self.queue.limit // 2:
            self.full = False

    def transmit(
        self, tti: int, groups: list[int], start: int, end: int, stamps: bytes, buffer: int = 0
    ) -> None:
        """Sends bytes [start, end). Packets that go out for the first time get `stamps`."""
        queue, radio = self.queue, self.radio
        if end > self.touched:
            self.touched = queue.stamp(self.touched, end, stamps)
        if end > self.sent:
            self.sent = end
        self.sent_ns = tti * TTI_NS
        ends = queue.ends
        if start < ends[0] and end == queue.tail:
            first, packets = 0, Raw(encode(queue.packets))
        else:
            first = bisect_right(ends, start)
            packets = Raw(encode(queue.packets[first : bisect_right(ends, end)]))
        self.air.send(
            Transmission(
                radio.carrier, radio.receiver, tti, groups, start, end, ends[first], packets, buffer
            )
        )

    def offer(self, tti: int, groups: list[int], stamps: bytes) -> None:
        """A block for eq. 7's receiver, which takes what its rate allows from where it has got to.

        Slow feedback leaves the sender unsure where that is, so the block spans all that is
        unsettled. It stands for an ideal rateless code, in which no bit that is heard is wasted.
        """
        queue, most = self.queue, self.most_bytes * len(groups)
        self.offers.append((tti, most))
        end = self.sent + most
        self.transmit(tti, groups, queue.settled, end if end < queue.tail else queue.tail, stamps)

    def settle(self, now: int, feedback: Feedback) -> list[Packet]:
        """Returns the packets that the feedback finishes."""
        queue = self.queue
        if feedback.received > queue.settled:
            self.progress_ns = now
        done = queue.settle(feedback.received)
        if offers := self.offers:
            while offers and offers[0][0] <= feedback.tti:
                del offers[0]
            reach = queue.settled + sum([most for _, most in offers]) if offers else queue.settled
            if self.sent > reach:
                self.sent = reach
        if self.sent < feedback.received:
            self.sent = feedback.received
        return done

    def rewind(self) -> None:
        self.sent = self.queue.settled
        self.offers.clear()

    def finish(self, now: int) -> None:
        agent = self.agent
        agent.kernel.records.end_packets(now, agent.id, self.queue.packets, Outcome.IN_FLIGHT)


def packets_between(block: Block, start: int, end: int) -> list[Packet]:
    """The block's packets whose last byte is in [start, end)."""
    packets = decode_packets(block.packets)
    if not packets or (start == block.start and end == block.end):
        return packets
    offset = block.first_end - packets[0].bytes
    return [packet for packet in packets if start < (offset := offset + packet.bytes) <= end]


def take(block: Block, received: int) -> tuple[int, list[Packet]]:
    """Eq. 7's receiver takes as many new bytes as the rate allowed.

    Returns its new offset, and the packets that it now has whole.
    """
    end = received + block.capacity_bytes
    if end > block.end:
        end = block.end
    if end <= received:
        return received, []
    if received == block.start and end == block.end:
        return end, decode_packets(block.packets)
    return end, packets_between(block, received, end)


def last_delays(packets: list[Packet], end_ns: int) -> tuple[int | None, int | None]:
    """The delay of the last critical packet, and of the last other one."""
    critical = other = None
    for packet in packets:
        if packet.udp_port == CRITICAL_PORT:
            critical = end_ns - packet.born_ns
        else:
            other = end_ns - packet.born_ns
    return critical, other
