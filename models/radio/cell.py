"""What a base station knows of its cell, from messages alone. It is what a scheduler sees."""
# Compiled: see docs/compiled.md.

from math import log2, log10, pow

from gridtick.models.radio.lte import block_bytes, cqi_for
from gridtick.models.units import TTI_NS


class User:
    """One attached device or SBS."""

    def __init__(self, index: int, critical: bool, group_bytes: float) -> None:
        self.index = index
        self.critical = critical  # it may carry critical traffic
        self.group_bytes = group_bytes  # what one group carries in a TTI at 1 bit/s/Hz
        self.backlog_bytes = 0  # asked for, and neither received nor covered by a grant
        self.critical_bytes = 0  # of its last request; under LTE timing, all or none of the backlog
        self.oldest_ns = 0  # when its oldest waiting packet was born; under LTE timing, estimated
        self.asked_ns = 0  # when its last request left
        self.sinr_db = 0.0  # from its last report, as if all its power were on one group
        self.cqi = 1
        self.measured_ns = 0  # when that report's SINR was measured

    def __repr__(self) -> str:
        return _shown(self)

    def rate_bytes(self, groups: int) -> float:
        """The bytes that it would send on that many groups, going by its last report."""
        if not groups:
            return 0.0
        return groups * self.group_bytes * log2(1 + pow(10, self.sinr_db / 10) / groups)


class LteUser(User):
    def __init__(self, index: int, critical: bool, group_bytes: float) -> None:
        super().__init__(index, critical, group_bytes)
        self.offset_db = 0.0  # the outer loop's correction

    def block_cqi(self, groups: int) -> int:
        sinr_db = self.sinr_db + self.offset_db
        return cqi_for(sinr_db if groups == 1 else sinr_db - 10 * log10(groups))

    def rate_bytes(self, groups: int) -> float:
        return float(block_bytes(groups, self.group_bytes, self.block_cqi(groups)) if groups else 0)


class DownlinkUser(User):
    """A base station gives every group the same power, however many a user holds."""

    def rate_bytes(self, groups: int) -> float:
        return groups * self.group_bytes * log2(1 + pow(10, self.sinr_db / 10))


class Cell:
    """One base station's view. It is refreshed in place before each decision: only read it."""

    def __init__(
        self,
        name: str,
        users: tuple[User, ...],
        groups: int,
        rbs_per_group: int,
        frame_ttis: int = 1,
        subframe: int = 0,
        tti_ns: int = TTI_NS,
    ) -> None:
        self.name = name
        self.users = users
        self.groups = groups  # on the carrier
        self.rbs_per_group = rbs_per_group
        self.frame_ttis = frame_ttis  # it schedules every this many TTIs,
        self.subframe = subframe  # from this one on
        self.tti_ns = tti_ns
        self.free: list[int] = []  # the groups that HARQ has not taken
        self.waiting: list[User] = []  # users with a backlog, who can send
        self.now_ns = 0
        self.tti = 0  # the subframe being scheduled

    def __repr__(self) -> str:
        return _shown(self)


def _shown(view: object) -> str:
    values = {name: getattr(view, name) for name in dir(view) if not name.startswith("_")}
    fields = [f"{name}={value!r}" for name, value in values.items() if not callable(value)]
    return f"{type(view).__name__}({', '.join(fields)})"
