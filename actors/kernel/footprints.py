"""Fetches the state that the next few events will use, while the one in hand is handled.

Most of a large network is outside the CPU's caches. An event goes from object to object, and would
wait for each in turn; asked for beforehand, they all come at once. No result depends on this.
"""
# Compiled: see docs/compiled.md.

from typing import final

from gridtick.actors.kernel.agent import Agent
from gridtick.actors.kernel.calendar import Delivery, Timer
from gridtick.models.cache import (
    address_of,
    fetch,
    fetch_each,
    fetch_item,
    fetch_object,
    fetch_span,
    fetching,
    join_pages,
    size_of,
)
from gridtick.models.integers import Integers

_LINE_BYTES = 64
_HUGE_PAGE_BYTES = 2 << 20
_LEAST_AGENTS = 300  # fewer stay in the cache anyway
_STEP = 2  # events between the stages of a fetch, each of which reads what the last has brought
# An agent's entry in the index: where its own lines start and stop, and likewise for those that
# another agent keeps about it.
_OWN = 0
_KEPT = 2


@final
class Footprints:
    def __init__(self, agents: list[Agent], ids: int) -> None:
        self.wanted: bool = fetching() and len(agents) >= _LEAST_AGENTS
        self._index = Integers(bytes(8 * 4 * ids * self.wanted))
        self._lines = Integers()
        if self.wanted:
            for agent in agents:
                self._note(4 * agent.id + _OWN, agent.footprint())
                for subject, things in agent.footprints_about().items():
                    self._note(4 * subject + _KEPT, things)
            self._join_pages()
        self._index_at: int = self._index.address()
        self._lines_at: int = self._lines.address()

    def _note(self, entry: int, things: list[object]) -> None:
        if entry >= self._index.size:  # it is on another host
            return
        self._index.values[entry] = self._lines.size
        for thing in things:
            line = address_of(thing) // _LINE_BYTES * _LINE_BYTES
            while line < address_of(thing) + size_of(thing):
                self._lines.append(line)
                line += _LINE_BYTES
        self._index.values[entry + 1] = self._lines.size

    def _join_pages(self) -> None:
        pages = {self._lines.values[at] // _HUGE_PAGE_BYTES for at in range(self._lines.size)}
        for page in pages:
            join_pages(page * _HUGE_PAGE_BYTES, _HUGE_PAGE_BYTES)

    def ahead_of_delivery(self, deliveries: list[Delivery], place: int) -> None:
        fetch_item(deliveries, place + 5 * _STEP)
        if place + 3 * _STEP < len(deliveries):
            delivery = deliveries[place + 3 * _STEP]
            fetch(self._index_at + 8 * 4 * delivery.receiver)
            if delivery.subject >= 0:
                fetch(self._index_at + 8 * 4 * delivery.subject)
        if place + 2 * _STEP < len(deliveries):
            delivery = deliveries[place + 2 * _STEP]
            fetch_object(delivery.message)
            self._fetch_addresses(4 * delivery.receiver + _OWN)
            if delivery.subject >= 0:
                self._fetch_addresses(4 * delivery.subject + _KEPT)
        if place + _STEP < len(deliveries):
            delivery = deliveries[place + _STEP]
            self._fetch_lines(4 * delivery.receiver + _OWN)
            if delivery.subject >= 0:
                self._fetch_lines(4 * delivery.subject + _KEPT)

    def ahead_of_timer(self, timers: list[Timer], place: int) -> None:
        fetch_item(timers, place + 5 * _STEP)
        if place + 3 * _STEP < len(timers):
            fetch(self._index_at + 8 * 4 * timers[place + 3 * _STEP].agent)
        if place + 2 * _STEP < len(timers):
            self._fetch_addresses(4 * timers[place + 2 * _STEP].agent + _OWN)
        if place + _STEP < len(timers):
            self._fetch_lines(4 * timers[place + _STEP].agent + _OWN)

    def _fetch_addresses(self, entry: int) -> None:
        if entry < self._index.size:
            start: int = self._lines_at + 8 * self._index.values[entry]
            stop: int = self._lines_at + 8 * self._index.values[entry + 1]
            fetch_span(start, stop)

    def _fetch_lines(self, entry: int) -> None:
        if entry < self._index.size:
            start: int = self._index.values[entry]
            fetch_each(self._lines_at + 8 * start, self._index.values[entry + 1] - start)
