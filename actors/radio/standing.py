"""A base station's end of a standing grant."""

from msgspec.structs import replace

from gridtick.actors import metrics
from gridtick.actors.kernel.context import Link
from gridtick.models.units import MS
from gridtick.protocol.scheduling import StandingGrant

RENEWAL_NS = 320 * MS  # our assumption. It makes good a grant that was lost
GROWTH = 1.5  # a block size that could grow by less than this waits for the next renewal


class Renewer:
    """Sends one user only what it lacks, in place of a grant for each slot."""

    def __init__(self, link: Link, standing: StandingGrant) -> None:
        self.link = link
        self.standing = standing
        self.renew_ns = 0

    def grant(self, now: int, tti: int, block_bytes: int) -> int:
        """Returns the block size that the sender will really use."""
        self.link.context.count(metrics.GRANTS_STANDING)
        held = self.standing.block_bytes
        if now >= self.renew_ns or not held <= block_bytes <= GROWTH * held:
            self.renew_ns = now + RENEWAL_NS
            self.standing = replace(self.standing, tti=tti, block_bytes=block_bytes)
            self.link.send(self.standing)
        return self.standing.block_bytes
