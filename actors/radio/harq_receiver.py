"""The receiving end of a cell's uplinks under LTE's timing: link adaptation and HARQ."""
# Compiled: see docs/compiled.md.

from bisect import insort
from math import log10, pow
from operator import attrgetter
from typing import cast, final

from gridtick.actors import metrics
from gridtick.actors.kernel.context import Context, Link
from gridtick.actors.kernel.records import AgentId, Outcome
from gridtick.actors.radio.stamping import Stamper
from gridtick.actors.radio.stream import packets_between
from gridtick.actors.radio.uplink_receiver import (
    UNANSWERED_GRANTS,
    Bearer,
    UplinkReceiver,
    one_group_db,
)
from gridtick.models.radio.cell import LteUser, User
from gridtick.models.radio.frame import FrameStructure
from gridtick.models.radio.lte import (
    BUFFER_BYTES,
    HARQ_ATTEMPTS,
    SR_BYTES,
    block_bytes,
    block_error,
    cqi_to_carry,
    outer_loop,
)
from gridtick.models.radio.schedulers.configured import groups_at
from gridtick.models.radio.scheduling import Scheduler
from gridtick.models.random import scalar_stream
from gridtick.protocol.codec import NO_CAUSE
from gridtick.protocol.radio import Block, Carrier, Feedback, Grant, Request


@final
class HarqProcess:
    """One block, from its first grant to its verdict."""

    def __init__(self, user: int, groups: list[int], cqi: int, promised: int, tti: int) -> None:
        self.user = user  # its index
        self.groups = groups
        self.cqi = cqi
        self.promised = promised
        self.tti = tti  # of the latest attempt
        self.attempts = 1
        self.block: Block | None = None  # the first copy that was heard
        self.heard: Block | None = None  # the latest attempt's
        self.energy = 0.0  # linear SINRs, summed: chase combining
        self.gain_db = 0.0  # from sending on only a part of its groups
        self.cause = NO_CAUSE  # the id of the latest block that was heard


@final
class EarlyBlock:
    """One that has its verdict, and waits for an earlier one."""

    def __init__(self, block: Block, stamps: bytes | None) -> None:
        self.block = block
        self.stamps = stamps  # None: it failed


class HarqBearer(Bearer):
    def __init__(self, user: User, grants: Link, feedback: Link) -> None:
        super().__init__(user, grants, feedback)
        self.reported_bytes = 0  # its backlog, as last reported
        self.backlogged = False  # it may have a backlog
        self.expected: list[HarqProcess] = []  # in order of TTI
        self.early: list[EarlyBlock] = []  # in order of offset
        self.spoiled = False  # the next packet to end has lost some of its bytes

    def expects(self, tti: int) -> bool:
        """For the TTI being scheduled: a sender has one block in each."""
        return bool(self.expected) and self.expected[-1].tti == tti


@final
class HeardRequest:
    def __init__(self, usable_ns: int, bearer: HarqBearer, tti: int, id: int) -> None:
        self.usable_ns = usable_ns
        self.bearer = bearer
        self.tti = tti
        self.id = id


