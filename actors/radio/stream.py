"""A radio link's stream of bytes: how a sender makes blocks of it, and a receiver reads them."""
# Compiled: see docs/compiled.md.

from math import log, log2, pow
from typing import NamedTuple

from gridtick.actors.kernel.context import Context, Link
from gridtick.actors.kernel.records import Outcome
from gridtick.actors.radio.stamping import Stamper
from gridtick.models.radio.byte_queue import ByteQueue
from gridtick.models.radio.lte import HARQ_ATTEMPTS, buffer_index
from gridtick.protocol.codec import NO_CAUSE
from gridtick.protocol.packets import CRITICAL_PORT, Packet
from gridtick.protocol.radio import Block, Feedback, Grant, Transmission


class StreamSettings(NamedTuple):
    """What a sender knows of its own link."""

    carrier: int
    receiver: int
    snr_db: float  # from reference signals: no interference, and all power on one group
    group_bytes: float
    shares: int  # how many groups can each have the power that `snr_db` is for
    fading: bool
    slot_ns: int
    queue_limit: int
    patience_ns: int  # the silence after which it takes a message to be lost


class Stream:
    """The sending end. It keeps each byte until feedback settles it."""

    def __init__(self, context: Context, air: Link, settings: StreamSettings) -> None:
        self.context = context
        self.air = air
        self.carrier: int = settings.carrier
        self.receiver: int = settings.receiver
        self.snr_db: float = settings.snr_db
        self.slot_ns: int = settings.slot_ns
        self.patience_ns: int = settings.patience_ns
        self.queue = ByteQueue(settings.queue_limit)
        self.sent = 0  # where the next block starts
        self.touched = 0  # the end of the last packet that has been in a block
        self.reported = 0  # the end of the last packet that the base station has been told of
        self.sent_ns = 0
        self.full = False
        self.in_reach = True  # false if no block could ever carry a byte
        self.cause = NO_CAUSE  # the id of the message that last brought it packets

    def push(self, packets: list[Packet], cause: int) -> None:
        queue, context = self.queue, self.context
        self.cause = cause
        refused = False
        for packet in packets:
            if not queue.push(packet):
                refused = True
                context.end_packet(packet, Outcome.QUEUE_FULL)
        if refused:
            self.note_full()
        elif len(queue.packets) < queue.limit // 2:
            self.full = False

    def note_full(self) -> None:
        if not self.full:
            self.context.log("queue_full", packets=self.queue.limit)
            self.full = True

    def unreported(self) -> list[Packet]:
        return self.queue.ending(max(self.reported, self.touched), self.queue.tail)

    def has_news(self) -> bool:
        return self.queue.tail > self.sent

    def note_reported(self, stamps: bytes) -> None:
        """The base station is being told of all that is in the queue."""
        self.queue.stamp_rest(max(self.reported, self.touched), stamps)
        self.reported = self.queue.tail

    def use(self, now: int, grant: Grant, stamps: bytes) -> bool:
        """Sends a block on the grant. Returns whether it had anything to send."""
        raise NotImplementedError

    def settle(self, now: int, feedback: Feedback) -> None:
        self.queue.settle(feedback.received)
        if self.sent < feedback.received:
            self.sent = feedback.received

    def stalled_ns(self) -> int:
        """When bytes that have had no feedback are taken to be lost."""
        raise NotImplementedError

    def rewind_if_stalled(self, now: int) -> bool:
        stalled = self.sent > self.queue.settled and now >= self.stalled_ns()
        if stalled:
            self._rewind()
        return stalled

    def _rewind(self) -> None:
        self.sent = self.queue.settled

    def _transmit(self, grant: Grant, start: int, end: int, stamps: bytes, buffer: int) -> None:
        """Sends bytes [start, end). Packets that go out for the first time get `stamps`."""
        queue = self.queue
        if end > self.touched:
            self.touched = queue.stamp(self.touched, end, stamps)
        if end > self.sent:
            self.sent = end
        self.sent_ns = grant.tti * self.slot_ns
        self.air.send(
            Transmission(
                self.carrier, self.receiver, grant.tti, grant.groups, start, end,
                queue.end_of(start), queue.ending(start, end), buffer,
            )
        )  # fmt: skip

    def finish(self) -> None:
        self.context.end_packets(self.queue.packets, Outcome.IN_FLIGHT)


