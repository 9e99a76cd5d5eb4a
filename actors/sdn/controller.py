"""A modelled SDN controller: one server behind a finite priority queue."""

from dataclasses import dataclass

from gridtick.actors.kernel.agent import Agent, Link
from gridtick.models.random import scalar_stream
from gridtick.models.sdn.queues import ControllerQueue
from gridtick.models.sdn.routing import Routes
from gridtick.models.units import SECOND
from gridtick.protocol.messages import (
    CRITICAL_PORT,
    Echo,
    EchoReply,
    FlowMod,
    LoadPoll,
    LoadReply,
    PacketIn,
    PacketOut,
    Reject,
)
from gridtick.protocol.stamps import CONTROLLER_QUEUE, MIND_TO_CONTROLLER, SERVICE, stamp

RULE_PRIORITY = 0x8000  # OFP_DEFAULT_PRIORITY


@dataclass(frozen=True)
class ControllerSettings:
    queue_limit: int
    priority: bool
    exponential: bool  # or else every service takes the mean time
    install_rules: bool
    idle_timeout_ns: int
    hard_timeout_ns: int


class Controller(Agent):
    mind: Link
    polls: Link
    routes: Routes

    def __init__(
        self, id: int, name: str, seed: int, number: int, rate: float, settings: ControllerSettings
    ) -> None:
        super().__init__(id, name, seed)
        self.number = number
        self.rate = rate
        self.settings = settings
        self.queue: ControllerQueue[PacketIn]
        self.queue = ControllerQueue(settings.queue_limit, settings.priority)
        self.rng = scalar_stream(seed, name, "service")
        self.done_ns = -1
        self.handlers |= {
            PacketIn: self.on_packet_in,
            LoadPoll: self.on_poll,
            Echo: self.on_echo,
            "served": self.on_served,
            "speed": self.on_speed,
        }

    def on_packet_in(self, now: int, sender: int, question: PacketIn) -> None:
        question.stamps += stamp(now, MIND_TO_CONTROLLER)
        loser = self.queue.push(question, question.match.udp_port == CRITICAL_PORT)
        if loser is not None:
            stamps = loser.stamps + stamp(now, CONTROLLER_QUEUE)
            evicted = loser is not question
            self.mind.send(Reject(loser.switch, loser.xid, evicted, self.number, stamps))
        if self.queue.serving is None:
            self._serve_next(now)
        self._note_load(now)

    def _serve_next(self, now: int) -> None:
        question = self.queue.serve_next()
        if question is not None:
            question.stamps += stamp(now, CONTROLLER_QUEUE)
            self.begin(now)

    def begin(self, now: int) -> None:
        work = self.rng.expovariate(1) if self.settings.exponential else 1
        self.finish_at(now + round(work * SECOND / self.rate))

    def finish_at(self, done_ns: int) -> None:
        self.done_ns = done_ns
        self.set_timer(done_ns, "served")

    def on_speed(self, now: int, rate: float) -> None:
        if self.queue.serving is not None:
            self.finish_at(now + round((self.done_ns - now) * self.rate / rate))
        self.rate = rate

    def on_served(self, now: int, data: None) -> None:
        question = self.queue.serving
        if question is None or now != self.done_ns:  # a failure, or a change of speed, since
            return
        self.answer(question, question.stamps + stamp(now, SERVICE))
        self._serve_next(now)
        self._note_load(now)

    def answer(self, question: PacketIn, stamps: bytes) -> None:
        settings, about = self.settings, (question.switch, question.xid, question.buffer_id)
        port = self.routes.out_port(
            question.switch, question.match.destination, frozenset(question.down_ports)
        )
        if port is None or not settings.install_rules:
            self.mind.send(PacketOut(*about, [] if port is None else [port], self.number, stamps))
            return
        timeouts = (settings.idle_timeout_ns, settings.hard_timeout_ns)
        self.mind.send(
            FlowMod(*about, question.match, RULE_PRIORITY, *timeouts, [port], self.number, stamps)
        )

    def on_poll(self, now: int, sender: int, poll: LoadPoll) -> None:
        self.polls.send(LoadReply(poll.xid, self.queue.size))

    def on_echo(self, now: int, sender: int, echo: Echo) -> None:
        held = [self.queue.serving, *self.queue.waiting()]
        self.mind.send(EchoReply(echo.sent_ns, [(q.switch, q.xid) for q in held if q is not None]))

    def _note_load(self, now: int) -> None:
        self.kernel.records.loads.append((now, self.number, self.queue.size))

    def crash(self, now: int) -> None:
        self.queue = ControllerQueue(self.settings.queue_limit, self.settings.priority)
        self._note_load(now)
