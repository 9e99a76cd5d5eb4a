"""Steps a set of agents through emulated time. Every placement runs this same loop.

WARNING: the order of events is behaviour. It is time, then messages before timers, then sender,
then the sender's own counter. Neither the order of arrival nor the host may take part in it.
"""

import traceback
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from operator import itemgetter
from time import perf_counter_ns
from typing import Any, Protocol, TypeVar

from gridtick.actors.kernel.agent import Agent
from gridtick.actors.kernel.records import Outcome, Records, Tally
from gridtick.models.errors import CausalityError, IllegalDecision, RunError
from gridtick.models.units import NEVER, format_time
from gridtick.protocol.codec import ID_SHIFT, NO_CAUSE, Envelope, message_decoder
from gridtick.protocol.messages import Block, Frame, Message
from gridtick.protocol.openflow.translation import SDN_MESSAGES

T = TypeVar("T")
Timer = tuple[int, str, Any, int]  # agent, tag, data, cause
_sender = itemgetter(0)


@dataclass
class World:
    """Agents and their pending events: a run's start, a checkpoint, or one host's share."""

    agents: list[Agent] = field(default_factory=list)
    envelopes: list[Envelope] = field(default_factory=list)
    timers: list[tuple[int, Timer]] = field(default_factory=list)
    now: int = 0
    message_types: Sequence[type[Message]] = ()  # beside the protocol's own

    def set_timer(self, due_ns: int, agent: Agent, tag: str, data: object = None) -> None:
        self.timers.append((due_ns, (agent.id, tag, data, NO_CAUSE)))


class Pending(Protocol):
    """A decision that was observed, and waits for its answer from outside the kernel."""

    agent: Agent

    def resume(self, decision: Any) -> None: ...


class _Calendar(dict[int, list[T]]):
    def __init__(self, times: list[int]) -> None:
        self.times = times

    def __missing__(self, due_ns: int) -> list[T]:
        heappush(self.times, due_ns)
        events = self[due_ns] = []
        return events


