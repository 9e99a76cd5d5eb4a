"""What a scheduler sees, and what it must return."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import log2, log10
from random import Random
from typing import Any, ClassVar

from gridtick.models.radio.lte import CQI_BITS, CQI_SINR_DB, cqi_for
from gridtick.protocol.messages import Csi, StandingGrant

#: The index of a user, or None, for each of the cell's free groups in turn. It may stop short.
Decision = Sequence[int | None]


@dataclass(slots=True)
class User:
    """What a base station knows of one attached device or SBS, from messages alone."""

    index: int
    critical: bool  # it may carry critical traffic
    group_bytes: float  # what one group carries in a TTI at 1 bit/s/Hz
    backlog_bytes: int = 0  # asked for, and neither received nor covered by a grant
    critical_bytes: int = 0  # of its last request; under LTE timing, all or none of the backlog
    oldest_ns: int = 0  # when its oldest waiting packet was born; under LTE timing, estimated
    asked_ns: int = 0  # when its last request left
    sinr_db: float = 0.0  # from its last report, as if all its power were on one group
    cqi: int = 1
    measured_ns: int = 0  # when that report's SINR was measured

    def rate_bytes(self, groups: int) -> float:
        """The bytes that it would send on that many groups, going by its last report."""
        if not groups:
            return 0.0
        return groups * self.group_bytes * log2(1 + 10 ** (self.sinr_db / 10) / groups)


@dataclass(slots=True)
class LteUser(User):
    offset_db: float = 0.0  # the outer loop's correction

    def block_cqi(self, groups: int) -> int:
        return cqi_for(self.sinr_db + self.offset_db - 10 * log10(groups))

    def rate_bytes(self, groups: int) -> float:
        if not groups:
            return 0
        # `block_cqi`, written out: a scheduler calls this for every user in every TTI.
        sinr_db = self.sinr_db + self.offset_db
        steps = bisect_right(CQI_SINR_DB, sinr_db if groups == 1 else sinr_db - 10 * log10(groups))
        return int(groups * self.group_bytes * CQI_BITS[steps and steps - 1])


@dataclass(slots=True)
class DownlinkUser(User):
    """A base station gives every group the same power, however many a user holds."""

    def rate_bytes(self, groups: int) -> float:
        return groups * self.group_bytes * log2(1 + 10 ** (self.sinr_db / 10))


@dataclass(slots=True)
class Cell:
    """One base station's view. It is refreshed in place before each decision: only read it."""

    name: str
    users: tuple[User, ...]
    groups: int  # on the carrier
    rbs_per_group: int
    frame_ttis: int = 1  # it schedules every this many TTIs,
    subframe: int = 0  # from this one on
    free: list[int] = field(default_factory=list)  # the groups that HARQ has not taken
    waiting: list[User] = field(default_factory=list)  # users with a backlog, who can send
    now_ns: int = 0
    tti: int = 0  # the subframe being scheduled


class Scheduler:
    """Decides for one base station. Annotated class attributes are its options."""

    #: A blind scheduler decides in every frame, even when nobody is waiting.
    blind: ClassVar[bool] = False
    #: A central scheduler runs at the eNB, for each small cell's uplink as well as its own.
    central: ClassVar[bool] = False
    #: The attributes that are gridtick's, which `setup` must leave in place.
    reserved: ClassVar[Sequence[str]] = ("cell", "curve", "others")

    def __init__(self, cell: Cell, rng: Random) -> None:
        self.cell = cell
        self.rng = rng
        #: (TTI, reward, value) samples for the learning curve. The run collects them.
        self.curve: list[tuple[int, float, float]] = []
        #: If it is central: the site's other small cells' schedulers, with how far away each is.
        self.others: list[tuple[float, Scheduler]] = []
        #: If `setup` fills it, one for each user: they hold these, and send no requests.
        self.standing: list[StandingGrant] = []

    def setup(self) -> None:
        """Makes any state. The options have been set by now."""

    def decide(self, cell: Cell) -> Decision:
        raise NotImplementedError

    def hear(self, user: User, report: Csi) -> None:
        """Told of each CSI report as it arrives."""

    def save(self) -> Any:
        """What it has learned, as data that msgpack can hold, for the run's policy file."""
        return None

    def load(self, saved: Any) -> None:
        """Takes up what `save` gave in an earlier run. It is called after `setup`."""
        raise ValueError(f"{type(self).__name__} has no tables to load")
