"""The control plane's results: Packet-ins by class, and the controllers' loads."""

from collections.abc import Sequence
from math import isqrt

import numpy as np

from gridtick.actors.kernel.records import Outcome
from gridtick.models.random import Ints
from gridtick.models.sdn.balancing import workloads
from gridtick.protocol import stamps
from gridtick.recording.ledger import Rows
from gridtick.recording.summary.distribution import Distribution
from gridtick.recording.summary.fates import Fates, Summary
from gridtick.scenarios.schema.tables import Sdn

CLASSES = ("best_effort", "qos")
LOAD_SCALE = 1 << 32  # loads are summed as integers, so that where epochs end changes nothing


def waits_ns(rows: Rows, controller_delay_ns: int) -> Ints:
    """From arrival at the mind to the start of service, less the delay that every scheme pays."""
    waited = rows.spent_on(range(stamps.MIND_QUEUE, stamps.CONTROLLER_QUEUE + 1))
    return np.maximum(waited - max(1, controller_delay_ns), 0)


class FlowStats:
    def __init__(self) -> None:
        self.fates = Fates(stamps.FLOW_PARTS)
        self.wait = Distribution()

    def add(self, rows: Rows) -> None:
        self.fates.add(rows)
        self.wait.add(rows["wait_ns"][rows["outcome"] == Outcome.DONE])

    def summary(self, zeros: bool) -> Summary:
        return self.fates.summary("answered", zeros) | {
            "wait_ms": self.wait.summary(),
            "setup_ms": self.fates.delay.summary(),
        }


class Loads:
    """Integrates eq. 4's standard deviation, and each controller's count, over time."""

    def __init__(self, sdn: Sdn, edges_ns: Sequence[int]) -> None:
        """`areas` gets each controller's running integral at each of `edges_ns`."""
        loads = workloads(sdn.queue_limit, sdn.workload.rho, sdn.workload.beta)
        self.load_of = [round(load * LOAD_SCALE) for load in loads]
        count = sdn.controllers
        self.held, self.since_ns, self.area = [0] * count, [0] * count, [0] * count
        self.sum, self.squares = count * self.load_of[0], count * self.load_of[0] ** 2
        self.now = 0
        self.edges_ns = edges_ns
        self.areas: list[list[int]] = []

    def _areas_at(self, time_ns: int) -> list[int]:
        rows = zip(self.area, self.held, self.since_ns, strict=True)
        return [area + held * (time_ns - since_ns) for area, held, since_ns in rows]

    def add(self, changes: Sequence[tuple[int, int, int]], end_ns: int) -> tuple[int, list[int]]:
        """The integrals since the last call: of the deviation, scaled, and of each count."""
        count, edges_ns, before = len(self.held), self.edges_ns, self._areas_at(self.now)
        deviation = 0
        for time_ns, number, held in (*changes, (end_ns, 0, None)):
            while len(self.areas) < len(edges_ns) and edges_ns[len(self.areas)] <= time_ns:
                self.areas.append(self._areas_at(edges_ns[len(self.areas)]))
            deviation += isqrt(count * self.squares - self.sum**2) // count * (time_ns - self.now)
            self.now = time_ns
            if held is not None:
                old, new = self.load_of[self.held[number]], self.load_of[held]
                self.sum += new - old
                self.squares += new * new - old * old
                self.area[number] += self.held[number] * (time_ns - self.since_ns[number])
                self.held[number], self.since_ns[number] = held, time_ns
        after = self._areas_at(end_ns)
        return deviation, [new - old for new, old in zip(after, before, strict=True)]
