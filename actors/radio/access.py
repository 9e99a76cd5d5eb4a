"""How an uplink's sender comes by its grants. Each sender has one of these."""
# Compiled: see docs/compiled.md.

from gridtick.actors import metrics
from gridtick.actors.kernel.context import Link
from gridtick.actors.radio.stamping import Stamper
from gridtick.actors.radio.stream import Stream
from gridtick.models.radio.frame import TimeGrid
from gridtick.models.radio.schedulers.configured import groups_at
from gridtick.models.units import NEVER
from gridtick.protocol.radio import Grant, Request
from gridtick.protocol.scheduling import StandingGrant


class Access:
    def __init__(self, stream: Stream, occasions: TimeGrid) -> None:
        self.stream = stream
        self.occasions = occasions  # when it may act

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

    def on_block_sent(self, now: int) -> bool:
        """Told of each block but HARQ's repeats. Returns whether to ask it `due_ns` again."""
        return False


class NoCoverage(Access):
    """It can tell from reference signals that it would not be heard, so it does not try."""

    def due_ns(self, now: int, birth_ns: int) -> int:
        return birth_ns

    def on_occasion(self, now: int) -> Grant | None:
        return None

    def on_standing_grant(self, now: int, grant: StandingGrant) -> None:
        pass


class Requests(Access):
    def __init__(self, stream: Stream, occasions: TimeGrid, link: Link, stamper: Stamper) -> None:
        super().__init__(stream, occasions)
        self.link = link
        self.stamper = stamper
        self.active_ns = 0  # its last request, or the last sign that it is being served

    def _ask(self, now: int, request: Request) -> None:
        self.active_ns = now
        if self.link.context.logging:
            self.link.context.remark(packets=self.stream.unreported())
        self.stream.note_reported(self.stamper.asked(now, now + self.link.latency_ns))
        self.link.send(request)


class FullRequests(Requests):
    """The first paper's: a request that describes the queue, whenever there is news."""

    def due_ns(self, now: int, birth_ns: int) -> int:
        stream = self.stream
        if stream.queue.tail > stream.reported and stream.has_news():
            return now
        if stream.queue.packets:
            return min(birth_ns, self.active_ns + stream.patience_ns)
        return birth_ns

    def on_occasion(self, now: int) -> Grant | None:
        stream, queue = self.stream, self.stream.queue
        again = stream.rewind_if_stalled(now)
        ignored = self.active_ns <= now - stream.patience_ns
        if stream.has_news() and (queue.tail > stream.reported or again or ignored):
            critical, age_ns = queue.critical_past(stream.sent), now - queue.birth_of(stream.sent)
            tti = now // stream.slot_ns
            self._ask(now, Request(tti, stream.sent, queue.tail, critical, age_ns, again))
        return None

    def on_block_sent(self, now: int) -> bool:
        self.active_ns = now
        return False


class OneBitRequests(Requests):
    """LTE's: it asks only when no grant is to be expected. Queue sizes ride with the data."""

    def __init__(self, stream: Stream, occasions: TimeGrid, link: Link, stamper: Stamper) -> None:
        super().__init__(stream, occasions, link, stamper)
        self.expecting = False  # it has asked, or reported a backlog, and awaits grants

    def due_ns(self, now: int, birth_ns: int) -> int:
        stream = self.stream
        if self.expecting:
            return self.active_ns + stream.patience_ns
        if stream.has_news():
            return now
        return min(birth_ns, stream.stalled_ns()) if stream.queue.packets else birth_ns

    def on_occasion(self, now: int) -> Grant | None:
        stream = self.stream
        stream.rewind_if_stalled(now)
        if now >= self.active_ns + stream.patience_ns:
            self.expecting = False
        if stream.has_news() and not self.expecting:
            self.expecting = True
            self._ask(now, Request(now // stream.slot_ns))
        return None

    def on_block_sent(self, now: int) -> bool:
        self.expecting = self.stream.has_news()
        self.active_ns = now
        return True


class StandingAccess(Access):
    """It never asks. Its occasions are the slots of its standing grant, and it sends in each."""

    def __init__(self, stream: Stream, occasions: TimeGrid) -> None:
        super().__init__(stream, occasions)
        self.standing: StandingGrant | None = None
        self.renewal: StandingGrant | None = None  # one that is not yet in force
        self.granted: set[int] = set()  # TTIs in which a HARQ grant overrides the standing one

    def on_standing_grant(self, now: int, grant: StandingGrant) -> None:
        self._in_force(now)
        self.renewal = grant
        slot_ns = self.stream.slot_ns
        self.occasions = TimeGrid(grant.period_ttis * slot_ns, grant.tti * slot_ns)

    def _in_force(self, now: int) -> StandingGrant | None:
        if self.renewal and now >= self.renewal.tti * self.stream.slot_ns:
            self.standing, self.renewal = self.renewal, None
        return self.standing

    def on_grant(self, now: int, grant: Grant) -> None:
        slot_ns = self.stream.slot_ns
        self.granted = {tti for tti in (*self.granted, grant.tti) if tti * slot_ns >= now}

    def due_ns(self, now: int, birth_ns: int) -> int:
        stream = self.stream
        if not (self.standing or self.renewal):
            return NEVER
        if stream.has_news():
            return max(now, stream.sent_ns + 1)
        return min(birth_ns, stream.stalled_ns()) if stream.queue.packets else birth_ns

    def on_occasion(self, now: int) -> Grant | None:
        stream = self.stream
        stream.rewind_if_stalled(now)
        standing, tti = self._in_force(now), now // stream.slot_ns
        if not standing or not stream.has_news() or tti in self.granted:
            return None
        stream.context.count(metrics.GRANTS_STANDING_USED)
        return Grant(tti, groups_at(standing, tti), 0, standing.block_bytes)
