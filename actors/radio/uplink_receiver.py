"""The receiving end of a cell's uplinks: requests in, grants out, blocks in, feedback out."""
# Compiled: see docs/compiled.md.

from math import log10

from gridtick.actors.kernel.context import Context, Link
from gridtick.actors.metrics import CSI_AGE, GRANTS_ISSUED, REQUEST_AGE, air_bits
from gridtick.actors.radio.stamping import Stamper
from gridtick.actors.radio.standing import Renewer
from gridtick.actors.radio.station import Station
from gridtick.models.radio.cell import User
from gridtick.models.radio.frame import FrameStructure, TimeGrid
from gridtick.models.radio.scheduling import Scheduler
from gridtick.protocol.codec import NO_CAUSE
from gridtick.protocol.packets import Packet
from gridtick.protocol.radio import Block, Carrier, Grant, Request

UNANSWERED_GRANTS = 8  # our assumption: then the backlog is forgotten, until it asks again


class Bearer:
    """A base station's account of one sender's stream."""

    def __init__(self, user: User, grants: Link, feedback: Link) -> None:
        self.user = user
        self.grants = grants
        self.feedback = feedback
        self.renewer: Renewer | None = None
        self.received = 0
        self.promised = 0  # bytes that grants now on their way should bring
        self.unanswered = 0
        self.cause = NO_CAUSE  # the id of the message that last told of its backlog


class UplinkReceiver(Station):
    def __init__(
        self,
        context: Context,
        scheduler: Scheduler,
        frame: FrameStructure,
        carrier: Carrier,
        stamper: Stamper,
    ) -> None:
        super().__init__(context, scheduler, frame.decisions(carrier), "uplink")
        self.frame = frame
        self.slots: TimeGrid = frame.slots(carrier)
        self.stamper = stamper
        self.blind: bool = scheduler.blind
        self.bearers: dict[int, Bearer] = {}  # by agent id
        self.by_index: list[Bearer] = []
        self.arrived: list[Packet] = []  # for its agent to take
        self.arrived_cause = NO_CAUSE  # the id of the block that brought the last of them
        self.last_tti = -1
        self.lead_ns = 0  # until it is next needed
        # Since the last hand-over:
        self.payload_bytes = 0
        self.grants_issued = 0

    def attach(self, grants: Link, feedback: Link) -> None:
        user = self._attach(grants.receiver)
        bearer = self.bearers[grants.receiver] = self._new_bearer(user, grants, feedback)
        self.by_index.append(bearer)
        if self.scheduler.standing:
            bearer.renewer = Renewer(grants, self.scheduler.standing[user.index])

    def _new_bearer(self, user: User, grants: Link, feedback: Link) -> Bearer:
        raise NotImplementedError

    def links_changed(self) -> None:
        self.lead_ns = 0

    def start(self, now: int) -> None:
        if self.blind:
            self._wake(now)

    def on_request(self, now: int, sender: int, request: Request) -> None:
        raise NotImplementedError

    def on_block(self, now: int, block: Block) -> None:
        raise NotImplementedError

    def decode(self, now: int) -> None:
        """Gives its verdict on each block that it has now had the time to process."""

    def take_arrived(self) -> list[Packet]:
        self.context.set_cause(self.arrived_cause)
        arrived, self.arrived = self.arrived, []
        return arrived

    def _next_tti(self, now: int) -> int:
        """The first that a grant sent now is in time for.

        A cell is scheduled as a whole, as far ahead as its slowest grants take on average.
        """
        if not self.lead_ns:
            self.lead_ns = max([bearer.grants.mean_ns() for bearer in self.by_index])
        return self.slots.next(now + self.lead_ns + self.frame.processing_ns) // self.frame.slot_ns

    def _grant(self, bearer: Bearer, groups: list[int], block_bytes: int, cqi: int) -> int:
        """Returns the block size that the sender will use."""
        now, user = self.cell.now_ns, bearer.user
        self.grants_issued += 1
        self.context.sample(CSI_AGE, now - user.measured_ns)
        if user.backlog_bytes:
            self.context.sample(REQUEST_AGE, now - user.asked_ns)
        self.context.set_cause(bearer.cause if user.backlog_bytes else NO_CAUSE)
        if bearer.renewer is not None:
            return bearer.renewer.grant(now, self.cell.tti, block_bytes)
        if self.context.logging:
            self.context.remark(cqi=cqi, bytes=block_bytes or int(user.rate_bytes(len(groups))))
        bearer.grants.send(Grant(self.cell.tti, groups, now, block_bytes))
        return block_bytes

    def _receive(self, user: User, packets: list[Packet], stamps: bytes) -> None:
        for packet in packets:
            self.arrived.append(packet.stamped(stamps))
        if packets:
            self.arrived_cause = self.context.cause()
            user.oldest_ns = max(user.oldest_ns, packets[-1].born_ns)

    def hand_over(self) -> None:
        if self.scheduler.curve:
            self.context.note_curve(self.scheduler.curve)
            self.scheduler.curve = []
        self.context.count(air_bits("block"), 8 * self.payload_bytes)
        self.context.count(GRANTS_ISSUED, self.grants_issued)
        self.payload_bytes = self.grants_issued = 0

    def finish(self) -> None:
        learned = self.scheduler.save()
        if learned is not None:
            self.context.note_learned(learned)


def one_group_db(block: Block) -> float:
    """Its SINR, had all the sender's power been on one group."""
    count = block.group_count
    return block.sinr_db if count == 1 else block.sinr_db + 10 * log10(count)
