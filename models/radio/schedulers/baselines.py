"""Schedulers that learn nothing."""

from heapq import heapify, heappop, heappush
from typing import Annotated

from pydantic import Field

from gridtick.models.radio.scheduling import Cell, Decision, Scheduler

Window = Annotated[float, Field(gt=1, le=1e6)]
_LEAST_AVERAGE = 1e-200  # keeps a long-idle user's average away from zero


class RandomGrants(Scheduler):
    blind = True

    def decide(self, cell: Cell) -> Decision:
        return self.rng.choices(range(len(cell.users)), k=len(cell.free))


class RoundRobin(Scheduler):
    blind = True

    def setup(self) -> None:
        self.turn = 0

    def decide(self, cell: Cell) -> Decision:
        first = self.turn
        self.turn += len(cell.free)
        return [turn % len(cell.users) for turn in range(first, self.turn)]


class PaperProportionalFair(Scheduler):
    """Eq. 13 and 14. Reports are wideband, so every group goes to the same user."""

    blind = True
    window: Window = 2.0

    def setup(self) -> None:
        self.averages = [1.0] * len(self.cell.users)

    def decide(self, cell: Cell) -> Decision:
        rates = [user.rate_bytes(1) for user in cell.users]
        best = max(range(len(rates)), key=lambda index: rates[index] / self.averages[index])
        kept = 1 - 1 / self.window
        self.averages = [max(kept * average, _LEAST_AVERAGE) for average in self.averages]
        self.averages[best] += rates[best] / self.window
        return [best] * len(cell.free)


class ProportionalFair(Scheduler):
    """Among requesters only, by the rate that one more group adds, averaged after each group."""

    window: Window = 2.0

    def setup(self) -> None:
        self.averages = [1.0] * len(self.cell.users)
        # All averages decay together, so a new grant is scaled up and the others are left alone.
        self.scale = 1.0

    def decide(self, cell: Cell) -> Decision:
        averages, window, scale = self.averages, self.window, self.scale
        # Best first, and among equals in the order of `waiting`. A user's average changes only
        # when it is served, so nobody else's rank does.
        ranked = []
        for place, user in enumerate(cell.waiting):
            gain = user.rate_bytes(1)
            ranked.append((-gain / averages[user.index], place, gain, 1, user))
        heapify(ranked)
        decision: list[int] = []
        for _ in cell.free:
            if not ranked:
                break
            _, place, gain, held, user = heappop(ranked)
            index = user.index
            decision.append(index)
            scale /= 1 - 1 / window
            averages[index] += scale * gain / window
            covered = gain if held == 1 else user.rate_bytes(held)
            if covered < user.backlog_bytes and (gain := user.rate_bytes(held + 1) - covered) > 0:
                heappush(ranked, (-gain / averages[index], place, gain, held + 1, user))
        if scale > 1e30:
            self.averages = [max(average / scale, _LEAST_AVERAGE) for average in averages]
            scale = 1.0
        self.scale = scale
        return decision
