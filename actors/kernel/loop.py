"""Steps a set of agents through emulated time. Every placement runs this same loop.

WARNING: the order of events is behaviour. It is time, then messages before timers, then sender,
then the sender's own counter. Neither the order of arrival nor the host may take part in it.
"""
# Compiled: see docs/compiled.md.

import traceback
from collections.abc import Iterable, Mapping, Sequence
from time import perf_counter_ns
from typing import Any

from gridtick.actors.kernel.agent import Agent
from gridtick.actors.kernel.calendar import Calendar, Delivery, Instant, Timer
from gridtick.actors.kernel.context import Context, Outbox, Pending
from gridtick.actors.kernel.footprints import Footprints
from gridtick.actors.kernel.journal import Journal
from gridtick.actors.kernel.records import COMPUTE, Outcome, Records
from gridtick.actors.kernel.world import World
from gridtick.models.errors import USERS_FAULTS, CausalityError, IllegalDecision, RunError
from gridtick.models.units import format_time
from gridtick.protocol.codec import ID_SHIFT, Envelope, message_decoder
from gridtick.protocol.frames import REPEAT


class Kernel:
    _footprints: Footprints

    def __init__(self, world: World, hosts: Mapping[int, int], tracing: bool) -> None:
        """`hosts` gives the host of each agent that is elsewhere."""
        self.agents: list[Agent] = world.agents
        self.by_id: list[Agent] = [None] * (1 + max([agent.id for agent in self.agents]))  # type: ignore[list-item]
        self.message_types = world.message_types
        self.decode = message_decoder(world.message_types)
        self.calendar = Calendar(world.now)
        self.journal = Journal(tracing)
        self.pending: list[Pending] = self.calendar.pending
        self.outboxes: dict[int, Outbox] = {host: {} for host in hosts.values()}
        self.current: Agent | None = None  # while it handles an event
        self.compute: dict[int, int] = {}  # wall time for each event: how many took that
        self.hosts: dict[int, int] = dict(hosts)
        self._take_up()
        self.accept(world.envelopes)
        for due_ns, timer in world.timers:
            self.calendar.at(due_ns).timers.append(timer)

    def _take_up(self) -> None:
        hosts = self.hosts
        self._footprints = Footprints(self.agents, len(self.by_id))
        for agent in self.agents:
            self.by_id[agent.id] = agent
            agent.context.enter(self.calendar, self.journal)
            for link in agent.context.links:
                link.route(self.outboxes[hosts[link.receiver]] if link.receiver in hosts else None)

    def __getstate__(self) -> tuple[Any, ...]:
        """Unlike `world`, this keeps pending decisions, and the records not yet handed over."""
        return (
            self.agents, self.by_id, self.message_types, self.calendar, self.journal,
            self.outboxes, self.compute, self.hosts,
        )  # fmt: skip

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        (
            self.agents, self.by_id, self.message_types, self.calendar, self.journal,
            self.outboxes, self.compute, self.hosts,
        ) = state  # fmt: skip
        self.decode = message_decoder(self.message_types)
        self.pending = self.calendar.pending
        self.current = None
        self._take_up()

    @property
    def now(self) -> int:
        return self.calendar.now

    @property
    def next_ns(self) -> int:
        return self.calendar.next_ns()

    def take_batch(self, host: int) -> list[Envelope]:
        """What is bound for that host. A message that is sent again at once is encoded once."""
        envelopes: list[Envelope] = []
        previous = None
        each: Delivery
        for due_ns, deliveries in self.outboxes[host].items():
            for each in deliveries:
                if each.body is None and each.message is previous:
                    each.body = REPEAT
                previous = each.message
                envelopes.append(each.envelope(due_ns))
        self.outboxes[host].clear()
        return envelopes

    def accept(self, envelopes: Iterable[Envelope]) -> None:
        first = Delivery(0, 0, 0, 0, 0)  # of those that share a message
        for sender, counter, receiver, due_ns, sent_ns, cause, body in envelopes:
            if due_ns < self.calendar.now:
                about = sender, counter, receiver, due_ns, sent_ns
                raise CausalityError(f"a message came after its due time: {about}")
            delivery = Delivery(sender, counter, receiver, sent_ns, cause)
            if body == REPEAT:
                if first.body is not None:
                    message: Any = self.decode(first.body)
                    first.message, first.body = message, None
                delivery.message = first.message
            else:
                first, delivery.body = delivery, body
            self.calendar.at(due_ns).deliveries.append(delivery)

    def run(self, end_ns: int) -> None:
        """Handles every event before `end_ns`, or stops after an instant with pending decisions."""
        calendar = self.calendar
        began_ns: int = perf_counter_ns()
        while calendar.next_ns() < end_ns and not self.pending:
            calendar.now = calendar.next_ns()
            instant = calendar.at(calendar.now)
            try:
                self._deliver(instant)
                held = self._ring(instant)
            except USERS_FAULTS as error:
                raise self.blame(self.current.context, error) from error  # type: ignore[union-attr]
            finally:
                self.current = None
            events: int = len(instant.deliveries) + len(instant.timers)
            calendar.close_first()
            if held:
                calendar.at(calendar.now).timers = held
            ended_ns: int = perf_counter_ns()
            each_ns = (ended_ns - began_ns) // events // 10 * 10
            self.compute[each_ns] = self.compute.get(each_ns, 0) + events
            began_ns = ended_ns

    def _deliver(self, instant: Instant) -> None:
        now, journal = instant.due_ns, self.journal
        deliveries: list[Delivery] = instant.in_order()
        for place in range(len(deliveries)):
            if self._footprints.wanted:
                self._footprints.ahead_of_delivery(deliveries, place)
            delivery = deliveries[place]
            self.current = agent = self.by_id[delivery.receiver]
            message: Any = delivery.message if delivery.body is None else self.decode(delivery.body)
            context = agent.context
            self.calendar.cause = delivery.sender << ID_SHIFT | delivery.counter
            if journal.tracing or context.logging:
                fate = Outcome.AGENT_DOWN if context.down else Outcome.DONE
                if journal.tracing:
                    journal.trace(delivery.envelope(now), message, fate)
                if context.logging:
                    context.log_message(delivery, message, True, fate)
            if context.down:
                context.lose(message, Outcome.AGENT_DOWN)
            else:
                agent.on_message(now, delivery.sender, message)
            # It is freed while it is still in the CPU's cache.
            deliveries[place] = None  # type: ignore[call-overload]

    def _ring(self, instant: Instant) -> list[Timer]:
        """Returns the timers that must wait: an agent's later ones must find its decision made.

        Timers are in the order that each agent set them. Between agents no order matters, since
        no message is due in the instant that it is sent.
        """
        held: list[Timer] = []
        paused = set()
        timers = instant.timers
        place = 0
        while place < len(timers):  # which grows meanwhile
            if self._footprints.wanted:
                self._footprints.ahead_of_timer(timers, place)
            timer = timers[place]
            timers[place] = None  # type: ignore[call-overload]
            place += 1
            if self.pending:
                paused.add(self.pending[-1].context.id)
                if timer.agent in paused:
                    held.append(timer)
                    continue
            self.current = agent = self.by_id[timer.agent]
            self.calendar.cause = timer.cause
            agent.on_timer(instant.due_ns, timer.tag, timer.data)
        return held

    def resume(self, decisions: Sequence[Any]) -> None:
        """Answers each of `pending`, in its order. An agent may then ask again at once."""
        answered = list(zip(self.pending, decisions, strict=True))
        self.pending.clear()
        for each, decision in answered:
            try:
                each.resume(decision)
            except USERS_FAULTS as error:
                raise self.blame(each.context, error) from error

    def blame(self, agent: Context, error: BaseException) -> RunError:
        where = f"{agent.name} at {format_time(self.calendar.now)}"
        if isinstance(error, IllegalDecision):
            return RunError(f"{where}: illegal decision: {error}")
        return RunError(
            f"{where} raised an exception:\n{''.join(traceback.format_exception(error))}"
        )

    def hand_over(self) -> Records:
        """The records since the last call."""
        for agent in self.agents:
            agent.hand_over()
        records = self.journal.hand_over()
        records.samples[COMPUTE], self.compute = self.compute, {}
        return records

    def end_epoch(self, end_ns: int) -> Records:
        """Hands over once every event before `end_ns` is handled, so agents can count up to it."""
        self.calendar.now = end_ns
        return self.hand_over()

    def finish(self, end_ns: int) -> Records:
        """Ends the run. The records hold every copy of whatever is still in flight."""
        self.calendar.now = end_ns
        for agent in self.agents:
            try:
                agent.finish(end_ns)
            except USERS_FAULTS as error:
                raise self.blame(agent.context, error) from error
        for envelope in self.world().envelopes:
            message = self.decode(envelope[6])
            self.by_id[envelope[2]].context.end_cargo(message, Outcome.IN_FLIGHT)
            if self.journal.tracing:
                self.journal.trace(envelope, message, Outcome.IN_FLIGHT)
        return self.hand_over()

    def world(self) -> World:
        """The state between two instants. It shares this kernel's agents: pickle it at once."""
        world = World(self.message_types, list(self.agents), now=self.calendar.now)
        for instant in self.calendar.instants.values():
            world.envelopes += [each.envelope(instant.due_ns) for each in instant.deliveries]
            world.timers += [(instant.due_ns, timer) for timer in instant.timers]
        return world
