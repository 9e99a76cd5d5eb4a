"""How routes move: a switch reports a dark port, and the mind has the stale rules deleted.

The mind keeps the view of which ports are down, and sends it along with each Packet-in. So a
controller needs no state of its own, and one that was down itself is never out of date.
"""

from collections.abc import Callable

from gridtick.actors.kernel.agent import Agent, Link
from gridtick.models.sdn.routing import Port, Routes
from gridtick.protocol.messages import BarrierReply, FlowDelete, PortStatus


class PortWatch:
    """The switch's end. It repeats a report until the mind shows that it has heard."""

    def __init__(
        self, agent: Agent, mind: Link, retry_ns: int, delete: Callable[[FlowDelete], None]
    ) -> None:
        self.agent = agent
        self.mind = mind
        self.retry_ns = retry_ns
        self.delete = delete
        self.dark: set[tuple[int, str]] = set()  # a port, and each reason for it
        self.number = self.heard = self.obeyed = 0
        agent.handlers |= {
            "port": self.on_port,
            "report": self.on_report,
            FlowDelete: self.on_delete,
        }

    def on_port(self, now: int, data: tuple[int, str, bool]) -> None:
        port, reason, dark = data
        (self.dark.add if dark else self.dark.discard)((port, reason))
        self.agent.log("port_down" if dark else "port_up", port=port)
        self.number += 1
        self.on_report(now, self.number)

    def on_report(self, now: int, number: int) -> None:
        if self.heard < number == self.number:
            self.mind.send(PortStatus(number, sorted({port for port, _ in self.dark})))
            self.agent.set_timer(now + self.retry_ns, "report", number)

    def on_delete(self, now: int, sender: int, order: FlowDelete) -> None:
        self.heard = max(self.heard, order.heard)
        if order.xid > self.obeyed:
            self.obeyed = order.xid
            self.delete(order)
        self.mind.send(BarrierReply(order.xid))


class Rerouter:
    """The mind's end. It repeats each order until the switch has replied."""

    def __init__(self, agent: Agent, routes: Routes, links: dict[int, Link], retry_ns: int) -> None:
        self.agent = agent
        self.routes = routes
        self.links = links  # by switch
        self.retry_ns = retry_ns
        self.down: list[Port] = []
        self.changed_ns = -1
        self.heard: dict[int, int] = {}  # by switch: the number of its latest report
        self.xid = 0
        self.stale: dict[int, set[int]] = {}  # by switch: the ports whose rules must yet go
        agent.handlers |= {
            PortStatus: self.on_status,
            BarrierReply: self.on_reply,
            "reorder": self.on_timer,
        }

    def on_status(self, now: int, sender: int, status: PortStatus) -> None:
        if status.number <= self.heard.get(sender, 0):
            return
        self.heard[sender] = status.number
        before = frozenset(self.down)
        self.down = [port for port in self.down if port[0] != sender]
        self.down += [(sender, port) for port in status.down_ports]
        self.changed_ns = now
        self.xid += 1
        for switch in self.links:
            self.stale.setdefault(switch, set())
        for home in {switch for switch, _ in self.routes.hosts.values()}:
            after = self.routes.towards(home, frozenset(self.down))
            for switch, port in self.routes.towards(home, before).items():
                if after.get(switch) != port:
                    self.stale[switch].add(port)
        self.on_timer(now, self.xid)

    def on_timer(self, now: int, xid: int) -> None:
        if xid == self.xid and self.stale:
            for switch, ports in self.stale.items():
                order = FlowDelete(xid, sorted(ports), not self.down, self.heard.get(switch, 0))
                self.links[switch].send(order)
            self.agent.set_timer(now + self.retry_ns, "reorder", xid)

    def on_reply(self, now: int, sender: int, reply: BarrierReply) -> None:
        if reply.xid == self.xid:
            self.stale.pop(sender, None)
