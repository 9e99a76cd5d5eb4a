"""The queues of the radio links, the mind and the controllers."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from gridtick.protocol.messages import CRITICAL_PORT, Packet

T = TypeVar("T")


class ByteQueue:
    """A radio link's packets, as one stream of bytes with cumulative offsets.

    A packet stays until the receiver has settled its last byte.
    """

    __slots__ = (
        "critical_ends",
        "critical_settled",
        "critical_tail",
        "ends",
        "limit",
        "packets",
        "settled",
        "tail",
    )

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.packets: list[Packet] = []
        self.ends: list[int] = []
        self.critical_ends: list[int] = []
        self.settled = self.tail = 0
        self.critical_settled = self.critical_tail = 0

    def push(self, arrivals: list[Packet]) -> list[Packet] | None:
        """Returns the packets that found no room."""
        refused = None
        if (room := self.limit - len(self.packets)) < len(arrivals):
            arrivals, refused = arrivals[:room], arrivals[room:]
        tail, critical = self.tail, self.critical_tail
        ends, critical_ends = self.ends, self.critical_ends
        for packet in arrivals:
            size = packet.bytes
            tail += size
            ends.append(tail)
            if packet.udp_port == CRITICAL_PORT:
                critical += size
            critical_ends.append(critical)
        self.tail, self.critical_tail = tail, critical
        self.packets += arrivals
        return refused

    def settle(self, offset: int) -> list[Packet]:
        """Returns the packets that this finishes."""
        if offset > self.settled:
            self.settled = offset
        if offset == self.tail:  # the usual case, which needs no search and no copy
            done, self.packets, self.ends, self.critical_ends = self.packets, [], [], []
            self.critical_settled = self.critical_tail
            return done
        count = bisect_right(self.ends, offset)
        done = self.packets[:count]
        if count:
            self.critical_settled = self.critical_ends[count - 1]
            del self.packets[:count], self.ends[:count], self.critical_ends[:count]
        return done

    def stamp(self, start: int, end: int, stamps: bytes) -> int:
        """Stamps the packets with a byte in [start, end). Returns the offset past the last."""
        ends, packets = self.ends, self.packets
        place = 0 if start < ends[0] else bisect_right(ends, start)
        while True:
            packets[place].stamps += stamps
            if ends[place] >= end:
                return ends[place]
            place += 1

    def beyond(self, offset: int) -> tuple[int, int]:
        """The critical bytes, and the first birth time, of the packets that end past `offset`."""
        if offset < self.ends[0]:
            return self.critical_tail - self.critical_settled, self.packets[0].born_ns
        first = bisect_right(self.ends, offset)
        return self.critical_tail - self.critical_ends[first - 1], self.packets[first].born_ns


class FairQueue(Generic[T]):
    """Self-clocked weighted fair queuing of equal-sized items (second paper, section IV-A).

    Without weights it is strict priority, class 0 first.
    """

    def __init__(self, weights: Sequence[float] | None, classes: int = 2) -> None:
        self.weights = weights
        self.queues: list[deque[tuple[float, T]]] = [deque() for _ in range(classes)]
        self.virtual_time = 0.0
        self.size = 0

    def push(self, level: int, item: T) -> None:
        queue = self.queues[level]
        start = queue[-1][0] if queue else self.virtual_time
        queue.append((start + 1 / self.weights[level] if self.weights else level, item))
        self.size += 1

    def first_level(self) -> int:
        return min((queue[0][0], level) for level, queue in enumerate(self.queues) if queue)[1]

    def first(self, level: int) -> T:
        return self.queues[level][0][1]

    def pop(self, level: int) -> T:
        self.virtual_time, item = self.queues[level].popleft()
        self.size -= 1
        return item

    def shed(self, stale: Callable[[T], bool]) -> list[T]:
        """Removes the stale items at the front of each class."""
        gone = []
        for queue in self.queues:
            while queue and stale(queue[0][1]):
                gone.append(queue.popleft()[1])
        self.size -= len(gone)
        return gone


class ControllerQueue(Generic[T]):
    """`limit` places, the one in service among them. Nothing in service is pre-empted.

    With priority, QoS is served first, and evicts the newest best-effort item when full.
    """

    def __init__(self, limit: int, priority: bool) -> None:
        self.limit = limit
        self.priority = priority
        self.serving: T | None = None
        self.first: deque[T] = deque()
        self.second: deque[T] = deque()
        self.size = 0

    def push(self, item: T, qos: bool) -> T | None:
        """Returns the item that is turned away, if any: this one, or the one it evicts."""
        urgent = qos and self.priority
        loser = None
        if self.size < self.limit:
            self.size += 1
        elif urgent and self.second:
            loser = self.second.pop()
        else:
            return item
        (self.first if urgent else self.second).append(item)
        return loser

    def serve_next(self) -> T | None:
        """Ends the service in hand, if there is one, and returns the next item to serve."""
        if self.serving is not None:
            self.size -= 1
        queue = self.first or self.second
        self.serving = queue.popleft() if queue else None
        return self.serving

    def waiting(self) -> list[T]:
        return [*self.first, *self.second]
