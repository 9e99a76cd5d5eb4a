"""Turns [events] into timers on the agents that they happen to. Nobody else is told."""

from collections.abc import Iterable
from typing import Any, get_args

from gridtick.actors.kernel.agent import Agent
from gridtick.actors.kernel.context import Link
from gridtick.actors.radio.medium import Medium
from gridtick.actors.sdn.controller import Controller
from gridtick.actors.sdn.switch import Switch
from gridtick.models.errors import InputError
from gridtick.scenarios.build.plan import Plan
from gridtick.scenarios.checking import suggest
from gridtick.scenarios.schema.tables import RADIO_SIGNALS, Event, SignalName

_SIGNAL = ("latency", "jitter", "loss")
_BURST = ("packets", "bytes", "gap")


class Script:
    def __init__(self, plan: Plan, senders: dict[str, Agent]) -> None:
        """`senders` has an agent, for the log, for each name whose traffic an event can change."""
        self.plan = plan
        self.senders = senders
        self.agents = {a.name: a for a in plan.world.agents if not isinstance(a, Medium)}

    def add(self, name: str, event: Event) -> None:
        self.key = f"events.{name}"
        self.event = event
        target = event.target[0]
        if len(event.target) == 2:
            witness = self._link_event(*map(self._agent, event.target))
        elif event.do in ("fail", "restore"):
            self._takes()
            witness = self._agent(target)
            self._at(witness, event.do)
            for peer in dict.fromkeys(link.receiver for link in witness.context.links):
                self._darken(self.plan.world.agents[peer], witness, "peer")
        elif target in self.senders:
            changes = ("rate",) if target == "flows" else ("traffic",)
            self._takes(*(_BURST if event.do == "burst" else changes))
            witness = self.senders[target]
        elif event.do == "change" and target in get_args(SignalName):
            agents, kinds = self.plan.world.agents, RADIO_SIGNALS if target == "radio" else [target]
            witness = self._change(
                link for a in agents for link in a.context.links if link.kind in kinds
            )
        elif event.do == "change" and isinstance(self.agents.get(target), Controller):
            self._takes("service_rate")
            witness = self.agents[target]
            self._at(witness, "speed", event.service_rate)
        else:
            choices = list(self.senders)
            if event.do == "change":
                choices += get_args(SignalName)
                choices += [name for name, a in self.agents.items() if isinstance(a, Controller)]
            raise InputError(
                f"{self.key}.target: cannot {event.do} {target!r}{suggest(target, choices)}"
            )
        fields = event.model_dump(exclude_none=True, exclude={"at"})
        self._at(witness, "note", {"name": name, **fields})

    def _at(self, agent: Agent, tag: str, data: object = None) -> None:
        self.plan.world.set_timer(self.event.at, agent, tag, data)

    def _set(self, link: Link, settings: dict[str, Any]) -> None:
        sender = self.plan.world.agents[link.sender.id]
        self._at(sender, "change_link", (link.sender.links.index(link), settings))

    def _darken(self, switch: Agent, peer: Agent, reason: str) -> None:
        """A switch notices by itself that a port has gone silent, or has come back."""
        if isinstance(switch, Switch) and isinstance(peer, Switch) and self.plan.sdn:
            noticed_ns = self.event.at + self.plan.sdn.sdn.port_timeout
            for port, link in switch.ports.items():
                if link.receiver == peer.id:
                    dark = (port, reason, self.event.do == "fail")
                    self.plan.world.set_timer(noticed_ns, switch, "port", dark)

    def _agent(self, name: str) -> Agent:
        sdn = self.plan.sdn
        if name not in self.agents and sdn and sdn.sdn.topology:
            labels = {node.label.casefold() for node in sdn.topology.nodes}
            if name.casefold() in labels:
                return sdn.switches[sdn.topology.find(f"{self.key}.target", name)]
        if name not in self.agents:
            raise InputError(
                f"{self.key}.target: no agent is named {name!r}{suggest(name, self.agents)}"
            )
        return self.agents[name]

    def _takes(self, *keys: str) -> None:
        event = self.event
        given = {key for key, value in event if value is not None} - {"at", "do", "target"}
        for key in sorted(given - set(keys)):
            takes = f"; it takes {', '.join(keys)}" if keys else ""
            raise InputError(f"{self.key}.{key}: does not apply to this event{takes}")
        if event.do == "change" and not given:
            raise InputError(f"{self.key}: nothing to change; give {' or '.join(keys)}")

    def _link_event(self, one: Agent, other: Agent) -> Agent:
        ends = ((one, other), (other, one))
        links = [link for a, b in ends for link in a.context.links if link.receiver == b.id]
        if not links:
            raise InputError(
                f"{self.key}.target: there is no link between {one.name} and {other.name}"
            )
        if self.event.do == "burst":
            raise InputError(f"{self.key}.target: a burst's target is a group, a command or flows")
        if self.event.do == "change":
            return self._change(links)
        self._takes()
        cut = self.event.do == "fail"
        for link in links:
            self._set(link, {"cut": cut})
        self._darken(one, other, "link")
        self._darken(other, one, "link")
        for medium in {link.receiver for link in one.context.links if link.kind == "air"}:
            self._at(self.plan.world.agents[medium], "cut", (one.id, other.id, cut))
        return one

    def _change(self, links: Iterable[Link]) -> Agent:
        self._takes(*_SIGNAL)
        event, witness = self.event, None
        for link in links:
            witness = witness or self.plan.world.agents[link.sender.id]
            settings: dict[str, Any] = {"jitter_ns": event.jitter, "loss": event.loss}
            if event.latency is not None:
                settings["latency_ns"] = max(1, event.latency + self.plan.far_ns.get(link, 0))
                link.least_ns = min(link.least_ns, settings["latency_ns"])
            given = {key: value for key, value in settings.items() if value is not None}
            self._set(link, given)
        if witness is None:
            raise InputError(f"{self.key}.target: this network has no {event.target[0]} messages")
        return witness
