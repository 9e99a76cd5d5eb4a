"""Drops and deadline misses for the event log, gathered so that it stays small under overload."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from gridtick.actors.kernel.records import LogLine, Outcome
from gridtick.models.units import MS
from gridtick.recording.ledger import Rows
from gridtick.recording.log import MANY
from gridtick.scenarios.build.plan import Plan

PERIODS = 100  # in a run
SHORTEST_PERIOD_NS = 10 * MS
NAMED_AGENTS = 5  # for each period, group and reason; the rest share a line


class _Misses(NamedTuple):
    packets: int
    worst: tuple[int, int, int]  # the longest delay, and that packet's source and number

    def plus(self, other: "_Misses") -> "_Misses":
        return _Misses(self.packets + other.packets, max(self.worst, other.worst))


class MissLog:
    def __init__(self, plan: Plan) -> None:
        self.names = plan.names
        self.groups = [group.name for group in plan.groups]
        self.from_centre = np.array([group.from_centre for group in plan.groups], bool)
        self.duration_ns = plan.scenario.duration
        self.period_ns = max(SHORTEST_PERIOD_NS, -(-self.duration_ns // (PERIODS * MS)) * MS)
        #: By period, group and outcome, and then by agent.
        self.gathered: dict[tuple[int, int, int], dict[int, _Misses]] = defaultdict(dict)

    def add(self, rows: Rows) -> None:
        """A drop is put down to the agent that dropped it, and a late packet to its device."""
        if not rows["missed"].any():
            return
        rows = rows.where(rows["missed"] > 0)
        dropped = rows["outcome"] > Outcome.IN_FLIGHT
        device = np.where(self.from_centre[rows["group"]], rows["destination"], rows["source"])
        period = np.minimum(rows.noted_ns, self.duration_ns - 1) // self.period_ns
        agent = np.where(dropped, rows["agent"], device)
        keys = period, rows["group"], rows["outcome"] * dropped, agent
        table = np.array([*keys, rows["delay_ns"], rows["source"], rows["number"]])
        table = table[:, np.lexsort(table[::-1])]
        lasts = np.flatnonzero(np.append(np.diff(table[:4]).any(axis=0), True))
        counts = np.diff(lasts, prepend=-1).tolist()
        for row, count in zip(table[:, lasts].T.tolist(), counts, strict=True):
            by_agent, new = self.gathered[row[0], row[1], row[2]], _Misses(count, tuple(row[4:]))
            by_agent[row[3]] = by_agent[row[3]].plus(new) if row[3] in by_agent else new

    def take(self, end_ns: int, last: bool) -> list[LogLine]:
        """The lines of the periods that are over, each at its period's end."""
        lines = []
        for key in sorted(self.gathered):
            stop_ns = min((key[0] + 1) * self.period_ns, self.duration_ns)
            if last or (stop_ns <= end_ns and stop_ns < self.duration_ns):
                lines += self._lines(stop_ns, *key, self.gathered.pop(key))
        return lines

    def _lines(
        self, stop_ns: int, period: int, group: int, outcome: int, by_agent: dict[int, _Misses]
    ) -> list[LogLine]:
        ranked = sorted(by_agent.items(), key=lambda item: (-item[1].packets, item[0]))
        about: dict[str, Any] = {"from_ns": period * self.period_ns, "group": self.groups[group]}
        if outcome:
            about["reason"] = Outcome(outcome).name.lower()
        rest = [misses for _, misses in ranked[NAMED_AGENTS:]]
        if rest:
            together = _Misses(sum(x.packets for x in rest), max(x.worst for x in rest))
            ranked[NAMED_AGENTS:] = [(MANY, together)]
        lines = []
        for agent, (packets, (delay_ns, source, number)) in ranked:
            fields = about | {"count": packets, "example": f"{self.names[source]}:{number}"}
            fields |= {} if outcome else {"worst_ms": delay_ns / MS}
            fields |= {"agents": len(rest)} if agent == MANY else {}
            lines.append(LogLine(stop_ns, agent, "drops" if outcome else "deadline_misses", fields))
        return lines
