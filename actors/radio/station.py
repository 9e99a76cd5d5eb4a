"""What every base station does around its scheduler: observe, decide, validate, apply."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridtick.actors.kernel.agent import Agent
from gridtick.models.errors import IllegalDecision
from gridtick.models.radio.scheduling import Decision, Scheduler, User
from gridtick.models.units import TTI_NS, next_on_grid
from gridtick.protocol.messages import Csi, Packet

_SEQUENCES = (list, tuple, range, np.ndarray)
Deliver = Callable[[int, list[Packet]], None]


@dataclass(frozen=True, slots=True)
class Rhythm:
    """When a base station decides."""

    period_ns: int
    phase_ns: int


def validate(scheduler: Scheduler, decision: Decision) -> dict[int, list[int]]:
    """Each user's groups. A decision has one entry a group, so it cannot give one away twice."""
    free, users = scheduler.cell.free, len(scheduler.cell.users)
    if not isinstance(decision, _SEQUENCES):
        raise _illegal(scheduler, f"returned {decision!r}, not a list with a user for each group")
    if len(decision) > len(free):
        raise _illegal(scheduler, f"gave out {len(decision)} groups, but {len(free)} are free")
    allocation: dict[int, list[int]] = {}
    for place, index in enumerate(decision):
        if index is None:
            continue
        if type(index) is not int and isinstance(index, np.integer):
            index = int(index)
        if type(index) is not int or not 0 <= index < users:
            reason = f"gave group {free[place]} to {index!r}; a user's index is 0 to {users - 1}"
            raise _illegal(scheduler, reason)
        if index in allocation:
            allocation[index].append(free[place])
        else:
            allocation[index] = [free[place]]
    return allocation


def _illegal(scheduler: Scheduler, reason: str) -> IllegalDecision:
    return IllegalDecision(f"{type(scheduler).__name__} {reason}")


class Station:
    """Schedules one carrier of one cell. It sleeps while there is nothing to decide."""

    timer = "schedule"

    def __init__(self, agent: Agent, scheduler: Scheduler, rhythm: Rhythm) -> None:
        self.agent = agent
        self.scheduler = scheduler
        self.cell = scheduler.cell
        self.rhythm = rhythm
        self.users: dict[int, User] = {}  # by agent id
        self.all_groups = list(range(self.cell.groups))
        self.awake = False
        self.external = False  # its decisions come from outside the kernel
        agent.handlers[self.timer] = self.on_timer

    def wake(self, now: int) -> None:
        if not self.awake:
            self.awake = True
            rhythm = self.rhythm
            self.agent.set_timer(next_on_grid(now, rhythm.period_ns, rhythm.phase_ns), self.timer)

    def observe(self, now: int) -> bool:
        """Brings `cell` up to date. Returns whether there is a decision to make."""
        raise NotImplementedError

    def apply(self, allocation: dict[int, list[int]]) -> None:
        """Acts on the groups that each user, by its index, has been given."""
        raise NotImplementedError

    def busy(self) -> bool:
        raise NotImplementedError

    def on_timer(self, now: int, data: None) -> None:
        self.cell.now_ns = now
        if not self.observe(now):
            self._rest(now)
        elif self.external:
            self.agent.kernel.pending.append(self)
        else:
            self.resume(self.scheduler.decide(self.cell))

    def resume(self, decision: Decision) -> None:
        self.apply(validate(self.scheduler, decision))
        self._rest(self.cell.now_ns)

    def _rest(self, now: int) -> None:
        self.awake = self.busy()
        if self.awake:
            self.agent.set_timer(now + self.rhythm.period_ns, self.timer)

    def on_csi(self, now: int, sender: int, report: Csi) -> None:
        self.hear(self.users[sender], report)

    def hear(self, user: User, report: Csi) -> None:
        measured_ns = report.tti * TTI_NS
        if measured_ns >= user.measured_ns:  # jitter can reorder reports
            user.measured_ns = measured_ns
            user.sinr_db = report.sinr_db
            user.cqi = report.cqi
        self.scheduler.hear(user, report)

    def hand_over(self) -> None:
        if self.scheduler.curve:
            self.agent.kernel.records.curves[self.agent.id] = self.scheduler.curve
            self.scheduler.curve = []
