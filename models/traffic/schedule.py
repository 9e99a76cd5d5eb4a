"""All that one sender will offer, from its traffic models."""
# Compiled: see docs/compiled.md.

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import itemgetter

from gridtick.models.errors import IllegalDecision
from gridtick.models.traffic.arrivals import LARGEST_PACKET, Arrivals, Traffic
from gridtick.models.units import NEVER


class Arriving:
    """What one model has drawn but not yet given out. It ends at `stop_ns`."""

    def __init__(self, model: Traffic, stop_ns: int) -> None:
        self.model = model
        self.stop_ns = stop_ns
        self.checked: bool = type(model).__module__ != Traffic.__module__
        self.times: list[int] = []
        self.sizes: list[int] = []
        self.last_ns: int | None = None

    def refill(self) -> bool:
        """Returns whether it has anything left."""
        if not self.times:
            times, sizes = self.model.draw(self.last_ns)
            if self.checked:
                floor_ns = self.model.start_ns if self.last_ns is None else self.last_ns
                times, sizes = _checked(self.model, times, sizes, floor_ns)
            self.times, self.sizes = times, sizes
            self.last_ns = times[-1] if times else None
            if times and times[-1] >= self.stop_ns:
                kept = bisect_left(times, self.stop_ns)
                del times[kept:], sizes[kept:]
        return bool(self.times)

    def take(self, until_ns: int) -> Arrivals:
        if until_ns == NEVER:
            everything, self.times, self.sizes = (self.times, self.sizes), [], []
            return everything
        count = bisect_right(self.times, until_ns)
        taken = self.times[:count], self.sizes[:count]
        del self.times[:count], self.sizes[:count]
        return taken


def _checked(model: Traffic, times: Sequence[int], sizes: Sequence[int], floor: int) -> Arrivals:
    whole_times, whole_sizes = (
        [int(min(time, NEVER)) for time in times],
        [int(size) for size in sizes],
    )
    name = type(model).__name__
    if len(times) != len(sizes):
        raise IllegalDecision(f"{name} drew {len(times)} times but {len(sizes)} sizes")
    if sorted([floor, *whole_times]) != [floor, *whole_times]:
        raise IllegalDecision(f"{name} drew birth times that go backwards")
    if whole_sizes and not 1 <= min(whole_sizes) <= max(whole_sizes) <= LARGEST_PACKET:
        raise IllegalDecision(f"{name} drew a size outside 1 to {LARGEST_PACKET:,} bytes")
    return whole_times, whole_sizes


class Schedule:
    def __init__(self, models: Sequence[tuple[Traffic, int]]) -> None:
        """Each model comes with the time at which it stops."""
        self.streams: list[Arriving] = [Arriving(model, stop_ns) for model, stop_ns in models]

    def draw(self) -> Arrivals:
        """The next few packets, oldest first, or none once every model has ended."""
        self.streams = streams = [stream for stream in self.streams if stream.refill()]
        if len(streams) < 2:
            return streams[0].take(NEVER) if streams else ([], [])
        known_ns = min([stream.times[-1] for stream in streams])
        merged = [pair for stream in streams for pair in zip(*stream.take(known_ns), strict=True)]
        merged.sort(key=itemgetter(0))
        return [time_ns for time_ns, _ in merged], [size for _, size in merged]
