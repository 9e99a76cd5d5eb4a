"""Both ends of a standing grant. A sender that holds one neither asks nor is granted."""

from msgspec.structs import replace

from gridtick.actors.kernel.agent import Link
from gridtick.actors.radio.lte_uplink import LteUplink
from gridtick.actors.radio.uplink import PaperUplink, Timing, Uplink
from gridtick.models.radio.schedulers.configured import groups_at
from gridtick.models.units import MS, NEVER, TTI_NS
from gridtick.protocol.messages import Grant, StandingGrant

RENEWAL_NS = 320 * MS  # our assumption. It makes good a grant that was lost
GROWTH = 1.5  # a block size that could grow by less than this waits for the next renewal


class Renewer:
    """Takes the place of a base station's grant link, and sends only what the sender lacks."""

    def __init__(self, link: Link, standing: StandingGrant) -> None:
        self.link = link
        self.standing = standing
        self.renew_ns = 0

    @property
    def mean_ns(self) -> int:
        return self.link.mean_ns

    def send(self, grant: Grant) -> None:
        """Leaves in `grant` the block size that the sender will really use."""
        if grant.resend_from >= 0:
            self.link.send(grant)
            return
        self.link.kernel.records.counts["grants.standing"] += 1
        held = self.standing.block_bytes
        if grant.decided_ns >= self.renew_ns or not held <= grant.block_bytes <= GROWTH * held:
            self.renew_ns = grant.decided_ns + RENEWAL_NS
            self.standing = replace(self.standing, tti=grant.tti, block_bytes=grant.block_bytes)
            self.link.send(self.standing)
        grant.block_bytes = self.standing.block_bytes


class StandingUplink(Uplink):
    """Its occasions are the subframes of its grant, and on each it sends in place of asking."""

    standing: StandingGrant | None = None
    renewal: StandingGrant | None = None  # one that is not yet in force

    def start(self, now: int) -> None:
        self.granted: set[int] = set()  # TTIs in which a HARQ grant overrides the standing one
        self.agent.handlers[StandingGrant] = self.on_standing_grant
        super().start(now)

    def on_standing_grant(self, now: int, sender: int, grant: StandingGrant) -> None:
        self._in_force(now)
        self.renewal = grant
        period_ns, timing = grant.period_ttis * TTI_NS, self.timing
        self.timing = Timing(
            period_ns, grant.tti * TTI_NS, timing.patience_ns, timing.csi_period_ns
        )
        self.plan(now)

    def _in_force(self, now: int) -> StandingGrant | None:
        if self.renewal and now >= self.renewal.tti * TTI_NS:
            self.standing, self.renewal = self.renewal, None
        return self.standing

    def on_grant(self, now: int, sender: int, grant: Grant) -> None:
        self.granted = {tti for tti in (*self.granted, grant.tti) if tti * TTI_NS >= now}
        super().on_grant(now, sender, grant)

    def next_request_ns(self, now: int) -> int:
        if not (self.standing or self.renewal):
            return NEVER
        if self.queue.tail > self.sent:
            return max(now, self.sent_ns + 1)
        return min(self.birth_ns, self.stalled_ns()) if self.queue.packets else self.birth_ns

    def ask(self, now: int) -> None:
        self.rewind_if_stalled(now)
        standing, tti = self._in_force(now), now // TTI_NS
        if standing and self.queue.tail > self.sent and tti not in self.granted:
            self.agent.kernel.records.counts["grants.standing_used"] += 1
            self.on_send(now, (Grant(tti, groups_at(standing, tti), 0, standing.block_bytes), 0))


class StandingPaperUplink(StandingUplink, PaperUplink):
    pass


class StandingLteUplink(StandingUplink, LteUplink):
    pass
