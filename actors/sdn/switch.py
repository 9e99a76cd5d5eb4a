"""An SDN switch. A table miss holds the packet and asks the mind."""

from collections import defaultdict
from dataclasses import dataclass, field

from gridtick.actors.applications.sources import drop
from gridtick.actors.kernel.agent import Agent, Link
from gridtick.actors.kernel.records import AgentId, FlowRecord, Outcome
from gridtick.actors.sdn.rerouting import PortWatch
from gridtick.models.random import scalar_stream
from gridtick.models.traffic.arrivals import Schedule
from gridtick.models.units import NEVER
from gridtick.protocol.messages import (
    BEST_EFFORT_PORT,
    CRITICAL_PORT,
    NO_BUFFER,
    FlowDelete,
    FlowMod,
    Frame,
    Match,
    Packet,
    PacketIn,
    PacketOut,
    Reject,
)
from gridtick.protocol.openflow.relayed import Order
from gridtick.protocol.stamps import CORE_WIRE, MIND_TO_SWITCH, RULE_WAIT, SWITCH_RETRY, stamp

OUTSIDE = 1 << 23  # the first address of the hosts that `sdn.flows` stands for
Key = tuple[int, int, int]  # a match, as a tuple


@dataclass(frozen=True)
class SwitchSettings:
    hold_packets: int  # for each pending flow
    retry_ns: int
    attempts: int


@dataclass(slots=True)
class Rule:
    out_ports: list[int]
    idle_ns: int = 0  # 0: no timeout
    expires_ns: int = NEVER
    used_ns: int = 0

    def deadline_ns(self) -> int:
        return min(self.expires_ns, self.used_ns + self.idle_ns if self.idle_ns else NEVER)


@dataclass(slots=True)
class Miss:
    """A Packet-in that has not been answered."""

    question: PacketIn
    born_ns: int
    attempts: int = 1
    held: list[Packet] = field(default_factory=list)
    key: tuple[int, ...] = ()  # in `pending`
    #: From a real controller's Packet-outs so far: each in-port, and the port to leave by.
    outputs: list[tuple[int, int]] | None = None


