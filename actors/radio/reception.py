"""The receiving end of a cell's uplinks: requests in, grants out, blocks in, feedback out."""

from collections import Counter, deque
from dataclasses import dataclass
from math import log10
from typing import Generic, Protocol, TypeVar

from gridtick.actors.kernel.agent import Agent, Link
from gridtick.actors.radio.station import Deliver, Rhythm, Station
from gridtick.actors.radio.stream import take
from gridtick.models.radio.scheduling import Scheduler, User
from gridtick.models.units import TTI_NS, next_on_grid
from gridtick.protocol.messages import Block, Csi, Feedback, Grant, Request
from gridtick.protocol.stamps import Hop, pack2

UNANSWERED_GRANTS = 8  # our assumption: then the backlog is forgotten, until it asks again


class GrantLink(Protocol):
    @property
    def mean_ns(self) -> int: ...

    def send(self, grant: Grant, /) -> None: ...


@dataclass(slots=True)
class Peer:
    """A base station's account of one sender's stream."""

    user: User
    grants: GrantLink
    feedback: Link
    offered: int = 0  # how far the stream is believed to reach
    received: int = 0
    promised: int = 0  # bytes that grants now on their way should bring
    unanswered: int = 0
    request_tti: int = -1


P = TypeVar("P", bound=Peer)


class Reception(Station, Generic[P]):
    peer_type: type[P]

    def __init__(
        self, agent: Agent, scheduler: Scheduler, rhythm: Rhythm, hop: Hop, deliver: Deliver
    ) -> None:
        super().__init__(agent, scheduler, rhythm)
        self.hop = hop
        self.deliver = deliver
        self.peers: dict[int, P] = {}  # by agent id
        self.by_index: list[P] = []
        self.backlogged: dict[int, P] = {}  # by user's index: all that may have a backlog
        self.last_tti = -1
        self.lead_ns = 0
        self.blind = scheduler.blind
        # Since the last hand-over: the bytes taken, and the age of the reports behind each grant.
        self.payload_bytes = 0
        self.csi_ages: list[int] = []
        self.request_ages: list[int] = []
        agent.handlers |= {Request: self.on_request, Csi: self.on_csi, Block: self.on_block}

    def attach(self, sender: int, grants: GrantLink, feedback: Link) -> None:
        """Senders are attached in the order of the cell's users."""
        user = self.users[sender] = self.cell.users[len(self.by_index)]
        self.peers[sender] = self.peer_type(user, grants, feedback)
        self.by_index.append(self.peers[sender])

    def plan_lead(self) -> None:
        """A cell is scheduled as a whole, as far ahead as its slowest grants take on average."""
        self.lead_ns = max(peer.grants.mean_ns for peer in self.by_index)

    def start(self, now: int) -> None:
        self.plan_lead()
        if self.blind:
            self.wake(now)

    def on_request(self, now: int, sender: int, request: Request) -> None:
        raise NotImplementedError

    def on_block(self, now: int, medium: int, block: Block) -> None:
        raise NotImplementedError

    def hand_over(self) -> None:
        super().hand_over()
        records = self.agent.kernel.records
        records.counts["air_bits.block"] += 8 * self.payload_bytes
        records.counts["grants.issued"] += len(self.csi_ages)
        for name, ages in (("csi_age", self.csi_ages), ("request_age", self.request_ages)):
            samples = records.samples[name]
            for age_ns, count in Counter(ages).items():
                samples[age_ns] += count
        self.payload_bytes, self.csi_ages, self.request_ages = 0, [], []


class PaperReception(Reception[Peer]):
    """The paper's timing: it decides half a TTI before each of its tier's subframes."""

    peer_type = Peer

    def __init__(
        self, agent: Agent, scheduler: Scheduler, rhythm: Rhythm, hop: Hop, deliver: Deliver
    ) -> None:
        super().__init__(agent, scheduler, rhythm, hop, deliver)
        self.cell.free = self.all_groups
        self.promises: deque[tuple[int, Peer, int]] = deque()  # (when it lands, whose, bytes)

    def on_request(self, now: int, sender: int, request: Request) -> None:
        peer = self.peers[sender]
        if request.again and request.start < peer.received:  # our feedback was lost
            peer.feedback.send(Feedback(request.tti, peer.received, None))
        if request.tti < peer.request_tti:
            return
        peer.request_tti = request.tti
        user = peer.user
        user.asked_ns = request.tti * TTI_NS
        user.critical_bytes = request.critical_bytes
        if peer.received >= request.start:  # or older bytes than the request knows of still wait
            user.oldest_ns = user.asked_ns - request.oldest_age_ns
        peer.offered = request.end
        peer.unanswered = 0
        self.backlogged[user.index] = peer
        if not self.awake:
            self.wake(now)

    def on_block(self, now: int, medium: int, block: Block) -> None:
        peer = self.peers[block.sender]
        peer.unanswered = 0
        before = peer.received
        peer.received, packets = take(block, before)
        if block.end <= before:
            self.agent.kernel.records.counts["grants.empty"] += 1
        elif peer.received < block.end:
            peer.offered = max(peer.offered, block.end)
            self.backlogged[peer.user.index] = peer
            self.wake(now)
        count = block.group_count
        sinr_db = block.sinr_db if count == 1 else block.sinr_db + 10 * log10(count)
        peer.feedback.send(Feedback(block.tti, peer.received, sinr_db))
        self.payload_bytes += peer.received - before
        if packets:
            stamps = pack2((now - TTI_NS) << 8 | self.hop.segments, now << 8 | self.hop.air)
            for packet in packets:
                packet.stamps += stamps
            if packets[-1].born_ns > peer.user.oldest_ns:
                peer.user.oldest_ns = packets[-1].born_ns
            self.deliver(now, packets)

    def observe(self, now: int) -> bool:
        promises, cell = self.promises, self.cell
        while promises and promises[0][0] <= now:
            _, peer, size = promises.popleft()
            peer.promised -= size
            peer.unanswered += 1
            if peer.unanswered > UNANSWERED_GRANTS:
                peer.offered = peer.received
        cell.waiting = waiting = []
        for index in sorted(self.backlogged):
            peer = self.backlogged[index]
            backlog = peer.offered - peer.received - peer.promised
            if backlog > 0:
                peer.user.backlog_bytes = backlog
                waiting.append(peer.user)
            else:
                peer.user.backlog_bytes = 0
                if not peer.promised:
                    del self.backlogged[index]
        earliest_ns = now + self.lead_ns
        subframe_ns = self.rhythm.phase_ns + TTI_NS // 2
        cell.tti = next_on_grid(earliest_ns, self.rhythm.period_ns, subframe_ns) // TTI_NS
        return cell.tti > self.last_tti and (bool(waiting) or self.blind)

    def apply(self, allocation: dict[int, list[int]]) -> None:
        now = self.cell.now_ns
        self.last_tti = tti = self.cell.tti
        lands_ns = (tti + 1) * TTI_NS
        ahead = lands_ns > now + self.rhythm.period_ns  # or it lands before the next decision
        for index, groups in allocation.items():
            peer = self.by_index[index]
            peer.grants.send(Grant(tti, groups, now))
            user = peer.user
            self.csi_ages.append(now - user.measured_ns)
            if user.backlog_bytes:
                self.request_ages.append(now - user.asked_ns)
                size = min(user.backlog_bytes, int(user.rate_bytes(len(groups)))) if ahead else 0
                peer.promised += size
                self.promises.append((lands_ns, peer, size))

    def busy(self) -> bool:
        return self.blind or bool(self.cell.waiting or self.promises)