class HarqReceiver(UplinkReceiver):
    """Decides in every slot, on what it has had the time to process."""

    def __init__(
        self,
        context: Context,
        scheduler: Scheduler,
        frame: FrameStructure,
        carrier: Carrier,
        stamper: Stamper,
    ) -> None:
        super().__init__(context, scheduler, frame, carrier, stamper)
        self.rng = scalar_stream(context.seed, context.name, "block errors")
        self.backlogged: list[HarqBearer] = []  # the longest-standing first
        self.requests: list[HeardRequest] = []
        self.processes: list[HarqProcess] = []  # granted, in order of TTI
        self.failed: list[HarqProcess] = []

    def _new_bearer(self, user: User, grants: Link, feedback: Link) -> Bearer:
        return HarqBearer(user, grants, feedback)

    def on_request(self, now: int, sender: int, request: Request) -> None:
        bearer = cast(HarqBearer, self.bearers[sender])
        usable_ns = now + self.frame.processing_ns
        self.requests.append(HeardRequest(usable_ns, bearer, request.tti, self.context.cause()))
        self._wake(now)

    def on_block(self, now: int, block: Block) -> None:
        # A standing grant's sender may use a slot that we skipped as the lead changed.
        for process in cast(HarqBearer, self.bearers[block.sender]).expected:
            if process.tti == block.tti:
                process.heard, process.cause = block, self.context.cause()
                return

    def _observe(self, now: int) -> bool:
        cell = self.cell
        self._read_requests(now)
        cell.tti = tti = self._next_tti(now)
        if tti <= self.last_tti:
            return False
        self.last_tti = tti
        cell.free = self.all_groups
        if self.failed:
            self._resend(now)
        cell.waiting = []
        bearers, self.backlogged = self.backlogged, []
        for bearer in bearers:
            user = bearer.user
            user.backlog_bytes = max(0, bearer.reported_bytes - bearer.promised)
            user.critical_bytes = user.backlog_bytes if user.critical else 0
            bearer.backlogged = user.backlog_bytes > 0
            if bearer.backlogged:
                self.backlogged.append(bearer)
                if not bearer.expects(tti):
                    cell.waiting.append(user)
        return bool(cell.free) and (bool(cell.waiting) or self.blind)

    def _read_requests(self, now: int) -> None:
        while self.requests and self.requests[0].usable_ns <= now:
            request = self.requests.pop(0)
            bearer = request.bearer
            bearer.unanswered = 0
            self._note_report(bearer, max(bearer.reported_bytes, SR_BYTES), request.tti, request.id)

    def _note_report(self, bearer: HarqBearer, backlog_bytes: int, tti: int, id: int) -> None:
        bearer.cause = id
        user = bearer.user
        user.asked_ns = tti * self.frame.slot_ns
        if not bearer.reported_bytes:
            user.oldest_ns = user.asked_ns
        bearer.reported_bytes = backlog_bytes
        self._note_backlog(bearer)

    def _note_backlog(self, bearer: HarqBearer) -> None:
        if not bearer.backlogged:
            bearer.backlogged = True
            self.backlogged.append(bearer)

    def decode(self, now: int) -> None:
        last_tti = (now - self.frame.processing_ns) // self.frame.slot_ns - 1
        while self.processes and self.processes[0].tti <= last_tti:
            process = self.processes.pop(0)
            self._decode(now, cast(HarqBearer, self.by_index[process.user]), process)

    def _decode(self, now: int, bearer: HarqBearer, process: HarqProcess) -> None:
        heard = process.heard
        self.context.set_cause(process.cause)
        bearer.expected.pop(0)
        decoded = False
        if heard is not None:
            bearer.unanswered = 0
            decoded = self._try_decoding(process, heard)
        if process.block is None:
            bearer.promised -= process.promised
            if heard is None:  # the grant was lost, or there was nothing to send
                self._note_unanswered(bearer, process.promised)
                return
            process.block = heard
            self._note_first_attempt(bearer, heard, decoded)
        if self.context.logging:
            self._log_attempt(process, process.block, decoded)
        if decoded or process.attempts == HARQ_ATTEMPTS:
            self._settle(now, bearer, process.block, process.tti, decoded)
        else:
            self.failed.append(process)
        sinr_db: float | None = None
        if heard is not None:
            sinr_db = one_group_db(heard)
        bearer.feedback.send(Feedback(process.tti, bearer.received, sinr_db))

    def _log_attempt(self, process: HarqProcess, block: Block, decoded: bool) -> None:
        self.context.detail(
            "harq",
            sender=AgentId(block.sender),
            tti=process.tti,
            attempt=process.attempts,
            cqi=process.cqi,
            sinr_db=process.heard and process.heard.sinr_db + process.gain_db,
            decoded=decoded,
            packets=block.packets,
        )

    def _try_decoding(self, process: HarqProcess, heard: Block) -> bool:
        sinr_db = heard.sinr_db + process.gain_db
        if process.block is not None:
            process.energy += pow(10, sinr_db / 10)
            sinr_db = 10 * log10(process.energy)
        draw: float = self.rng.random()
        decoded = draw >= block_error(process.cqi, sinr_db)
        if not decoded and process.block is None:
            process.energy = pow(10, sinr_db / 10)
        return decoded

    def _note_first_attempt(self, bearer: HarqBearer, block: Block, decoded: bool) -> None:
        user = cast(LteUser, bearer.user)
        user.offset_db = outer_loop(user.offset_db, decoded)
        # The report counts even if the block fails: it stands for the real one's next SR.
        if block.buffer_index:
            self._note_report(
                bearer, BUFFER_BYTES[block.buffer_index], block.tti, self.context.cause()
            )
        else:
            bearer.reported_bytes = 0

    def _note_unanswered(self, bearer: HarqBearer, promised: int) -> None:
        if promised and bearer.reported_bytes:
            bearer.unanswered += 1
            # After a one-bit request, one unused grant is reason enough: the device asks again.
            if bearer.unanswered >= UNANSWERED_GRANTS or bearer.reported_bytes <= SR_BYTES:
                bearer.reported_bytes = 0
            self._note_backlog(bearer)

    def _settle(self, now: int, bearer: HarqBearer, block: Block, tti: int, decoded: bool) -> None:
        """Hands packets on in order, as RLC does."""
        stamps: bytes | None = None
        if decoded:
            self.payload_bytes += block.end - block.start
            stamps = self.stamper.decoded(block.tti, tti, now)
        if block.start > bearer.received:
            insort(bearer.early, EarlyBlock(block, stamps), key=attrgetter("block.start"))
            return
        self._release(bearer, block, stamps)
        while bearer.early and bearer.early[0].block.start <= bearer.received:
            early = bearer.early.pop(0)
            stamps = None if early.stamps is None else early.stamps + self.stamper.reordered(now)
            self._release(bearer, early.block, stamps)

    def _release(self, bearer: HarqBearer, block: Block, stamps: bytes | None) -> None:
        """A packet that has lost any of its bytes is dropped."""
        if block.end <= bearer.received:
            return
        packets = packets_between(block, bearer.received, block.end)
        bearer.received = block.end
        if stamps is None:
            self.context.end_packets(packets, Outcome.HARQ_FAILED)
            bearer.spoiled = _ends_within_a_packet(block)
            return
        if packets and bearer.spoiled:
            bearer.spoiled = False
            self.context.end_packets(packets[:1], Outcome.HARQ_FAILED)
            packets = packets[1:]
        self._receive(bearer.user, packets, stamps)

    def _resend(self, now: int) -> None:
        """A failed block keeps its groups, and comes before any new one."""
        tti, failed, standing = self.cell.tti, self.failed, self.scheduler.standing
        self.failed = []
        for process in failed:
            block, bearer = (
                cast(Block, process.block),
                cast(HarqBearer, self.by_index[process.user]),
            )
            groups = groups_at(standing[process.user], tti) if standing else process.groups
            left = [group for group in self.cell.free if group not in groups]
            taken = len(self.cell.free) - len(left) < len(groups)
            if not groups or bearer.expects(tti) or taken:
                self.failed.append(process)  # not its turn, or the grants' latency has changed
                continue
            self.cell.free = left
            process.groups, process.tti, process.heard = groups, tti, None
            process.attempts += 1
            self.processes.append(process)
            bearer.expected.append(process)
            self.context.set_cause(process.cause)
            if self.context.logging:
                size = block.end - block.start
                self.context.remark(cqi=process.cqi, bytes=size, packets=block.packets)
            bearer.grants.send(Grant(tti, groups, now, block.end - block.start, block.start))
            self.grants_issued += 1
            self.context.count(metrics.GRANTS_HARQ)

    def _apply(self, index: int, groups: list[int]) -> None:
        bearer = cast(HarqBearer, self.by_index[index])
        if bearer.expects(self.cell.tti):  # it is resending
            return
        user = cast(LteUser, bearer.user)
        cqi, width = user.block_cqi(len(groups)), user.width(len(groups))
        if width < len(groups) and bearer.renewer is None:
            groups = groups[: max(1, int(width))]
        size = max(1, block_bytes(width, user.group_bytes, cqi))
        used = self._grant(bearer, groups, size, cqi)
        if used < size:  # a standing grant grows only when it is renewed
            cqi = min(cqi, cqi_to_carry(used, width, user.group_bytes))
        process = HarqProcess(index, groups, cqi, size if user.backlog_bytes else 0, self.cell.tti)
        if width < len(groups):
            process.gain_db = 10 * log10(len(groups) / width)
        bearer.promised += process.promised
        bearer.expected.append(process)
        self.processes.append(process)

    def _busy(self) -> bool:
        return self.blind or bool(self.processes or self.requests or self.backlogged or self.failed)


def _ends_within_a_packet(block: Block) -> bool:
    if not block.packets:
        return True
    end = block.first_end - block.packets[0].bytes
    for packet in block.packets:
        end += packet.bytes
    return end < block.end
