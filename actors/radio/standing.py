"""Standing grants: a base station's end of them, and a sender's."""
# Compiled: see docs/compiled.md.

from typing import final

from msgspec.structs import replace

from gridtick.actors import metrics
from gridtick.actors.kernel.context import Link
from gridtick.models.radio.frame import TimeGrid
from gridtick.models.radio.schedulers.configured import groups_at
from gridtick.protocol.radio import Grant
from gridtick.protocol.scheduling import StandingGrant

GROWTH = 1.5  # a block size that could grow by less than this waits for the next renewal


@final
class Renewer:
    """Sends one user only what it lacks, in place of a grant for each slot."""

    def __init__(self, link: Link, standing: StandingGrant, renewal_ns: int) -> None:
        self.link = link
        self.standing = standing
        self.most_bytes: int = standing.block_bytes  # 0: as many as its groups can carry
        self.renewal_ns = renewal_ns  # this often, it makes good a grant that was lost
        self.renew_ns = 0

    def grant(self, now: int, tti: int, block_bytes: int) -> int:
        """Returns the block size that the sender will really use."""
        self.link.context.count(metrics.GRANTS_STANDING)
        if self.most_bytes:
            block_bytes = min(block_bytes, self.most_bytes)
        held: int = self.standing.block_bytes
        whole = held < block_bytes == self.most_bytes  # any less, and its packets are cut in two
        if now >= self.renew_ns or whole or not held <= block_bytes <= GROWTH * held:
            self.renew_ns = now + self.renewal_ns
            self.standing = replace(self.standing, tti=tti, block_bytes=block_bytes)
            self.link.send(self.standing)
            return block_bytes
        return held


@final
class Timetable:
    """Whose turn it is in each slot."""

    def __init__(self) -> None:
        self.turns: dict[int, dict[int, list[int]]] = {}  # users' indices, by period and phase

    def add(self, index: int, standing: StandingGrant) -> None:
        phases = self.turns.setdefault(standing.period_ttis, {})
        phases.setdefault(standing.tti % standing.period_ttis, []).append(index)

    def at(self, tti: int) -> list[int]:
        due: list[int] = []
        for period, phases in self.turns.items():
            due += phases.get(tti % period, ())
        return due


@final
class HeldGrant:
    """What a sender has been told of its standing grant."""

    def __init__(self, slot_ns: int, lead_ns: int) -> None:
        self.slot_ns = slot_ns
        self.lead_ns = lead_ns  # it makes a block this long before its slot
        self.standing: StandingGrant | None = None
        self.renewal: StandingGrant | None = None  # one that is not yet in force
        self.occasions: TimeGrid | None = None
        self.granted: list[int] = []  # TTIs in which another grant overrides it
        self.used_tti = -1

    def take(self, now: int, grant: StandingGrant) -> None:
        self._in_force(now)
        self.renewal = grant
        first_ns = grant.tti * self.slot_ns - self.lead_ns
        self.occasions = TimeGrid(grant.period_ttis * self.slot_ns, [first_ns])

    def _in_force(self, now: int) -> StandingGrant | None:
        if self.renewal and now + self.lead_ns >= self.renewal.tti * self.slot_ns:
            self.standing, self.renewal = self.renewal, None
        return self.standing

    def override(self, now: int, tti: int) -> None:
        self.granted = [each for each in self.granted if each * self.slot_ns >= now]
        self.granted.append(tti)

    def use(self, now: int) -> Grant | None:
        """On one of its occasions. Packets that come later in that instant wait for the next."""
        standing, tti = self._in_force(now), (now + self.lead_ns) // self.slot_ns
        if tti == self.used_tti or tti in self.granted:
            return None
        if not standing or not (groups := groups_at(standing, tti)):
            return None
        self.used_tti = tti
        return Grant(tti, groups, now if self.lead_ns else 0, standing.block_bytes)