class Kernel:
    def __init__(self, world: World, hosts: Mapping[int, int], tracing: bool) -> None:
        """`hosts` gives the host of each agent that is elsewhere."""
        self.agents = {agent.id: agent for agent in world.agents}
        self.handlers = {agent.id: agent.handlers for agent in world.agents}
        self.failed = {agent.id for agent in world.agents if agent.down}
        self.now = world.now
        self.message_types = world.message_types
        self.decode = message_decoder(world.message_types)
        self.tracing = tracing
        self.cause = NO_CAUSE
        self.records = Records()
        self.pending: list[Pending] = []
        self.times: list[int] = []
        self.messages: _Calendar[Envelope] = _Calendar(self.times)
        self.timers: _Calendar[Timer] = _Calendar(self.times)
        #: host: due time: what is bound for it
        self.outboxes: dict[int, dict[int, list[Envelope]]] = defaultdict(lambda: defaultdict(list))
        #: (latency, air bits): message type: the size of each that was sent
        self.sizes: dict[tuple[int | None, int | None], dict[type[Message], list[int]]]
        self.sizes = defaultdict(lambda: defaultdict(list))
        self.steady: set[tuple[int | None, int | None]] = set()
        for agent in world.agents:
            agent.kernel = self
            for link in agent.links:
                local = link.receiver in self.agents
                link.kernel = self
                link.queue = self.messages if local else self.outboxes[hosts[link.receiver]]
                link.change()
        self.accept(world.envelopes)
        for due_ns, timer in world.timers:
            self.timers[due_ns].append(timer)

    @property
    def next_ns(self) -> int:
        return self.times[0] if self.times else NEVER

    def tally(self, latency_ns: int, air_bits: int | None) -> dict[type[Message], list[int]]:
        """An entry of `sizes` that a link may keep. Those that jitter makes are thrown away."""
        self.steady.add((latency_ns, air_bits))
        return self.sizes[latency_ns, air_bits]

    def accept(self, envelopes: Iterable[Envelope]) -> None:
        for envelope in envelopes:
            if envelope[3] < self.now:
                raise CausalityError(f"a message came after its due time: {envelope[:5]}")
            self.messages[envelope[3]].append(envelope)

    def run(self, end_ns: int) -> None:
        """Handles every event before `end_ns`, or stops after an instant with pending decisions."""
        times, handlers, failed = self.times, self.handlers, self.failed
        decode, tracing, pending = self.decode, self.tracing, self.pending
        paused: set[int] = set()
        held: list[Timer] = []
        compute = self.records.samples["compute"]
        while times and times[0] < end_ns and not pending:
            self.now = now = times[0]
            began_ns = perf_counter_ns()
            envelopes = self.messages.pop(now, [])
            # One sender's messages are in order already, and the sort is stable.
            envelopes.sort(key=_sender)
            try:
                for envelope in envelopes:
                    sender, counter, receiver, _, _, _, body = envelope
                    message = decode(body)
                    if failed and receiver in failed:
                        self.lose(receiver, envelope, message, Outcome.AGENT_DOWN)
                        continue
                    if tracing:
                        self._trace(envelope, message, Outcome.DONE)
                        self.cause = sender << ID_SHIFT | counter
                    handlers[receiver][type(message)](now, sender, message)
                # Timers are in the order that each agent set them. Between agents no order
                # matters, since no message is due in the instant that it is sent.
                timers = self.timers.get(now, ())
                for receiver, tag, data, self.cause in timers:
                    if pending:
                        # An agent's later timers must find its decision made, as in a plain run.
                        paused.add(pending[-1].agent.id)
                        if receiver in paused:
                            held.append((receiver, tag, data, self.cause))
                            continue
                    handlers[receiver][tag](now, data)
            except Exception as error:
                raise self.blame(self.agents[receiver], error) from error
            self.timers.pop(now, None)
            while times and times[0] == now:
                heappop(times)
            if held:
                self.timers[now] += held
            events = len(envelopes) + len(timers)
            compute[(perf_counter_ns() - began_ns) // events // 100 * 100] += events

    def resume(self, decisions: Sequence[Any]) -> None:
        """Answers each of `pending`, in its order. An agent may then ask again at once."""
        answered = list(zip(self.pending, decisions, strict=True))
        self.pending.clear()
        for each, decision in answered:
            try:
                each.resume(decision)
            except Exception as error:
                raise self.blame(each.agent, error) from error

    def blame(self, agent: Agent, error: Exception) -> RunError:
        where = f"{agent.name} at {format_time(self.now)}"
        if isinstance(error, IllegalDecision):
            return RunError(f"{where}: illegal decision: {error}")
        return RunError(
            f"{where} raised an exception:\n{''.join(traceback.format_exception(error))}"
        )

    def lose(self, agent: int, envelope: Envelope, message: Message, why: Outcome) -> None:
        self.records.counts[f"lost.{message.__struct_config__.tag}"] += 1
        self.drop_cargo(agent, message, why)
        if self.tracing:
            self._trace(envelope, message, why)

    def drop_cargo(self, agent: int, message: Message, why: Outcome) -> None:
        """Only a frame holds the last copy of its packets; a radio sender keeps its own."""
        if isinstance(message, Frame):
            self.records.end_packets(self.now, agent, message.packets, why)

    def _trace(self, envelope: Envelope, message: Message, fate: Outcome) -> None:
        tag = message.__struct_config__.tag
        sinr_db = message.sinr_db if isinstance(message, Block) else None
        self.records.messages.append((*envelope[:6], tag, len(envelope[6]), int(fate), sinr_db))
        if type(message) in SDN_MESSAGES:
            self.records.signaling.append(envelope)

    def hand_over(self) -> Records:
        """The records since the last call."""
        for agent in self.agents.values():
            agent.hand_over()
        records, self.records = self.records, Records()
        for (latency_ns, air_bits), kinds in list(self.sizes.items()):
            for kind, sizes in kinds.items():
                bits = len(sizes) * (kind.air_bits if air_bits is None else air_bits)
                tag = str(kind.__struct_config__.tag)
                records.tallies.append(Tally(tag, latency_ns, len(sizes), bits, sum(sizes)))
            kinds.clear()
            if (latency_ns, air_bits) not in self.steady:
                del self.sizes[latency_ns, air_bits]
        records.packets.compact()
        records.flows.compact()
        return records

    def finish(self, end_ns: int) -> Records:
        """Ends the run. The records hold every copy of whatever is still in flight."""
        self.now = end_ns
        for agent in self.agents.values():
            try:
                agent.finish(end_ns)
            except Exception as error:
                raise self.blame(agent, error) from error
        for envelope in self.world().envelopes:
            message = self.decode(envelope[6])
            self.drop_cargo(envelope[2], message, Outcome.IN_FLIGHT)
            if self.tracing:
                self._trace(envelope, message, Outcome.IN_FLIGHT)
        return self.hand_over()

    def world(self) -> World:
        """The state between two instants. It shares this kernel's agents: pickle it at once."""
        return World(
            list(self.agents.values()),
            [envelope for envelopes in self.messages.values() for envelope in envelopes],
            [(due_ns, timer) for due_ns, timers in self.timers.items() for timer in timers],
            self.now,
            self.message_types,
        )