class Switch(Agent):
    def __init__(self, id: int, name: str, seed: int, settings: SwitchSettings) -> None:
        super().__init__(id, name, seed)
        self.settings = settings
        self.ports: dict[int, Link] = {}
        self.port_of: dict[int, int] = {}  # by neighbour
        self.rules: dict[Key, Rule] = {}
        self.preinstalled: dict[Key, Rule] = {}  # its start-up configuration: a failure keeps it
        self.misses: dict[int, Miss] = {}  # by xid
        self.pending: dict[tuple[int, ...], Miss] = {}
        self.xid = 0
        self.flows = Schedule([])  # new flows from hosts that are not emulated
        self.flows_to = 0
        self.qos_share = 0.0
        self.rng = scalar_stream(seed, name, "flow classes")
        self.handlers |= {
            Frame: self.on_frame,
            FlowMod: self.on_flow_mod,
            PacketOut: self.on_packet_out,
            Reject: self.on_reject,
            "new_flow": self.on_new_flow,
            "plan_flows": self.on_plan_flows,
            "retry": self.on_retry,
            "expire": self.on_expire,
        }

    def connect_mind(self, link: Link) -> None:
        self.mind = link
        self.port_watch = PortWatch(self, link, self.settings.retry_ns, self.on_flow_delete)

    def on_flow_delete(self, order: FlowDelete) -> None:
        stale = set(order.out_ports)
        self.rules = {
            key: rule for key, rule in self.rules.items() if stale.isdisjoint(rule.out_ports)
        }
        if order.whole:
            self.rules |= self.preinstalled

    def plug(self, link: Link) -> int:
        port = len(self.ports) + 1
        self.ports[port] = link
        self.port_of.setdefault(link.receiver, port)
        return port

    def start(self, now: int, data: None) -> None:
        self.rules = dict(self.preinstalled)
        self.on_plan_flows(now, None)

    def on_plan_flows(self, now: int, data: None) -> None:
        times_ns, sizes = self.flows.draw()
        for time_ns, size in zip(times_ns, sizes, strict=True):
            self.set_timer(time_ns, "new_flow", size)
        if times_ns:
            self.set_timer(times_ns[-1], "plan_flows")

    def on_new_flow(self, now: int, size: int) -> None:
        port = CRITICAL_PORT if self.rng.random() < self.qos_share else BEST_EFFORT_PORT
        match = Match(OUTSIDE + self.xid % OUTSIDE, self.flows_to, port)
        miss = self._ask(now, match, 0, size, buffered=False)
        if self.down:
            self.end(now, miss, Outcome.AGENT_DOWN)

    def on_frame(self, now: int, sender: int, frame: Frame) -> None:
        stamps = stamp(now, CORE_WIRE)
        rules = self.rules
        frames: dict[int, list[Packet]] = defaultdict(list)
        for packet in frame.packets:
            packet.stamps += stamps
            packet.hop_limit -= 1
            key = (packet.source, packet.destination, packet.udp_port)
            rule = rules.get(key)
            if not packet.hop_limit:
                drop(self, now, [packet], Outcome.HOP_LIMIT)
            elif rule is None:
                self.hold(now, key, packet, self.port_of[sender], buffered=True)
            else:
                rule.used_ns = now
                frames[rule.out_ports[0]].append(packet)
        for port, packets in frames.items():
            self.ports[port].send(Frame(packets))

    def hold(
        self, now: int, key: tuple[int, ...], packet: Packet, in_port: int, buffered: bool
    ) -> None:
        """Packets with one `key` wait behind one Packet-in."""
        miss = self.pending.get(key)
        if miss is None:
            match = Match(packet.source, packet.destination, packet.udp_port)
            miss = self.pending[key] = self._ask(now, match, in_port, packet.bytes, buffered)
            miss.key = key
        if len(miss.held) < self.settings.hold_packets:
            miss.held.append(packet)
        else:
            drop(self, now, [packet], Outcome.HOLD_FULL)

    def _ask(self, now: int, match: Match, in_port: int, size: int, buffered: bool) -> Miss:
        xid = self.xid
        self.xid += 1
        question = PacketIn(self.id, xid, xid if buffered else NO_BUFFER, in_port, match, size, b"")
        miss = self.misses[xid] = Miss(question, now)
        self.kernel.records.start_flow(self.id, xid)
        self.mind.send(question)
        self.set_timer(now + self.settings.retry_ns, "retry", xid)
        return miss

    def on_retry(self, now: int, xid: int) -> None:
        miss = self.misses.get(xid)
        if miss is None:
            return
        if miss.attempts == self.settings.attempts:
            self.end(now, miss, Outcome.TIMED_OUT)
            return
        miss.attempts += 1
        miss.question.stamps = stamp(now, SWITCH_RETRY)
        self.log("packet_in_repeated", xid=xid, attempt=miss.attempts)
        self.mind.send(miss.question)
        self.set_timer(now + self.settings.retry_ns, "retry", xid)

    def on_flow_mod(self, now: int, sender: int, answer: FlowMod) -> None:
        miss = self.misses.get(answer.xid)
        if miss is None:  # asked twice, and answered twice: only the first answer counts
            return
        match = answer.match
        key = (match.source, match.destination, match.udp_port)
        expires_ns = now + answer.hard_timeout_ns if answer.hard_timeout_ns else NEVER
        rule = Rule(answer.out_ports, answer.idle_timeout_ns, expires_ns, now)
        if miss.held:  # no packet will ever match the rule of a flow from outside
            self.rules[key] = rule
            self.on_expire(now, key)
        self._release(now, miss, answer)

    def on_packet_out(self, now: int, sender: int, answer: PacketOut) -> None:
        if miss := self.misses.get(answer.xid):
            self._release(now, miss, answer)

    def _release(self, now: int, miss: Miss, answer: FlowMod | PacketOut) -> None:
        stamps = stamp(now, RULE_WAIT)
        for packet in miss.held:
            packet.stamps += stamps
        if miss.held and answer.out_ports:
            self.ports[answer.out_ports[0]].send(Frame(miss.held))
        else:
            drop(self, now, miss.held, Outcome.NO_ROUTE)
        miss.held = []
        self.end(now, miss, Outcome.DONE, answer)

    def on_reject(self, now: int, sender: int, answer: Reject) -> None:
        if miss := self.misses.get(answer.xid):
            self.end(now, miss, Outcome.EVICTED if answer.evicted else Outcome.REJECTED, answer)

    def end(
        self,
        now: int,
        miss: Miss,
        outcome: Outcome,
        answer: FlowMod | PacketOut | Reject | Order | None = None,
    ) -> None:
        question, match = miss.question, miss.question.match
        del self.misses[question.xid]
        self.pending.pop(miss.key, None)
        for packet in miss.held:
            packet.stamps += stamp(now, RULE_WAIT)
        drop(self, now, miss.held, outcome)
        record = FlowRecord(
            self.id,
            question.xid,
            miss.born_ns,
            match.udp_port == CRITICAL_PORT,
            answer.controller if answer else -1,
            miss.attempts,
            match.source,
            match.destination,
            answer.stamps + stamp(now, MIND_TO_SWITCH) if answer else question.stamps,
        )
        self.kernel.records.end_flow(now, self.id, record, outcome)
        if outcome is Outcome.DONE:
            self.log("flow_set_up", xid=question.xid, setup_ms=(now - miss.born_ns) / 1e6)
        elif outcome is not Outcome.IN_FLIGHT:
            self.log("flow_dropped", xid=question.xid, reason=outcome.name.lower())

    def on_expire(self, now: int, key: Key) -> None:
        rule = self.rules.get(key)
        if rule is None:
            return
        deadline_ns = rule.deadline_ns()
        if deadline_ns <= now:
            del self.rules[key]
            timeout = "hard" if rule.expires_ns <= now else "idle"
            source, destination = map(AgentId, key[:2])
            self.log("rule_expired", source=source, destination=destination, timeout=timeout)
        elif deadline_ns < NEVER:
            self.set_timer(deadline_ns, "expire", key)

    def crash(self, now: int) -> None:
        self.rules = dict(self.preinstalled)
        for miss in list(self.misses.values()):
            self.end(now, miss, Outcome.AGENT_DOWN)

    def finish(self, now: int) -> None:
        for miss in list(self.misses.values()):
            self.end(now, miss, Outcome.IN_FLIGHT)
