"""The agent that stands for a real controller. Its host does the talking, while time stands still.

It keeps a modelled controller's queue, polls and echoes, so the mind cannot tell the two apart.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gridtick.actors.kernel.agent import Agent, Link
from gridtick.actors.kernel.records import AgentId
from gridtick.actors.sdn.controller import Controller, ControllerSettings
from gridtick.actors.sdn.mind import Mind
from gridtick.actors.sdn.real.session import Datapath, Heard
from gridtick.models.units import MS
from gridtick.protocol.messages import PacketIn, Reject
from gridtick.protocol.openflow import codec as of
from gridtick.protocol.openflow.relayed import NOBODY, RealFlowMod, RealNotice, RealPacketOut

LISTEN_NS = 10 * MS  # between looks at an idle connection
FIRST_RETRY_NS = 100 * MS


class Endpoint(NamedTuple):
    host: str
    port: int
    timeout_ns: int  # of wall time, as is the next
    settle_ns: int


@dataclass
class Reply:
    heard: list[Heard] = field(default_factory=list)
    answer: Heard | None = None  # the last of them that deals with the Packet-in
    took_ns: int = 0
    failure: str = ""


@dataclass
class Call:
    """What the host is to tell the controller. The kernel pauses until `resume`."""

    agent: Agent
    on_reply: Callable[[int, PacketIn | None, Reply], None]
    notices: list[RealNotice]
    question: PacketIn | None
    ways: dict[int, int | None]  # by switch: its port towards the control centre
    cause: int

    def resume(self, decision: Reply) -> None:
        self.agent.kernel.cause = self.cause
        self.on_reply(self.agent.kernel.now, self.question, decision)


class RealController(Controller):
    endpoint: Endpoint
    datapaths: Sequence[Datapath]
    centre: int

    def __init__(
        self, id: int, name: str, seed: int, number: int, rate: float, settings: ControllerSettings
    ) -> None:
        super().__init__(id, name, seed, number, rate, settings)
        self.notices: list[RealNotice] = []
        self.reply: Reply | None = None  # to the Packet-in in service
        self.lost = self.scripted_down = False
        self.retry_ns = FIRST_RETRY_NS
        self.retry_at_ns = 0
        self.ways: dict[int, int | None] = {}
        self.down_ports: list[tuple[int, int]] = []  # when those were found
        self.handlers |= {
            RealNotice: self.on_notice,
            "listen": self.on_listen,
            "call": self.on_call,
            "fail": self.on_fail,
            "restore": self.on_restore,
        }

    def start(self, now: int, data: None) -> None:
        self.on_listen(now, None)

    def on_listen(self, now: int, data: None) -> None:
        self.set_timer(max(now + LISTEN_NS, self.retry_at_ns), "listen")
        self.on_call(now, None)

    def on_notice(self, now: int, sender: int, notice: RealNotice) -> None:
        self.notices.append(notice)
        self.set_timer(now, "call")

    def begin(self, now: int) -> None:
        self.done_ns = -1
        self.set_timer(now, "call")

    def on_call(self, now: int, data: None) -> None:
        """Not during a service: what the controller said next would overtake its answer."""
        if self.reply is None and now >= self.retry_at_ns and not self.scripted_down:
            notices, self.notices = self.notices, []
            question = self.queue.serving
            if not self.ways or (question and question.down_ports != self.down_ports):
                self._find_ways(question.down_ports if question else [])
            call = Call(self, self.on_reply, notices, question, self.ways, self.kernel.cause)
            self.kernel.pending.append(call)

    def _find_ways(self, down_ports: list[tuple[int, int]]) -> None:
        self.down_ports, down = down_ports, frozenset(down_ports)
        self.ways = {
            each.switch: self.routes.out_port(each.switch, self.centre, down)
            for each in self.datapaths
        }

    def on_reply(self, now: int, question: PacketIn | None, reply: Reply) -> None:
        if reply.failure:
            self.log("openflow_failed", reason=reply.failure)
            self.retry_at_ns = now + self.retry_ns
            self.retry_ns *= 2  # each try at a silent controller costs a whole timeout
        elif self.lost:
            self.log("openflow_reconnected")
        self.lost = bool(reply.failure)
        self._follow(now)
        if self.lost:
            return
        if question is None:
            self._pass_on(reply, NOBODY, b"")
            return
        if reply.answer:
            self.retry_ns = FIRST_RETRY_NS
        else:
            self.log("openflow_ignored", switch=AgentId(question.switch), xid=question.xid)
        self.reply = reply
        self.finish_at(now + reply.took_ns)

    def answer(self, question: PacketIn, stamps: bytes) -> None:
        reply, self.reply = self.reply or Reply(), None
        self._pass_on(reply, question.xid, stamps)
        if reply.answer is None or isinstance(reply.answer.order, of.Error):
            self.mind.send(Reject(question.switch, question.xid, False, self.number, stamps))

    def _pass_on(self, reply: Reply, xid: int, stamps: bytes) -> None:
        for heard in reply.heard:
            switch, data, order = heard
            if isinstance(order, of.Error):
                about = {"message_type": data[1], "error": order.name}
                self.log("openflow_refused", switch=AgentId(switch), **about)
                continue
            kind = RealFlowMod if isinstance(order, of.FlowMod) else RealPacketOut
            if heard is reply.answer:
                self.mind.send(kind(switch, xid, data, self.number, stamps))
            else:
                self.mind.send(kind(switch, NOBODY, data, self.number))

    def on_fail(self, now: int, data: None) -> None:
        self.scripted_down = True
        self._follow(now)

    def on_restore(self, now: int, data: None) -> None:
        self.scripted_down = False
        self._follow(now)

    def _follow(self, now: int) -> None:
        """It is down while either the script or its connection says so."""
        if self.down != (self.lost or self.scripted_down):
            (self._restore if self.down else self._fail)(now, None)

    def crash(self, now: int) -> None:
        super().crash(now)
        self.reply, self.notices = None, []


class Relay:
    """The mind's part. A real controller's orders go down as a modelled one's answers do."""

    def __init__(self, mind: Mind, links: dict[int, Link]) -> None:
        self.links = links  # to the real controllers, by number
        mind.handlers |= {
            RealFlowMod: mind.on_answer,
            RealPacketOut: mind.on_answer,
            RealNotice: self.on_notice,
        }

    def on_notice(self, now: int, sender: int, notice: RealNotice) -> None:
        for number, link in self.links.items():
            if notice.controller in (NOBODY, number):
                link.send(notice)
