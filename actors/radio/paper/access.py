"""How an uplink's sender comes by its grants. Each sender has one of these."""
# Compiled: see docs/compiled.md.

from gridtick.actors import metrics
from gridtick.actors.kernel.context import Link
from gridtick.actors.radio.paper.stream import Stream
from gridtick.actors.radio.stamping import Stamper
from gridtick.actors.radio.standing import HeldGrant
from gridtick.models.radio.frame import TimeGrid
from gridtick.models.units import NEVER
from gridtick.protocol.radio import Grant, Request
from gridtick.protocol.scheduling import StandingGrant


class Access:
    def __init__(self, stream: Stream, occasions: TimeGrid) -> None:
        self.stream = stream
        self.occasions = occasions  # when it may act

    def footprint(self) -> list[object]:
        return [self, self.occasions]

    def due_ns(self, now: int, birth_ns: int) -> int:
        """The earliest time at which it could have something to do, given the next birth."""
        raise NotImplementedError

    def on_occasion(self, now: int) -> Grant | None:
        """Asks, if that is due. Returns a grant that it holds for this very slot, if any."""
        raise NotImplementedError

    def on_grant(self, now: int, grant: Grant) -> None:
        pass

    def on_standing_grant(self, now: int, grant: StandingGrant) -> None:
        raise TypeError("it asks for its grants, and takes no standing one")

    def on_block_sent(self, now: int) -> None:
        pass


class NoCoverage(Access):
    """It can tell from reference signals that it would not be heard, so it does not try."""

    def due_ns(self, now: int, birth_ns: int) -> int:
        return birth_ns

    def on_occasion(self, now: int) -> Grant | None:
        return None

    def on_standing_grant(self, now: int, grant: StandingGrant) -> None:
        pass


class Requests(Access):
    """A request that describes the queue, whenever there is news."""

    def __init__(self, stream: Stream, occasions: TimeGrid, link: Link, stamper: Stamper) -> None:
        super().__init__(stream, occasions)
        self.link = link
        self.stamper = stamper
        self.active_ns = 0  # its last request, or the last sign that it is being served
        link.subject = link.context.id

    def footprint(self) -> list[object]:
        return [self, self.occasions, self.link]

    def due_ns(self, now: int, birth_ns: int) -> int:
        stream = self.stream
        if stream.has_unreported() and stream.has_news():
            return now
        if stream.held():
            return min(birth_ns, self.active_ns + stream.patience_ns)
        return birth_ns

    def on_occasion(self, now: int) -> Grant | None:
        stream, link = self.stream, self.link
        again = stream.rewind_if_stalled(now)
        ignored = self.active_ns <= now - stream.patience_ns
        if stream.has_news() and (stream.has_unreported() or again or ignored):
            self.active_ns = now
            if link.context.logging:
                link.context.remark(packets=stream.unreported())
            stream.note_reported(self.stamper.asked(now, now + link.latency_ns))
            tti, critical = now // stream.slot_ns, stream.queue.critical_past(stream.sent)
            age_ns = now - stream.oldest_ns()
            link.send(Request(tti, stream.sent, stream.end(), critical, age_ns, stream.rewound))
        return None

    def on_block_sent(self, now: int) -> None:
        self.active_ns = now


class StandingAccess(Access):
    """It never asks. Its occasions are the slots of its standing grant, and it sends in each."""

    def __init__(self, stream: Stream, occasions: TimeGrid) -> None:
        super().__init__(stream, occasions)
        self.held = HeldGrant(stream.slot_ns, 0)

    def on_standing_grant(self, now: int, grant: StandingGrant) -> None:
        self.held.take(now, grant)
        self.occasions = self.held.occasions or self.occasions

    def on_grant(self, now: int, grant: Grant) -> None:
        self.held.override(now, grant.tti)

    def due_ns(self, now: int, birth_ns: int) -> int:
        stream = self.stream
        if self.held.occasions is None:
            return NEVER
        if stream.has_news():
            return max(now, stream.sent_ns + 1)
        return min(birth_ns, stream.stalled_ns()) if stream.held() else birth_ns

    def on_occasion(self, now: int) -> Grant | None:
        stream = self.stream
        stream.rewind_if_stalled(now)
        grant = self.held.use(now) if stream.has_news() else None
        if grant is not None:
            stream.context.count(metrics.GRANTS_STANDING_USED)
        return grant
