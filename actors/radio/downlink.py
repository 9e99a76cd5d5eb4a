"""The downlink. A base station holds the queues, so it needs no requests and no grants."""
# Compiled: see docs/compiled.md.

from typing import final

from gridtick.actors import metrics
from gridtick.actors.kernel.context import Context, Link
from gridtick.actors.radio.stamping import received
from gridtick.actors.radio.station import Station
from gridtick.actors.radio.stream import Stream, last_delay, packets_between, rateless_reach
from gridtick.models.radio.frame import TimeGrid
from gridtick.models.radio.lte import cqi_for
from gridtick.models.radio.scheduling import Scheduler
from gridtick.protocol.packets import Packet, all_stamped
from gridtick.protocol.radio import DownlinkBlock, DownlinkCsi, DownlinkFeedback, Grant
from gridtick.protocol.stamps import DownlinkParts, stamp


class DownlinkSender(Station):
    """The sending end, for all of a base station's users."""

    def __init__(
        self, context: Context, scheduler: Scheduler, slots: TimeGrid, parts: DownlinkParts
    ) -> None:
        super().__init__(context, scheduler, slots, "downlink")
        self.parts = parts
        self.streams: list[Stream] = []  # by user's index
        self.routes: dict[int, Stream] = {}  # by destination

    def attach(self, stream: Stream, destinations: list[int]) -> None:
        self._attach(stream.receiver)
        self.streams.append(stream)
        self.routes.update(dict.fromkeys(destinations, stream))

    def push(self, now: int, packets: list[Packet]) -> None:
        for packet in packets:
            self.routes[packet.destination].push([packet], self.context.cause())
        self._wake(now)

    def on_feedback(self, now: int, sender: int, feedback: DownlinkFeedback) -> None:
        self.streams[self.users[sender].index].settle(now, feedback)

    def _observe(self, now: int) -> bool:
        cell = self.cell
        cell.tti = now // cell.tti_ns
        cell.waiting = []
        for user in cell.users:
            stream = self.streams[user.index]
            stream.rewind_if_stalled(now)
            user.backlog_bytes = stream.queue.tail - stream.sent if stream.in_reach else 0
            if user.backlog_bytes:
                user.critical_bytes = stream.queue.critical_past(stream.sent)
                user.oldest_ns = stream.queue.birth_of(stream.sent)
                user.asked_ns = now
                cell.waiting.append(user)
        return bool(cell.waiting)

    def _apply(self, index: int, groups: list[int]) -> None:
        stream, now = self.streams[index], self.cell.now_ns
        if stream.has_news():
            self.context.set_cause(stream.cause)
            stream.use(now, Grant(self.cell.tti, groups, now), stamp(now, self.parts.queue))

    def _busy(self) -> bool:
        for stream in self.streams:  # noqa: SIM110  # compiled methods cannot hold a generator
            if stream.queue.packets and stream.in_reach:
                return True
        return False

    def hand_over(self) -> None:
        self.scheduler.curve.clear()  # the learning curve is the uplink's

    def finish(self) -> None:
        for stream in self.streams:
            stream.finish()


@final
class DownlinkReceiver:
    """The receiving end, at an SBS or a device."""

    def __init__(
        self, feedback: Link, csi: Link, snr_db: float, parts: DownlinkParts, slot_ns: int
    ) -> None:
        self.feedback = feedback
        self.csi = csi
        self.snr_db = snr_db
        self.parts = parts
        self.slot_ns = slot_ns
        self.received = 0

    def start(self) -> None:
        self.csi.send(DownlinkCsi(0, cqi_for(self.snr_db), self.snr_db))

    def on_block(self, now: int, block: DownlinkBlock) -> list[Packet]:
        """Returns the packets that it finishes."""
        before = self.received
        self.received = rateless_reach(block, before)
        packets = packets_between(block, before, self.received)
        self.csi.context.count(metrics.air_bits("downlink_block"), 8 * (self.received - before))
        self.feedback.send(DownlinkFeedback(block.tti, self.received, None))
        critical_ns, other_ns = last_delay(packets, True, now), last_delay(packets, False, now)
        sinr_db = block.sinr_db
        self.csi.send(DownlinkCsi(block.tti, cqi_for(sinr_db), sinr_db, critical_ns, other_ns))
        return all_stamped(packets, received(self.parts, now, self.slot_ns))
