"""The downlink. A base station holds the queues, so it needs no requests and no grants."""

from gridtick.actors.kernel.agent import Agent, Link
from gridtick.actors.radio.station import Deliver, Rhythm, Station
from gridtick.actors.radio.stream import Sender, last_delays, take
from gridtick.models.radio import lte
from gridtick.models.radio.scheduling import Scheduler
from gridtick.models.units import TTI_NS
from gridtick.protocol.messages import DownlinkBlock, DownlinkCsi, DownlinkFeedback, Packet
from gridtick.protocol.stamps import DownlinkHop, pack2, stamp


class Downlink(Station):
    """The sending end, for all of a base station's users."""

    timer = "downlink"

    def __init__(
        self, agent: Agent, scheduler: Scheduler, rhythm: Rhythm, hop: DownlinkHop, patience_ns: int
    ) -> None:
        super().__init__(agent, scheduler, rhythm)
        self.hop = hop
        self.patience_ns = patience_ns
        self.senders: list[Sender] = []  # by user's index
        self.routes: dict[int, Sender] = {}  # by destination
        self.cell.free = self.all_groups
        agent.handlers |= {DownlinkFeedback: self.on_feedback, DownlinkCsi: self.on_csi}

    def attach(self, sender: Sender, destinations: list[int]) -> None:
        """Receivers are attached in the order of the cell's users."""
        self.users[sender.radio.receiver] = self.cell.users[len(self.senders)]
        self.senders.append(sender)
        self.routes |= dict.fromkeys(destinations, sender)

    def push(self, now: int, packets: list[Packet]) -> None:
        for packet in packets:
            self.routes[packet.destination].push(now, [packet])
        self.wake(now)

    def on_feedback(self, now: int, sender: int, feedback: DownlinkFeedback) -> None:
        self.senders[self.users[sender].index].settle(now, feedback)

    def observe(self, now: int) -> bool:
        cell = self.cell
        cell.tti = now // TTI_NS
        cell.waiting = []
        for user, sender in zip(cell.users, self.senders, strict=True):
            queue = sender.queue
            if sender.sent > queue.settled and now >= sender.sent_ns + self.patience_ns:
                sender.rewind()
            user.backlog_bytes = queue.tail - sender.sent
            if user.backlog_bytes:
                user.critical_bytes, user.oldest_ns = queue.beyond(sender.sent)
                user.asked_ns = now
                cell.waiting.append(user)
        return bool(cell.waiting)

    def apply(self, allocation: dict[int, list[int]]) -> None:
        stamps = stamp(self.cell.now_ns, self.hop.queue)
        for index, groups in allocation.items():
            sender = self.senders[index]
            if sender.queue.tail > sender.sent:
                sender.offer(self.cell.tti, groups, stamps)

    def busy(self) -> bool:
        return any(sender.queue.packets for sender in self.senders)

    def finish(self, now: int) -> None:
        for sender in self.senders:
            sender.finish(now)


class Listener:
    """The receiving end, at an SBS or a device."""

    def __init__(
        self, agent: Agent, feedback: Link, csi: Link, snr_db: float, hop: DownlinkHop, to: Deliver
    ) -> None:
        self.agent = agent
        self.feedback = feedback
        self.csi = csi
        self.snr_db = snr_db
        self.hop = hop
        self.deliver = to
        self.received = 0
        agent.handlers[DownlinkBlock] = self.on_block

    def start(self) -> None:
        self.csi.send(DownlinkCsi(0, lte.cqi_for(self.snr_db), self.snr_db))

    def on_block(self, now: int, medium: int, block: DownlinkBlock) -> None:
        before = self.received
        self.received, packets = take(block, before)
        self.agent.kernel.records.counts["air_bits.downlink_block"] += 8 * (self.received - before)
        sinr_db = block.sinr_db
        self.feedback.send(DownlinkFeedback(block.tti, self.received, None))
        delays_ns = last_delays(packets, now)
        self.csi.send(DownlinkCsi(block.tti, lte.cqi_for(sinr_db), sinr_db, *delays_ns))
        stamps = pack2((now - TTI_NS) << 8 | self.hop.segments, now << 8 | self.hop.air)
        for packet in packets:
            packet.stamps += stamps
        if packets:
            self.deliver(now, packets)
