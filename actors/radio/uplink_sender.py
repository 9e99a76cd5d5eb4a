"""The sending end of an uplink: a device's towards its SBS, or an SBS's towards its eNB."""
# Compiled: see docs/compiled.md.

from typing import final

from gridtick.actors import metrics
from gridtick.actors.applications.sources import Source
from gridtick.actors.kernel.context import Context, Link
from gridtick.actors.kernel.records import Metric
from gridtick.actors.radio.access import Access
from gridtick.actors.radio.stamping import Stamper
from gridtick.actors.radio.stream import Stream, last_delay
from gridtick.models.radio.frame import FrameStructure
from gridtick.models.radio.lte import cqi_for
from gridtick.models.units import NEVER
from gridtick.protocol.codec import NO_CAUSE
from gridtick.protocol.packets import Packet
from gridtick.protocol.radio import Csi, Feedback, Grant
from gridtick.protocol.scheduling import StandingGrant


@final
class Granted:
    def __init__(self, grant: Grant, heard_ns: int) -> None:
        self.grant = grant
        self.heard_ns = heard_ns


@final
class UplinkSender:
    """Asks, is granted, sends and reports. It sleeps until its access method could have to act."""

    def __init__(
        self, access: Access, frame: FrameStructure, stamper: Stamper, csi: Link, csi_period_ns: int
    ) -> None:
        self.access = access
        self.stream: Stream = access.stream
        self.context: Context = access.stream.context
        self.frame = frame
        self.stamper = stamper
        self.csi = csi
        self.csi_period_ns = csi_period_ns  # the least time between reports
        self.source: Source | None = None
        self.birth_ns = NEVER  # of its source's next packet
        self.wake_ns = NEVER
        self.report_ns = 0

    def start(self, now: int) -> None:
        self.csi.send(Csi(0, cqi_for(self.stream.snr_db), self.stream.snr_db))
        if self.source is not None:
            self.source.draw()
            self.birth_ns = self.source.next_ns
        self._plan(now)

    def relay(self, now: int, packets: list[Packet]) -> None:
        self.stream.push(packets, self.context.cause())
        self._plan(now)

    def _catch_up(self, now: int) -> None:
        """Queues the packets born since it was last awake."""
        if self.birth_ns <= now and self.source is not None:
            queue = self.stream.queue
            self.stream.push(self.source.take(now, queue.limit - len(queue.packets)), NO_CAUSE)
            if self.source.next_ns <= now:
                self.source.refuse(now)
                self.stream.note_full()
            self.birth_ns = self.source.next_ns

    def _plan(self, now: int) -> None:
        due_ns = self.access.due_ns(now, self.birth_ns)
        if due_ns < self.wake_ns:
            due_ns = self.access.occasions.next(max(due_ns, now))
            if due_ns < self.wake_ns:
                self.wake_ns = due_ns
                self.context.set_timer(due_ns, "occasion")

    def on_occasion(self, now: int) -> None:
        if now == self.wake_ns:  # or else an earlier timer has taken this one's place
            self.wake_ns = NEVER
            self._catch_up(now)
            self.context.set_cause(self.stream.cause)
            grant = self.access.on_occasion(now)
            if grant is not None:
                self.on_slot(now, Granted(grant, 0))
            self._plan(now + 1)

    def on_grant(self, now: int, grant: Grant) -> None:
        self.access.on_grant(now, grant)
        start_ns = grant.tti * self.frame.slot_ns
        if now + self.frame.processing_ns <= start_ns:
            self.context.set_timer(start_ns, "slot", Granted(grant, now))
        else:
            self._waste(grant, metrics.GRANTS_LATE)

    def on_standing_grant(self, now: int, grant: StandingGrant) -> None:
        self.access.on_standing_grant(now, grant)
        self._plan(now)

    def on_slot(self, now: int, granted: Granted) -> None:
        grant = granted.grant
        self._catch_up(now)
        stamps = self.stamper.sent(grant.decided_ns, granted.heard_ns, now)
        if not self.stream.queue.packets or not self.stream.use(now, grant, stamps):
            self._waste(grant, metrics.GRANTS_EMPTY)
        elif grant.resend_from < 0 and self.access.on_block_sent(now):
            self._plan(now)

    def _waste(self, grant: Grant, why: Metric) -> None:
        self.context.count(why)
        if self.context.logging:
            self.context.detail("grant_wasted", tti=grant.tti, reason=why.name)

    def on_feedback(self, now: int, feedback: Feedback) -> None:
        self._catch_up(now)  # one born into a full queue must not find the room made now
        if feedback.sinr_db is not None and now >= self.report_ns:
            self.report_ns = now + self.csi_period_ns
            self._report(feedback, feedback.sinr_db)
        self.stream.settle(now, feedback)

    def _report(self, feedback: Feedback, sinr_db: float) -> None:
        done = self.stream.queue.ending(0, feedback.received)
        end_ns = (feedback.tti + 1) * self.frame.slot_ns
        critical_ns, other_ns = last_delay(done, True, end_ns), last_delay(done, False, end_ns)
        self.csi.send(Csi(feedback.tti, cqi_for(sinr_db), sinr_db, critical_ns, other_ns))

    def finish(self, now: int) -> None:
        self._catch_up(now - 1)
        self.stream.finish()
