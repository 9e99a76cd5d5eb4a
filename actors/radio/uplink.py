"""The sending end of an uplink: a device's towards its SBS, or an SBS's towards its eNB."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from gridtick.actors.applications.sources import Source
from gridtick.actors.kernel.agent import Agent, Link
from gridtick.actors.radio.stream import OwnLink, Sender, last_delays
from gridtick.models.radio import lte
from gridtick.models.units import NEVER, TTI_NS
from gridtick.protocol.messages import Csi, Feedback, Grant, Packet, Request
from gridtick.protocol.stamps import Hop, stamp


class UplinkLinks(NamedTuple):
    air: Link
    request: Link
    csi: Link


@dataclass(frozen=True, slots=True)
class Timing:
    period_ns: int  # between the occasions on which a request may leave
    phase_ns: int
    patience_ns: int  # the silence after which it asks again
    csi_period_ns: int  # the least time between reports


# Nearly all the senders of one TTI have the same stamps, so they are cached.
@lru_cache(256)
def _asked_stamps(hop: Hop, sent_ns: int, heard_ns: int) -> bytes:
    return stamp(sent_ns, hop.request_wait) + stamp(heard_ns, hop.request)


@lru_cache(256)
def _sent_stamps(hop: Hop, decided_ns: int, granted_ns: int, sent_ns: int) -> bytes:
    granted = stamp(decided_ns, hop.schedule) + stamp(granted_ns, hop.grant)
    return granted + stamp(sent_ns, hop.prepare)


class Uplink(Sender):
    """Asks, is granted, sends and reports. It sleeps until a request could be due."""

    prepare_ns = 0  # from a grant to the earliest subframe that it can be for

    def __init__(
        self, agent: Agent, links: UplinkLinks, radio: OwnLink, limit: int, timing: Timing, hop: Hop
    ) -> None:
        super().__init__(agent, links.air, radio, limit)
        self.request_link, self.csi_link = links.request, links.csi
        self.timing = timing
        self.hop = hop
        self.source: Source | None = None
        self.birth_ns = NEVER  # of its source's next packet
        self.asked = 0  # the end of the last packet that the base station has been told of
        self.active_ns = 0  # its last request, or the last sign that it is being served
        self.wake_ns = NEVER
        self.report_ns = 0
        agent.handlers |= {
            Grant: self.on_grant,
            Feedback: self.on_feedback,
            "occasion": self.on_occasion,
            "send": self.on_send,
        }

    def start(self, now: int) -> None:
        self.csi_link.send(Csi(0, lte.cqi_for(self.radio.snr_db), self.radio.snr_db))
        if self.source:
            self.source.draw()
            self.birth_ns = self.source.next_ns
        self.plan(now)

    def relay(self, now: int, packets: list[Packet]) -> None:
        self.push(now, packets)
        self.plan(now)

    def catch_up(self, now: int) -> None:
        """Queues the packets born since it was last awake. Callers test `birth_ns` first."""
        if source := self.source:
            self.push(now, source.take(now), True)
            self.birth_ns = source.next_ns

    def stalled_ns(self) -> int:
        """When bytes that have had no feedback are taken to be lost."""
        return self.sent_ns + self.timing.patience_ns

    def rewind_if_stalled(self, now: int) -> bool:
        stalled = self.sent > self.queue.settled and now >= self.stalled_ns()
        if stalled:
            self.rewind()
        return stalled

    def next_request_ns(self, now: int) -> int:
        """The earliest time at which there could be something to ask for."""
        raise NotImplementedError

    def ask(self, now: int) -> None:
        """Sends a request, if one is due."""
        raise NotImplementedError

    def use(self, now: int, grant: Grant, stamps: bytes) -> bool:
        """Sends a block on the grant. Returns whether it had anything to send."""
        raise NotImplementedError

    def plan(self, now: int) -> None:
        due_ns = self.next_request_ns(now)
        if due_ns < self.wake_ns:
            timing = self.timing
            if due_ns < now:
                due_ns = now
            due_ns += (timing.phase_ns - due_ns) % timing.period_ns
            if due_ns < self.wake_ns:
                self.wake_ns = due_ns
                self.agent.set_timer(due_ns, "occasion")

    def on_occasion(self, now: int, data: None) -> None:
        if now == self.wake_ns:  # or else an earlier timer has taken this one's place
            self.wake_ns = NEVER
            if self.birth_ns <= now:
                self.catch_up(now)
            self.ask(now)
            self.plan(now + 1)

    def stamp_asked(self, now: int, heard_ns: int) -> None:
        """Notes that the base station is being told of all that is in the queue."""
        queue = self.queue
        start = self.asked if self.asked > self.touched else self.touched
        if start < queue.tail:
            queue.stamp(start, queue.tail, _asked_stamps(self.hop, now, heard_ns))
        self.asked = queue.tail

    def on_grant(self, now: int, sender: int, grant: Grant) -> None:
        start_ns = grant.tti * TTI_NS
        if now + self.prepare_ns <= start_ns:
            self.agent.set_timer(start_ns, "send", (grant, now))
        else:
            self.agent.kernel.records.counts["grants.late"] += 1

    def on_send(self, now: int, data: tuple[Grant, int]) -> None:
        grant, granted_ns = data
        if self.birth_ns <= now:
            self.catch_up(now)
        stamps = _sent_stamps(self.hop, grant.decided_ns, granted_ns, now)
        if not self.queue.packets or not self.use(now, grant, stamps):
            self.agent.kernel.records.counts["grants.empty"] += 1

    def on_feedback(self, now: int, sender: int, feedback: Feedback) -> None:
        if self.birth_ns <= now:  # one born into a full queue must not find the room made now
            self.catch_up(now)
        done = self.settle(now, feedback)
        sinr_db = feedback.sinr_db
        if sinr_db is not None and now >= self.report_ns:
            self.report_ns = now + self.timing.csi_period_ns
            critical_ns, other_ns = last_delays(done, (feedback.tti + 1) * TTI_NS)
            cqi = lte.cqi_for(sinr_db)
            self.csi_link.send(Csi(feedback.tti, cqi, sinr_db, critical_ns, other_ns))

    def finish(self, now: int) -> None:
        self.catch_up(now - 1)
        super().finish(now)


class PaperUplink(Uplink):
    """The paper's timing: a request in the TTI before its subframe, whenever there is news."""

    def next_request_ns(self, now: int) -> int:
        queue = self.queue
        if queue.tail > self.asked and queue.tail > self.sent:
            return now
        due_ns = self.birth_ns
        if queue.packets and self.active_ns + self.timing.patience_ns < due_ns:
            return self.active_ns + self.timing.patience_ns
        return due_ns

    def ask(self, now: int) -> None:
        queue = self.queue
        tail, long_ago_ns = queue.tail, now - self.timing.patience_ns
        again = self.sent > queue.settled and self.rewind_if_stalled(now)
        if tail > self.sent and (tail > self.asked or again or self.active_ns <= long_ago_ns):
            self.active_ns = now
            self.stamp_asked(now, now + self.request_link.latency_ns)
            critical_bytes, born_ns = queue.beyond(self.sent)
            self.request_link.send(
                Request(now // TTI_NS, self.sent, tail, critical_bytes, now - born_ns, again)
            )

    def use(self, now: int, grant: Grant, stamps: bytes) -> bool:
        self.active_ns = now
        self.offer(grant.tti, grant.groups, stamps)
        return True
