"""Where packets are born, and where they end."""

from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

from gridtick.actors.kernel.agent import Agent
from gridtick.actors.kernel.records import Outcome
from gridtick.models.traffic.arrivals import Schedule
from gridtick.models.units import NEVER
from gridtick.protocol.codec import ID_SHIFT
from gridtick.protocol.messages import Packet


@dataclass(slots=True)
class Source:
    """One agent's packets of one group to one destination.

    An agent with several sources interleaves their numbers, `stride` apart, so that each source's
    packets can be told apart and counted off by number alone.
    """

    agent: Agent
    group: int
    destination: int
    udp_port: int
    schedule: Schedule
    number: int = 0
    stride: int = 1
    next_ns: int = NEVER
    unborn: list[Packet] = field(default_factory=list)  # the next to be born comes last
    noted: int = 0  # how many births are in the records

    def draw(self) -> None:
        """Makes the next few packets ahead of their birth: in bulk, that is far cheaper."""
        times_ns, sizes = self.schedule.draw()
        self.next_ns = times_ns[0] if sizes else NEVER
        first = self.number
        self.number += len(sizes) * self.stride
        numbers = range(first, self.number, self.stride)
        same = map(repeat, (self.group, self.destination, self.udp_port))
        self.unborn += map(Packet, repeat(self.agent.id), numbers, *same, sizes, times_ns)
        self.unborn.reverse()

    def take(self, now: int) -> list[Packet]:
        """The packets born by `now`. An agent need not wake for each birth."""
        born, unborn = [], self.unborn
        while self.next_ns <= now:
            born.append(unborn.pop())
            if unborn:
                self.next_ns = unborn[-1].born_ns
            else:
                self.draw()
        return born

    def hand_over(self) -> None:
        """Records the births since the last call."""
        made, lane = divmod(self.number, self.stride)
        born, key = made - len(self.unborn), self.agent.id << ID_SHIFT | lane
        births = range(key + self.noted * self.stride, key + born * self.stride, self.stride)
        self.agent.kernel.records.packets.births += births
        self.noted = born

    def answer(self, now: int, question: Packet, size: int) -> Packet:
        source, number = self.agent.id, self.number
        self.number += self.stride
        return Packet(
            source, number, self.group, self.destination, self.udp_port, size, now,
            question_ns=question.born_ns,
        )  # fmt: skip


class Answering(NamedTuple):
    source: Source
    bytes: int


def deliver(agent: Agent, now: int, packets: list[Packet]) -> None:
    agent.kernel.records.end_packets(now, agent.id, packets, Outcome.DONE)


def drop(agent: Agent, now: int, packets: list[Packet], why: Outcome) -> None:
    agent.kernel.records.end_packets(now, agent.id, packets, why)
