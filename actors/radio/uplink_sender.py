"""The sending end of an uplink: a device's towards its base station, or an SBS's to its eNB."""
# Compiled: see docs/compiled.md.

from typing import Any

from gridtick.actors.applications.sources import Source
from gridtick.actors.kernel.context import Context, Link
from gridtick.actors.kernel.records import Metric
from gridtick.actors.radio.buffer import Buffer
from gridtick.actors.radio.stamping import Stamper
from gridtick.models.radio.frame import FrameStructure
from gridtick.models.radio.lte import cqi_for
from gridtick.models.units import NEVER
from gridtick.protocol.codec import NO_CAUSE, Message
from gridtick.protocol.packets import Packet
from gridtick.protocol.radio import Csi, Feedback, Grant
from gridtick.protocol.scheduling import StandingGrant


class UplinkSender:
    """Asks, is granted, sends and reports. It sleeps until it could have something to do."""

    def __init__(
        self,
        buffer: Buffer,
        frame: FrameStructure,
        stamper: Stamper,
        csi: Link,
        csi_period_ns: int,
        snr_db: float,
    ) -> None:
        self.buffer = buffer
        self.context: Context = buffer.context
        self.frame = frame
        self.stamper = stamper
        self.csi = csi
        self.csi_period_ns = csi_period_ns  # the least time between reports
        self.snr_db = snr_db  # from reference signals: no interference, all power on one group
        self.source: Source | None = None
        self.birth_ns = NEVER  # of its source's next packet
        self.wake_ns = NEVER
        self.report_ns = 0
        csi.subject = self.context.id

    def footprint(self) -> list[object]:
        buffer = self.buffer
        own: list[object] = [self, buffer, buffer.queue, buffer.queue.packets]
        if buffer.priority:
            own += [buffer.best_effort, buffer.best_effort.packets]
        return own if self.source is None else [*own, self.source, self.source.drawn]

    def on_grant(self, now: int, grant: Grant) -> None:
        raise NotImplementedError

    def on_standing_grant(self, now: int, grant: StandingGrant) -> None:
        raise NotImplementedError

    def on_feedback(self, now: int, feedback: Feedback) -> None:
        raise NotImplementedError

    def on_slot(self, now: int, data: Any) -> None:
        """A slot for which it holds a grant begins."""
        raise NotImplementedError

    def on_rlc_status(self, now: int, number: int) -> None:
        raise NotImplementedError

    def on_connection_message(self, now: int, message: Message) -> None:
        raise NotImplementedError

    def on_access_timer(self, now: int, step: str) -> None:
        raise NotImplementedError

    def plan(self, now: int) -> None:
        """Sets its next occasion, by `_wake_at`."""
        raise NotImplementedError

    def _act(self, now: int) -> None:
        raise NotImplementedError

    def start(self, now: int) -> None:
        if self.source is not None:
            self.source.draw()
            self.birth_ns = self.source.next_ns
        self.plan(now)

    def restore(self, now: int) -> None:
        """Its agent is back from a failure."""

    def relay(self, now: int, packets: list[Packet]) -> None:
        self.buffer.push(packets, self.context.cause())
        self.plan(now)

    def offer(self, now: int, packets: list[Packet]) -> None:
        """An application's, which queue behind those that its source has had by now."""
        self._catch_up(now)
        self.relay(now, packets)

    def _catch_up(self, now: int) -> None:
        """Queues the packets born since it was last awake."""
        if self.birth_ns <= now and self.source is not None:
            buffer = self.buffer
            buffer.push(self.source.take(now, buffer.limit - buffer.held()), NO_CAUSE)
            if self.source.next_ns <= now:
                self.source.refuse(now)
                buffer.note_full()
            self.birth_ns = self.source.next_ns

    def _wake_at(self, due_ns: int) -> None:
        if due_ns < self.wake_ns:
            self.wake_ns = due_ns
            self.context.set_timer(due_ns, "occasion")

    def on_occasion(self, now: int) -> None:
        if now == self.wake_ns:  # or else an earlier timer has taken this one's place
            self.wake_ns = NEVER
            self._catch_up(now)
            self.context.set_cause(self.buffer.cause)
            self._act(now)
            self.plan(now + 1)

    def _waste(self, grant: Grant, why: Metric) -> None:
        self.context.count(why)
        if self.context.logging:
            self.context.detail("grant_wasted", tti=grant.tti, reason=why.name)

    def _report_snr(self) -> None:
        self.csi.send(Csi(0, cqi_for(self.snr_db), self.snr_db))

    def _report(self, now: int, tti: int, sinr_db: float, done: list[Packet]) -> None:
        self.report_ns = now + self.csi_period_ns
        end_ns = (tti + 1) * self.frame.slot_ns
        critical_ns, other_ns = last_delay(done, True, end_ns), last_delay(done, False, end_ns)
        self.csi.send(Csi(tti, cqi_for(sinr_db), sinr_db, critical_ns, other_ns))

    def finish(self, now: int) -> None:
        self._catch_up(now - 1)
        self.buffer.finish()


def last_delay(packets: list[Packet], critical: bool, end_ns: int) -> int | None:
    """Of the last packet of that class."""
    for place in range(len(packets) - 1, -1, -1):
        packet = packets[place]
        if packet.critical == critical:
            return end_ns - packet.born_ns
    return None