class RatelessStream(Stream):
    """For eq. 7's receiver, which takes what its rate allows from where it has got to.

    Slow feedback leaves the sender unsure where that is, so a block spans all that is unsettled.
    It stands for an ideal rateless code, in which no bit that is heard is wasted.
    """

    def __init__(self, context: Context, air: Link, settings: StreamSettings) -> None:
        super().__init__(context, air, settings)
        # A Rayleigh gain passes 20 once in 5 * 10^8.
        best_snr: float = pow(10, self.snr_db / 10) * (20 if settings.fading else 1)
        self.most_bytes: int = int(settings.group_bytes * log2(1 + best_snr)) + 1  # on one group
        # However thinly the power is spread, the rate stays below this.
        self.in_reach = settings.group_bytes * best_snr * settings.shares / log(2) >= 1
        self.unanswered: list[Grant] = []

    def use(self, now: int, grant: Grant, stamps: bytes) -> bool:
        queue = self.queue
        self.unanswered.append(grant)
        end = min(self.sent + self.most_bytes * len(grant.groups), queue.tail)
        self._transmit(grant, queue.settled, end, stamps, 0)
        return True

    def settle(self, now: int, feedback: Feedback) -> None:
        super().settle(now, feedback)
        grants = self.unanswered
        if grants:
            while grants and grants[0].tti <= feedback.tti:
                grants.pop(0)
            reach = self.queue.settled
            for grant in grants:
                reach += self.most_bytes * len(grant.groups)
            self.sent = min(self.sent, reach)

    def stalled_ns(self) -> int:
        return self.sent_ns + self.patience_ns

    def _rewind(self) -> None:
        super()._rewind()
        self.unanswered.clear()


class HarqStream(Stream):
    """Blocks of the size that the grant gives, each with a report of what is left."""

    def __init__(
        self, context: Context, air: Link, settings: StreamSettings, stamper: Stamper
    ) -> None:
        super().__init__(context, air, settings)
        self.stamper = stamper
        self.progress_ns = 0  # when the oldest unsettled byte was sent, or the last one settled

    def use(self, now: int, grant: Grant, stamps: bytes) -> bool:
        queue, start = self.queue, grant.resend_from
        if start >= 0:
            if start < queue.settled:
                return False
            self._transmit(grant, start, start + grant.block_bytes, stamps, 0)
            return True
        self.rewind_if_stalled(now)
        start = self.sent
        if start == queue.tail:
            return False
        if start == queue.settled:
            self.progress_ns = now
        end = min(start + grant.block_bytes, queue.tail)
        left = queue.tail - end
        self._transmit(grant, start, end, stamps, buffer_index(left) if left else 0)
        if left:
            self.note_reported(self.stamper.asked(now, now + self.slot_ns))
        return True

    def settle(self, now: int, feedback: Feedback) -> None:
        if feedback.received > self.queue.settled:
            self.progress_ns = now
        super().settle(now, feedback)

    def stalled_ns(self) -> int:
        """By then a block that has had no verdict must be past all its HARQ attempts."""
        return self.progress_ns + (HARQ_ATTEMPTS + 1) * self.patience_ns


def packets_between(block: Block, start: int, end: int) -> list[Packet]:
    """The block's packets whose last byte is in [start, end)."""
    packets = block.packets
    if not packets or (start == block.start and end == block.end):
        return packets
    found: list[Packet] = []
    offset = block.first_end - packets[0].bytes
    for packet in packets:
        offset += packet.bytes
        if start < offset <= end:
            found.append(packet)
    return found


def rateless_reach(block: Block, received: int) -> int:
    """Eq. 7's receiver takes as many new bytes as the rate allowed. Returns its new offset."""
    return max(received, min(received + block.capacity_bytes, block.end))


def last_delay(packets: list[Packet], critical: bool, end_ns: int) -> int | None:
    """Of the last packet of that class."""
    for place in range(len(packets) - 1, -1, -1):
        packet = packets[place]
        if (packet.udp_port == CRITICAL_PORT) == critical:
            return end_ns - packet.born_ns
    return None
