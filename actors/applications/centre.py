"""The control centre: where packets end, and where commands and replies start."""

from collections import defaultdict

from gridtick.actors.applications.sources import Answering, Source, deliver
from gridtick.actors.kernel.agent import Agent, Link
from gridtick.models.units import NEVER
from gridtick.protocol.messages import Frame, Packet
from gridtick.protocol.stamps import CORE_WIRE, stamp


class Centre(Agent):
    def __init__(self, id: int, name: str, seed: int) -> None:
        super().__init__(id, name, seed)
        self.commands: list[Source] = []
        self.answers: dict[int, Answering] = {}  # by the device that asks
        self.routes: dict[int, Link] = {}  # by device
        self.handlers |= {Frame: self.on_frame, "command": self.on_command}

    def start(self, now: int, data: None) -> None:
        for index, source in enumerate(self.commands):
            source.draw()
            self.on_command(now, index)

    def on_command(self, now: int, index: int) -> None:
        source = self.commands[index]
        self.forward(source.take(now))
        if source.next_ns < NEVER:
            self.set_timer(source.next_ns, "command", index)

    def on_frame(self, now: int, sender: int, frame: Frame) -> None:
        stamps = stamp(now, CORE_WIRE)
        mine, onward = [], []
        for packet in frame.packets:
            packet.stamps += stamps
            if packet.destination != self.id:  # with no SDN, the centre joins the sites
                onward.append(packet)
                continue
            mine.append(packet)
            if answering := self.answers.get(packet.source):
                onward.append(answering.source.answer(now, packet, answering.bytes))
        deliver(self, now, mine)
        self.forward(onward)

    def hand_over(self) -> None:
        for source in (*self.commands, *(each.source for each in self.answers.values())):
            source.hand_over()

    def forward(self, packets: list[Packet]) -> None:
        frames: dict[Link, list[Packet]] = defaultdict(list)
        for packet in packets:
            frames[self.routes[packet.destination]].append(packet)
        for link, together in frames.items():
            link.send(Frame(together))
