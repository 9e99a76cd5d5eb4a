"""The receiving end of a cell's uplinks under LTE's timing: link adaptation and HARQ."""

from bisect import bisect_left, insort
from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache
from math import log10
from operator import itemgetter
from typing import cast

from msgspec import Struct

from gridtick.actors.applications.sources import drop
from gridtick.actors.kernel.agent import Agent
from gridtick.actors.kernel.records import Outcome
from gridtick.actors.radio.reception import UNANSWERED_GRANTS, Peer, Reception
from gridtick.actors.radio.station import Deliver, Rhythm
from gridtick.actors.radio.stream import packets_between
from gridtick.models.radio import lte
from gridtick.models.radio.lte import PROCESSING_NS
from gridtick.models.radio.schedulers.configured import groups_at
from gridtick.models.radio.scheduling import LteUser, Scheduler
from gridtick.models.random import scalar_stream
from gridtick.models.units import TTI_NS
from gridtick.protocol.codec import decode_packets
from gridtick.protocol.messages import Block, Feedback, Grant, Packet, Request
from gridtick.protocol.stamps import Hop, stamp

DECODED_NS = TTI_NS + PROCESSING_NS  # from the start of a subframe


@dataclass(slots=True)
class LtePeer(Peer):
    user: LteUser
    expected: dict[int, "Process"] = field(default_factory=dict)  # by TTI
    #: Blocks that wait for earlier ones, as (start, end, stamps or None, block).
    early: list[tuple[int, int, bytes | None, Block]] = field(default_factory=list)
    spoiled: bool = False  # the next packet to end has lost some of its bytes


class Process(Struct):
    """One block, from its first grant to its verdict."""

    peer: LtePeer
    groups: list[int]
    cqi: int
    promised: int
    tti: int  # of the latest attempt
    attempts: int = 1
    block: Block | None = None  # the first copy that was heard
    heard: Block | None = None  # the latest attempt's
    energy: float = 0.0  # linear SINRs, summed: chase combining


@lru_cache(256)  # nearly all the blocks of one TTI have the same
def _decoded_stamps(hop: Hop, first_tti: int, last_tti: int, decoded_ns: int) -> bytes:
    return (
        stamp(first_tti * TTI_NS, hop.segments)
        + stamp(last_tti * TTI_NS, hop.harq)
        + stamp((last_tti + 1) * TTI_NS, hop.air)
        + stamp(decoded_ns, hop.decode)
    )


