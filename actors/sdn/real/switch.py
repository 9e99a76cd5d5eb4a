"""A switch in a run with a real controller: it adds an OpenFlow table, and it can flood."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable

from gridtick.actors.applications.sources import drop
from gridtick.actors.kernel.agent import Link
from gridtick.actors.kernel.records import AgentId, Outcome
from gridtick.actors.sdn.controller import RULE_PRIORITY
from gridtick.actors.sdn.switch import Key, Miss, Switch, SwitchSettings
from gridtick.models.sdn.flow_table import Entry, FlowTable
from gridtick.models.units import NEVER
from gridtick.protocol.codec import ID_SHIFT
from gridtick.protocol.messages import Frame, Packet
from gridtick.protocol.openflow import codec as of
from gridtick.protocol.openflow import ethernet
from gridtick.protocol.openflow.relayed import Order, RealFlowMod, RealNotice, RealPacketOut
from gridtick.protocol.stamps import CORE_WIRE, RULE_WAIT, stamp

REMEMBERED = 1 << 16  # packets; past that, the hop limit ends a loop
Frames = defaultdict[int, list[Packet]]  # by port
_ASK = (of.Output(of.CONTROLLER, 0),)


class RealSwitch(Switch):
    def __init__(self, id: int, name: str, seed: int, settings: SwitchSettings) -> None:
        super().__init__(id, name, seed, settings)
        self.table = FlowTable()
        self.edges: dict[int, set[int]] = {}  # the addresses behind each port that is not a trunk
        self.passed: OrderedDict[tuple[int, int], None] = OrderedDict()
        self.handlers |= {
            RealFlowMod: self.on_order,
            RealPacketOut: self.on_order,
            "entry": self.on_entry_timer,
            "restore": self.on_restore,
        }

    def connect_mind(self, link: Link) -> None:
        super().connect_mind(link)
        self.handlers["port"] = self.on_port

    def on_port(self, now: int, data: tuple[int, str, bool]) -> None:
        self.port_watch.on_port(now, data)
        down = any(port == data[0] for port, _ in self.port_watch.dark)
        self.mind.send(RealNotice(self.id, of.port_status(self.id, data[0], down)))

    def on_frame(self, now: int, sender: int, frame: Frame) -> None:
        stamps = stamp(now, CORE_WIRE)
        in_port = self.port_of[sender]
        frames: Frames = defaultdict(list)
        for packet in frame.packets:
            packet.stamps += stamps
            packet.hop_limit -= 1
            if not packet.hop_limit or (packet.source, packet.number) in self.passed:
                drop(self, now, [packet], Outcome.HOP_LIMIT)
            elif packet.destination in self.edges.get(in_port, ()):
                frames[in_port].append(packet)  # one Ethernet segment, which needs no switch
            else:
                self._switch(now, packet, in_port, frames)
        self._send(frames)

    def _switch(self, now: int, packet: Packet, in_port: int, frames: Frames) -> None:
        outputs = self._lookup(now, packet, in_port)
        if outputs:
            self.passed[packet.source, packet.number] = None
            if len(self.passed) > REMEMBERED:
                self.passed.popitem(last=False)
        if outputs and outputs[0].port == of.CONTROLLER:
            buffered = outputs[0].max_len != of.UNBUFFERED
            self.hold(now, (*_key(packet), in_port), packet, in_port, buffered)
        else:
            self._emit(now, packet, [(in_port, output.port) for output in outputs], frames)

    def _lookup(self, now: int, packet: Packet, in_port: int) -> tuple[of.Output, ...]:
        """Preinstalled rules and a modelled controller's rank at the default priority."""
        key = _key(packet)
        entry, rule = self.table.lookup(ethernet.header(*key, in_port)), self.rules.get(key)
        if rule and (entry is None or entry.rule.priority <= RULE_PRIORITY):
            rule.used_ns = now
            port = rule.out_ports[0]
            return (of.Output(of.IN_PORT if port == in_port else port),)
        if entry is None:
            return _ASK
        entry.used_ns = now
        entry.packets += 1
        entry.bytes += packet.bytes
        return entry.rule.outputs

    def _ports(self, now: int, packet: Packet, in_port: int, port: int) -> Iterable[int]:
        if port == of.TABLE:
            outputs = self._lookup(now, packet, in_port)
            return [out for each in outputs for out in self._ports(now, packet, in_port, each.port)]
        if port == of.IN_PORT:
            return self.ports.keys() & {in_port}
        named = self.ports.keys() if port in (of.FLOOD, of.ALL) else self.ports.keys() & {port}
        return named - {in_port}

    def _emit(
        self, now: int, packet: Packet, outputs: list[tuple[int, int]], frames: Frames
    ) -> None:
        """`outputs` are ports, each after the in-port that it applies to."""
        ports = {port for output in outputs for port in self._ports(now, packet, *output)}
        # An eNB or the centre would ignore a frame for an address that is not its own.
        ports = {p for p in ports if p not in self.edges or packet.destination in self.edges[p]}
        if not ports:
            drop(self, now, [packet], Outcome.NO_ROUTE)
        copy = ~(packet.source << ID_SHIFT | packet.number)  # as `results.ledger` expects
        self.kernel.records.packets.births += [copy] * (len(ports) - 1)
        for port in ports:
            frames[port].append(packet)

    def _send(self, frames: Frames) -> None:
        for port, packets in frames.items():
            self.ports[port].send(Frame(packets))

    def on_order(self, now: int, sender: int, message: Order) -> None:
        order = of.decode_order(message.data)
        try:
            self._obey(now, order)
        except of.Refusal as refusal:
            about = {"message_type": message.data[1], "error": refusal.error.name}
            self.log("openflow_refused", switch=AgentId(self.id), **about)
            error = of.error(refusal.error, message.data)
            self.mind.send(RealNotice(self.id, error, message.controller))
        if miss := self.misses.get(message.xid):
            self._let_go(now, miss, message)

    def _obey(self, now: int, order: of.FlowMod | of.PacketOut) -> None:
        if isinstance(order, of.FlowMod):
            if order.command >= of.Command.DELETE:
                for entry in self.table.doomed(order):
                    self._remove(now, entry, of.Removal.DELETE)
                return
            if order.command == of.Command.ADD:
                self.on_entry_timer(now, self.table.add(now, order))
            else:
                self.table.modify(order)
        xid = ethernet.named_xid(order, self.id)
        if xid is None:
            return
        if xid not in self.misses:
            raise of.Refusal(of.Error.BUFFER_UNKNOWN)
        if isinstance(order, of.PacketOut):
            miss = self.misses[xid]
            miss.outputs = miss.outputs or []
            miss.outputs += [(order.in_port, output.port) for output in order.outputs]

    def _let_go(self, now: int, miss: Miss, answer: Order) -> None:
        """With no Packet-out, the held packets go through the table as it now is."""
        outputs = [(miss.question.in_port, of.TABLE)] if miss.outputs is None else miss.outputs
        frames: Frames = defaultdict(list)
        for packet in miss.held:
            packet.stamps += stamp(now, RULE_WAIT)
            self._emit(now, packet, outputs, frames)
        self._send(frames)
        miss.held = []
        self.end(now, miss, Outcome.DONE, answer)

    def on_entry_timer(self, now: int, entry: Entry) -> None:
        if self.table.find(entry.rule) is entry:
            deadline_ns, why = entry.deadline()
            if deadline_ns <= now:
                self._remove(now, entry, why)
            elif deadline_ns < NEVER:
                self.set_timer(deadline_ns, "entry", entry)

    def _remove(self, now: int, entry: Entry, why: of.Removal) -> None:
        self.table.remove(entry)
        self.log("openflow_removed", priority=entry.rule.priority, reason=why.name.lower())
        if entry.rule.flags & of.SEND_FLOW_REM:
            counts = now - entry.added_ns, entry.packets, entry.bytes
            self.mind.send(RealNotice(self.id, of.flow_removed(entry.rule, why, *counts)))

    def crash(self, now: int) -> None:
        super().crash(now)
        self.table = FlowTable()

    def on_restore(self, now: int, data: None) -> None:
        if self.down:
            self._restore(now, None)
            self.mind.send(RealNotice(self.id, of.message(of.Type.HELLO, 0)))


def _key(packet: Packet) -> Key:
    return packet.source, packet.destination, packet.udp_port
