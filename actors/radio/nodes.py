"""The radio network's agents. Each joins the ends of the links that meet in it."""

from typing import Any

from gridtick.actors.applications.sources import deliver, drop
from gridtick.actors.kernel.agent import Agent, Link
from gridtick.actors.kernel.records import Outcome
from gridtick.actors.radio.central import Coordinator
from gridtick.actors.radio.downlink import Downlink, Listener
from gridtick.actors.radio.lte_reception import LteReception
from gridtick.actors.radio.reception import Reception
from gridtick.actors.radio.uplink import Uplink
from gridtick.protocol.messages import Frame, Packet
from gridtick.protocol.stamps import BACKHAUL_WIRE, CORE_WIRE, DOWNLINK_WIRE, stamp


def _stamped(now: int, frame: Frame, part: int) -> list[Packet]:
    stamps = stamp(now, part)
    for packet in frame.packets:
        packet.stamps += stamps
    return frame.packets


class Node(Agent):
    """Any of its four radio ends may be absent."""

    uplink: Uplink | None = None
    reception: Reception[Any] | None = None
    downlink: Downlink | None = None
    listener: Listener | None = None

    def start(self, now: int, data: None) -> None:
        if self.uplink:
            self.uplink.start(now)
        if self.reception:
            self.reception.start(now)
        if self.listener:
            self.listener.start()

    def from_above(self, now: int, packets: list[Packet]) -> None:
        raise NotImplementedError

    def links_changed(self) -> None:
        if self.reception:
            self.reception.plan_lead()

    def hand_over(self) -> None:
        if self.uplink and self.uplink.source:
            self.uplink.source.hand_over()
        if self.downlink:
            self.downlink.scheduler.curve.clear()  # the learning curve is the uplink's
        if self.reception:
            self.reception.hand_over()

    def finish(self, now: int) -> None:
        if self.reception and (learned := self.reception.scheduler.save()) is not None:
            self.kernel.records.learned[self.name] = learned
        if self.uplink:
            self.uplink.finish(now)
        if self.downlink:
            self.downlink.finish(now)


class Device(Node):
    def from_above(self, now: int, packets: list[Packet]) -> None:
        deliver(self, now, packets)


class BaseStation(Node):
    """Gathers what goes up its wire in one instant into one frame."""

    wire: Link | None = None

    def __init__(self, id: int, name: str, seed: int) -> None:
        super().__init__(id, name, seed)
        self.outgoing: list[Packet] = []
        self.handlers |= {Frame: self.on_frame, "flush": self.on_flush}

    def on_frame(self, now: int, sender: int, frame: Frame) -> None:
        raise NotImplementedError

    def send_up(self, now: int, packets: list[Packet]) -> None:
        if not self.outgoing:
            self.set_timer(now, "flush")
        self.outgoing += packets

    def on_flush(self, now: int, data: None) -> None:
        if self.wire:
            self.wire.send(Frame(self.outgoing))
        self.outgoing = []

    def from_above(self, now: int, packets: list[Packet]) -> None:
        if self.downlink:
            self.downlink.push(now, packets)
        else:
            drop(self, now, packets, Outcome.NO_ROUTE)


class SmallCell(BaseStation):
    def from_below(self, now: int, packets: list[Packet]) -> None:
        if self.uplink:
            self.uplink.relay(now, packets)
        elif self.wire and isinstance(self.reception, LteReception):  # it has gathered them
            self.wire.send(Frame(packets))
        else:
            self.send_up(now, packets)

    def on_frame(self, now: int, sender: int, frame: Frame) -> None:
        self.from_above(now, _stamped(now, frame, DOWNLINK_WIRE))


class Enb(BaseStation):
    """With no wire onwards, packets end here."""

    coordinator: Coordinator | None = None

    def __init__(self, id: int, name: str, seed: int) -> None:
        super().__init__(id, name, seed)
        self.wired: dict[int, Link] = {}  # with a wired backhaul: by destination

    def from_below(self, now: int, packets: list[Packet]) -> None:
        if self.wire:
            self.send_up(now, packets)
        else:
            deliver(self, now, packets)

    def on_frame(self, now: int, sender: int, frame: Frame) -> None:
        if not self.wire or sender != self.wire.receiver:
            self.from_below(now, _stamped(now, frame, BACKHAUL_WIRE))
        elif self.wired:
            for packet in _stamped(now, frame, CORE_WIRE):
                self.wired[packet.destination].send(Frame([packet]))
        else:
            self.from_above(now, _stamped(now, frame, CORE_WIRE))
