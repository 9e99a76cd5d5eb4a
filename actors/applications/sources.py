"""Where packets are born."""
# Compiled: see docs/compiled.md.

from typing import final

from gridtick.actors.kernel.context import Context
from gridtick.models.integers import Integers
from gridtick.models.traffic.schedule import Schedule
from gridtick.models.units import NEVER
from gridtick.protocol.packets import Packet

_NO_COPIES: list[int] = []


@final
class Source:
    """One agent's packets of one group to one destination.

    An agent with several sources interleaves their numbers, `stride` apart, so that each source's
    packets can be told apart and counted off by number alone.
    """

    def __init__(
        self, context: Context, group: int, destination: int, critical: bool, schedule: Schedule
    ) -> None:
        self.context = context
        self.group = group
        self.destination = destination
        self.critical = critical
        self.schedule = schedule
        self.number = 0
        self.stride = 1
        self.members: list[int] | None = None  # if the destination is a group: each takes a number
        self.next_ns = NEVER
        self.drawn = Integers()  # times and sizes in turn; in bulk, drawing is far cheaper
        self.place = 0  # of the next to be born

    def draw(self) -> None:
        times_ns: list[int]
        sizes: list[int]
        times_ns, sizes = self.schedule.draw()
        self.drawn.size = self.place = 0
        self.drawn.extend_by(2 * len(sizes))
        values = self.drawn.values
        for place in range(len(sizes)):
            values[2 * place] = times_ns[place]
            values[2 * place + 1] = sizes[place]
        self.next_ns = times_ns[0] if sizes else NEVER

    def take(self, now: int, most: int) -> list[Packet]:
        """The packets born by `now`. An agent need not wake for each birth."""
        packets: list[Packet] = []
        while self.next_ns <= now and len(packets) < most:
            packets.append(self._next())
            self.context.note_birth(packets[-1])
        return packets

    def refuse(self, now: int) -> None:
        """The rest that were born by `now` found no room."""
        while self.next_ns <= now:
            self.context.note_refusal(self._next())

    def reply(self, now: int, size: int, question: Packet) -> Packet:
        packet = self._make(now, size, question.born_ns)
        self.context.note_birth(packet)
        return packet

    def _next(self) -> Packet:
        packet = self._make(self.next_ns, self.drawn.values[self.place + 1], -1)
        self.place += 2
        if self.place < self.drawn.size:
            self.next_ns = self.drawn.values[self.place]
        else:
            self.draw()
        return packet

    def _make(self, born_ns: int, size: int, question_ns: int) -> Packet:
        number, copies = self.number, _NO_COPIES
        self.number += self.stride
        if self.members:
            copies = []
            for place in range(len(self.members)):
                copies += (number + place, self.members[place])
        return Packet(
            self.context.id, number, self.group, self.destination, self.critical, size, born_ns,
            b"", question_ns, 0, 0, copies, None,
        )  # fmt: skip
