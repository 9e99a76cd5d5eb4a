"""Results over time, in a fixed number of bins, and whether they show overload."""

import numpy as np

from gridtick.actors.kernel.records import Outcome
from gridtick.models.random import Ints
from gridtick.models.sorting import among
from gridtick.recording.ledger import Rows
from gridtick.recording.summary.fates import Summary

BINS = 200
_NO_ROOM = (
    Outcome.QUEUE_FULL,
    Outcome.HOLD_FULL,
    Outcome.REJECTED,
    Outcome.EVICTED,
    Outcome.TIMED_OUT,
)
# Our assumptions about what deserves the word "overloaded".
_LOST_SHARE = 0.01
_GROWTH_SHARE = 0.02  # of what arrived meanwhile
_LEAST_GROWTH = 20


def bin_of(time_ns: Ints, duration_ns: int) -> Ints:
    return np.minimum(time_ns * BINS // duration_ns, BINS - 1)


class Series:
    """One group of packets, or one class of Packet-ins, binned by birth."""

    def __init__(self, duration_ns: int) -> None:
        self.duration_ns = duration_ns
        self.offered, self.missed, self.kept, self.ended, self.total_us, self.max_ns = np.zeros(
            (6, BINS), np.int64
        )
        self.no_room = np.zeros(BINS, np.int64)

    def add(self, rows: Rows) -> None:
        born, outcome = bin_of(rows["born_ns"], self.duration_ns), rows["outcome"]
        kept = outcome <= Outcome.IN_FLIGHT
        self.offered += np.bincount(born, minlength=BINS)
        np.add.at(self.missed, born, rows["missed"])
        self.kept += np.bincount(born[kept], minlength=BINS)
        np.add.at(self.total_us, born, rows["delay_ns"] // 1000 * kept)
        np.maximum.at(self.max_ns, born, rows["delay_ns"] * kept)
        ends_ns = rows["end_ns"][outcome != Outcome.IN_FLIGHT]
        self.ended += np.bincount(bin_of(ends_ns, self.duration_ns), minlength=BINS)
        np.add.at(self.no_room, born[~kept], among(outcome[~kept], np.sort(_NO_ROOM)))

    def backlog(self) -> Ints:
        return (self.offered - self.ended).cumsum()

    def overload(self, start_ns: int, stop_ns: int) -> str | None:
        """Why that stretch of the run counts as overloaded, if it does."""
        first = -(-start_ns * BINS // self.duration_ns)
        last = min(BINS, stop_ns * BINS // self.duration_ns)
        offered, no_room = int(self.offered[first:last].sum()), int(self.no_room[first:last].sum())
        if no_room > _LOST_SHARE * offered:
            return f"{no_room / offered:.1%} found a queue full, or waited until they were given up"
        # An overload that sets in late shows only in the last part.
        if self._grows(first, last) or self._grows(last - (last - first) // 4, last):
            return f"queues keep growing, to {self.backlog()[last - 1]:,} waiting at the end"
        return None

    def _grows(self, first: int, last: int) -> bool:
        quarter = (last - first) // 4
        if quarter < 1:
            return False
        # The least backlog of a stretch is what never drained in it, which a burst does not raise.
        backlog = self.backlog()[last - 3 * quarter : last]
        second, third, fourth = backlog.reshape(3, quarter).min(axis=1).tolist()
        meanwhile = int(self.offered[last - 3 * quarter : last - quarter].sum())
        least = max(_LEAST_GROWTH, _GROWTH_SHARE * meanwhile)
        return bool(second < third < fourth and fourth > 1.5 * second and fourth - second > least)

    def summary(self) -> Summary:
        means = zip(self.total_us.tolist(), self.kept.tolist(), self.max_ns.tolist(), strict=True)
        pairs = [(us / n / 1e3, ns / 1e6) if n else (None, None) for us, n, ns in means]
        return {
            "offered": self.offered.tolist(),
            "missed": self.missed.tolist(),
            "backlog": self.backlog().tolist(),
            "mean_ms": [mean for mean, _ in pairs],
            "max_ms": [most for _, most in pairs],
        }


class Curve:
    """Learning samples of (TTI, reward, value), averaged in each bin."""

    _SCALE = 1 << 24  # sums are integers, so that where epochs end changes nothing

    def __init__(self, duration_ns: int) -> None:
        self.duration_ns = duration_ns
        self.sums = np.zeros((3, BINS), np.int64)

    def add(self, times_ns: Ints, rewards: np.ndarray, values: np.ndarray) -> None:
        place = bin_of(times_ns, self.duration_ns)
        np.add.at(self.sums[0], place, 1)
        for sums, samples in zip(self.sums[1:], (rewards, values), strict=True):
            np.add.at(sums, place, np.rint(samples * self._SCALE).astype(np.int64))

    def summary(self) -> Summary:
        counts = self.sums[0].tolist()
        return {
            name: [t / n / self._SCALE if n else None for t, n in zip(totals, counts, strict=True)]
            for name, totals in zip(("reward", "value"), self.sums[1:].tolist(), strict=True)
        }