class LteReception(Reception[LtePeer]):
    """Decides in every TTI, on what arrived at least 3 ms before."""

    peer_type = LtePeer

    def __init__(
        self, agent: Agent, scheduler: Scheduler, rhythm: Rhythm, hop: Hop, deliver: Deliver
    ) -> None:
        super().__init__(agent, scheduler, rhythm, hop, deliver)
        self.rng = scalar_stream(agent.seed, agent.name, "block errors")
        self.requests: deque[tuple[int, LtePeer, int]] = deque()  # (when usable, whose, its TTI)
        self.processes: deque[Process] = deque()  # granted, in order of TTI
        self.failed: list[Process] = []
        self.released: list[Packet] = []  # in this TTI

    def on_request(self, now: int, sender: int, request: Request) -> None:
        self.requests.append((now + PROCESSING_NS, self.peers[sender], request.tti))
        if not self.awake:
            self.wake(now)

    def on_block(self, now: int, medium: int, block: Block) -> None:
        # A standing grant's sender may use a subframe that we skipped as the lead changed.
        if process := self.peers[block.sender].expected.get(block.tti):
            process.heard = block

    def observe(self, now: int) -> bool:
        cell, processes, requests = self.cell, self.processes, self.requests
        decoded_tti = (now - DECODED_NS) // TTI_NS
        while processes and processes[0].tti <= decoded_tti:
            self._decode(now, processes.popleft())
        if self.released:
            self.deliver(now, self.released)
            self.released = []
        while requests and requests[0][0] <= now:
            _, peer, tti = requests.popleft()
            peer.unanswered = 0
            size = peer.offered if peer.offered > lte.SR_BYTES else lte.SR_BYTES
            self._reported(peer, size, tti * TTI_NS)
        cell.tti = tti = -(-(now + self.lead_ns + PROCESSING_NS) // TTI_NS)
        if tti <= self.last_tti:
            return False
        self.last_tti = tti
        cell.free = self.all_groups
        if self.failed:
            self._resend(now)
        cell.waiting = waiting = []
        for peer in [*self.backlogged.values()]:
            user = peer.user
            backlog = peer.offered - peer.promised
            if backlog <= 0:
                user.backlog_bytes = user.critical_bytes = 0
                del self.backlogged[user.index]
                continue
            user.backlog_bytes = backlog
            user.critical_bytes = backlog if user.critical else 0
            if tti not in peer.expected:
                waiting.append(user)
        return bool(cell.free and (waiting or self.blind))

    def _reported(self, peer: LtePeer, backlog_bytes: int, sent_ns: int) -> None:
        """Here `offered` is the backlog as last reported: no offsets travel with a request."""
        user = peer.user
        if not peer.offered:
            user.oldest_ns = sent_ns
        peer.offered = backlog_bytes
        user.asked_ns = sent_ns
        self.backlogged[user.index] = peer

    def _decode(self, now: int, process: Process) -> None:
        peer, heard, block = process.peer, process.heard, process.block
        del peer.expected[process.tti]
        decoded, sinr_db = False, None
        if heard is not None:
            peer.unanswered = 0
            combined_db = sinr_db = heard.sinr_db
            if block is not None:
                process.energy += 10 ** (sinr_db / 10)
                combined_db = 10 * log10(process.energy)
            decoded = self.rng.random() >= lte.block_error(process.cqi, combined_db)
            if heard.group_count > 1:
                sinr_db += 10 * log10(heard.group_count)
        if block is None:
            peer.promised -= process.promised
            if heard is None:  # the grant was lost, or there was nothing to send
                self._unanswered(peer, process.promised)
                return
            process.block = block = heard
            if not decoded:
                process.energy = 10 ** (heard.sinr_db / 10)
            peer.user.offset_db = lte.outer_loop(peer.user.offset_db, decoded)
            # The report counts even if the block fails: it stands for the real one's next SR.
            if heard.buffer_index:
                self._reported(peer, lte.BUFFER_BYTES[heard.buffer_index], heard.tti * TTI_NS)
            else:
                peer.offered = 0
        if decoded or process.attempts == lte.HARQ_ATTEMPTS:
            self._settle(now, process, block, decoded)
        else:
            self.failed.append(process)
        peer.feedback.send(Feedback(process.tti, peer.received, sinr_db))

    def _unanswered(self, peer: LtePeer, promised: int) -> None:
        if promised and peer.offered:
            peer.unanswered += 1
            # After a one-bit request, one unused grant is reason enough: the device asks again.
            if peer.unanswered >= UNANSWERED_GRANTS or peer.offered <= lte.SR_BYTES:
                peer.offered = 0
            self.backlogged[peer.user.index] = peer

    def _settle(self, now: int, process: Process, block: Block, decoded: bool) -> None:
        """Hands packets on in order, as RLC does. One that has lost any of its bytes is dropped."""
        peer, hop = process.peer, self.hop
        stamps = None
        if decoded:
            self.payload_bytes += block.end - block.start
            stamps = _decoded_stamps(hop, block.tti, process.tti, now)
        if block.start > peer.received:
            insort(peer.early, (block.start, block.end, stamps, block), key=itemgetter(0))
            return
        self._release(now, peer, block, stamps)
        while peer.early and peer.early[0][0] <= peer.received:
            _, _, stamps, block = peer.early.pop(0)
            self._release(now, peer, block, stamps and stamps + stamp(now, hop.reorder))

    def _release(self, now: int, peer: LtePeer, block: Block, stamps: bytes | None) -> None:
        if block.end <= peer.received:
            return
        if peer.received == block.start:
            packets = decode_packets(block.packets)
        else:
            packets = packets_between(block, peer.received, block.end)
        peer.received = block.end
        if stamps is None:
            drop(self.agent, now, packets, Outcome.HARQ_FAILED)
            whole = decode_packets(block.packets)
            whole_end = block.first_end + sum(packet.bytes for packet in whole[1:]) if whole else 0
            peer.spoiled = whole_end < block.end
            return
        if packets and peer.spoiled:
            peer.spoiled = False
            drop(self.agent, now, [packets.pop(0)], Outcome.HARQ_FAILED)
        if packets:
            for packet in packets:
                packet.stamps += stamps
            if packet.born_ns > peer.user.oldest_ns:
                peer.user.oldest_ns = packet.born_ns
            self.released += packets

    def _resend(self, now: int) -> None:
        """A failed block keeps its groups, and comes before any new one."""
        tti, failed, standing = self.cell.tti, self.failed, self.scheduler.standing
        free = set(self.cell.free)
        counts = self.agent.kernel.records.counts
        self.failed = []
        for process in failed:
            block, peer = cast(Block, process.block), process.peer
            groups = groups_at(standing[peer.user.index], tti) if standing else process.groups
            if not groups or tti in peer.expected or not free.issuperset(groups):
                self.failed.append(process)  # not its turn, or the grants' latency has changed
                continue
            free.difference_update(groups)
            process.groups, process.tti, process.heard = groups, tti, None
            process.attempts += 1
            self.processes.append(process)
            peer.expected[tti] = process
            peer.grants.send(Grant(tti, groups, now, block.end - block.start, block.start))
            counts["grants.issued"] += 1
            counts["grants.harq"] += 1
        self.cell.free = sorted(free)

    def apply(self, allocation: dict[int, list[int]]) -> None:
        now, tti = self.cell.now_ns, self.cell.tti
        for index, groups in allocation.items():
            peer = self.by_index[index]
            if tti in peer.expected:  # a sender has one block a TTI, and this one is resending
                continue
            user, count = peer.user, len(groups)
            self.csi_ages.append(now - user.measured_ns)
            if user.backlog_bytes:
                self.request_ages.append(now - user.asked_ns)
            cqi = user.block_cqi(count)
            size = int(count * user.group_bytes * lte.CQI_BITS[cqi - 1]) or 1
            promised = size if user.backlog_bytes else 0
            peer.promised += promised
            process = peer.expected[tti] = Process(peer, groups, cqi, promised, tti)
            self.processes.append(process)
            grant = Grant(tti, groups, now, size)
            peer.grants.send(grant)
            if grant.block_bytes < size:  # a standing grant grows only when it is renewed
                bits = grant.block_bytes / (count * user.group_bytes)
                process.cqi = min(cqi, bisect_left(lte.CQI_BITS, bits) + 1)

    def busy(self) -> bool:
        return bool(self.processes or self.requests or self.backlogged or self.failed or self.blind)
