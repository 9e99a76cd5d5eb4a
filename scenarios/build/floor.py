"""The least delay that a scenario allows, worked out from its links without running it."""

from typing import NamedTuple

from gridtick.actors.applications.centre import Centre
from gridtick.actors.kernel.agent import Agent
from gridtick.actors.radio.nodes import Device
from gridtick.models.radio.lte import PROCESSING_NS
from gridtick.models.units import TTI_NS, next_on_grid
from gridtick.protocol.messages import BEST_EFFORT_PORT, CRITICAL_PORT
from gridtick.scenarios.build.plan import Plan

_PORTS = (CRITICAL_PORT, BEST_EFFORT_PORT)


class Floor(NamedTuple):
    """For a packet born at the best moment, with each latency at its least over the script."""

    ready_ns: int  # it finds a grant waiting at each hop, and every rule in place
    asking_ns: int  # it has to ask for each grant
    new_flow_ns: int  # it finds grants waiting, but each switch has to ask for a rule


def _least_ns(agent: Agent, kind: str) -> int:
    return min(link.least_ns for link in agent.links if link.kind == kind)


class Floors:
    def __init__(self, plan: Plan) -> None:
        self.agents = plan.world.agents
        self.sdn = plan.sdn
        self.centre = next((agent for agent in self.agents if isinstance(agent, Centre)), None)
        radio = plan.scenario.radio
        self.lte = radio is not None and radio.timing == "lte"
        self.wired = radio is not None and radio.backhaul == "wired"
        ids = {agent.name: agent.id for agent in self.agents}
        self.parent = {ids[s.name]: self.agents[ids[s.parent]] for s in plan.layout if s.parent}

    def of(self, ends: list[tuple[Agent, Agent]]) -> Floor:
        """For the quickest of a group's (sender, destination) pairs."""
        cases = ((False, False), (True, False), (False, True))
        return Floor(*(min(self._delay_ns(*pair, *case) for pair in ends) for case in cases))

    def _setups_ns(self, origin: Agent, end: Agent) -> int:
        """The flights of each Packet-in and its answer. Service may take next to no time."""
        if self.sdn is None:
            return 0
        mind, key = self.sdn.mind, (origin.id, end.id)
        controller_ns = 2 * _least_ns(mind, "controller")
        return sum(
            _least_ns(switch, "packet_in") + controller_ns + mind.switches[switch.id][1].least_ns
            for switch, _ in self.sdn.path(*key)
            if not any((*key, port) in switch.preinstalled for port in _PORTS)
        )

    def _delay_ns(self, origin: Agent, end: Agent, asking: bool, new_flow: bool) -> int:
        up = isinstance(origin, Device)
        born_ns = now = TTI_NS if up and not asking else 0  # as a subframe, or an occasion, begins
        top = origin
        if up:
            cell = self.parent[origin.id]
            top = self.parent[cell.id]
            now = self._hop(now, origin, cell, 1, asking)
            now = (
                now + self._wire_ns(cell, top)
                if self.wired
                else self._hop(now, cell, top, 0, asking)
            )
        now += self._setups_ns(origin, end) if new_flow else 0
        if not isinstance(end, Device):
            return now + self._core_ns(origin, top, end, end) - born_ns
        cell = self.parent[end.id]
        now += self._core_ns(origin, top, end, self.parent[cell.id])
        if self.wired:
            now += self._wire_ns(self.parent[cell.id], cell)
        if up:  # it set out on the frame's grid, so it must wait for the downlink's subframe
            now = next_on_grid(now, TTI_NS if self.lte else 2 * TTI_NS, TTI_NS * self.wired)
        return now + (TTI_NS if self.wired else 2 * TTI_NS) - born_ns

    def _hop(self, now: int, sender: Agent, station: Agent, subframe: int, asking: bool) -> int:
        """When a packet that the sender has at `now` can be at its base station."""
        request_ns, grant_ns = _least_ns(sender, "request"), _least_ns(station, "grant")
        if self.lte:
            for signal_ns in (request_ns, grant_ns) if asking else ():
                now = next_on_grid(now + signal_ns + PROCESSING_NS, TTI_NS, 0)
            return now + TTI_NS + PROCESSING_NS
        frame_ns, sends_ns = 2 * TTI_NS, subframe * TTI_NS
        if asking:
            heard_ns = next_on_grid(now, frame_ns, sends_ns - TTI_NS) + request_ns
            now = next_on_grid(heard_ns, frame_ns, sends_ns - TTI_NS // 2) + grant_ns
        return next_on_grid(now, frame_ns, sends_ns) + TTI_NS

    def _wire_ns(self, sender: Agent, receiver: Agent) -> int:
        links = (link for link in sender.links if link.kind == "wire")
        return min(link.least_ns for link in links if link.receiver == receiver.id)

    def _core_ns(self, origin: Agent, first: Agent, end: Agent, last: Agent) -> int:
        """From the eNB or centre where a packet enters the wired core, to where it leaves."""
        if self.sdn:
            path = list(self.sdn.path(origin.id, end.id))
            onward_ns = sum(switch.ports[port].least_ns for switch, port in path)
            return self._wire_ns(first, path[0][0]) + onward_ns
        centre = self.centre
        if centre is None:
            return 0
        hops = ((first, centre), (centre, last))
        return sum(self._wire_ns(one, other) for one, other in hops if one is not other)
