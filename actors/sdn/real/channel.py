"""A switch's dealings with real controllers: it obeys their orders, and tells them its news."""

from typing import Any

from gridtick.actors.kernel.records import AgentId, Outcome
from gridtick.actors.sdn.misses import Misses
from gridtick.actors.sdn.real.table import OpenFlowTable
from gridtick.models.sdn.flow_table import Entry
from gridtick.models.units import NEVER
from gridtick.protocol.openflow import codec as of
from gridtick.protocol.openflow import ethernet
from gridtick.protocol.openflow.relayed import NOBODY, Order, RealNotice
from gridtick.protocol.packets import Packet


class OpenFlowChannel:
    def __init__(self, table: OpenFlowTable, misses: Misses) -> None:
        self.table = table
        self.misses = misses
        self.context = misses.context

    def _tell(self, data: bytes, controller: int = NOBODY) -> None:
        self.misses.mind.send(RealNotice(self.context.id, data, controller))

    def say_hello(self) -> None:
        self._tell(of.message(of.Type.HELLO, 0))

    def report_port(self, port: int, down: bool) -> None:
        self._tell(of.port_status(self.context.id, port, down))

    def on_order(self, now: int, message: Order) -> dict[int, list[Packet]]:
        """Returns the packets that it lets go, by port."""
        order = of.decode_order(message.data)
        try:
            self._obey(now, order)
        except of.Refusal as refusal:
            about = {"message_type": message.data[1], "error": refusal.error.name}
            self.context.log("openflow_refused", switch=AgentId(self.context.id), **about)
            self._tell(of.error(refusal.error, message.data), message.controller)
        out: dict[int, list[Packet]] = {}
        if miss := self.misses.by_xid.get(message.xid):
            # With no Packet-out, the held packets go through the table as it now is.
            outputs = [(miss.question.in_port, of.TABLE)] if miss.outputs is None else miss.outputs
            for packet in miss.release(now):
                self.table.emit(now, packet, outputs, out)
            self.misses.end(now, miss, Outcome.DONE, message)
        return out

    def _obey(self, now: int, order: of.FlowMod | of.PacketOut) -> None:
        entries = self.table.entries
        if isinstance(order, of.FlowMod):
            if order.command >= of.Command.DELETE:
                for entry in entries.doomed(order):
                    self._remove(now, entry, of.Removal.DELETE)
                return
            if order.command == of.Command.ADD:
                self.check_timeouts(now, entries.add(now, order))
            else:
                entries.modify(order)
        xid = ethernet.named_xid(order, self.context.id)
        if xid is None:
            return
        if xid not in self.misses.by_xid:
            raise of.Refusal(of.Error.BUFFER_UNKNOWN)
        if isinstance(order, of.PacketOut):
            miss = self.misses.by_xid[xid]
            miss.outputs = miss.outputs or []
            miss.outputs += [(order.in_port, output.port) for output in order.outputs]

    def check_timeouts(self, now: int, entry: Entry[Any]) -> None:
        if self.table.entries.find(entry.rule) is entry:
            deadline_ns, why = entry.deadline()
            if deadline_ns <= now:
                self._remove(now, entry, why)
            elif deadline_ns < NEVER:
                self.context.set_timer(deadline_ns, "entry", entry)

    def _remove(self, now: int, entry: Entry[Any], why: of.Removal) -> None:
        self.table.entries.remove(entry)
        self.context.log("openflow_removed", priority=entry.rule.priority, reason=why.name.lower())
        if entry.rule.flags & of.SEND_FLOW_REM:
            counts = now - entry.added_ns, entry.packets, entry.bytes
            self._tell(of.flow_removed(entry.rule, why, *counts))
