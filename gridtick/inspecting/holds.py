"""Finds the Packet-ins that a packet's rule wait was spent on.

A packet's row has only its total time on cables and its total wait for rules. The Packet-ins are
those of its flow whose answers, taken in turn along its way, add up to that wait exactly.
"""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import polars as pl

from gridtick.inspecting.facts import Row
from gridtick.models.units import parse_time
from gridtick.recording.folder import Result

_MOST_TRIES = 500_000  # the centre can open thousands of flows in one instant

#: When a packet may have begun to wait for a Packet-in. It is given the times at which the
#: scenario's latencies bring it to a switch, the Packet-in's birth, and the time that would use
#: up its wait.
Fit = Callable[[range, int, int], Iterable[int]]
_FITS: tuple[Fit, ...] = (  # strictest first
    lambda reached, born_ns, rest_ns: [born_ns] if born_ns in reached else [],  # it asked itself
    lambda reached, born_ns, rest_ns: reached,  # or an earlier packet had asked
    lambda reached, born_ns, rest_ns: [born_ns],  # the same two, with jitter or other latencies
    lambda reached, born_ns, rest_ns: sorted({born_ns, rest_ns}),
)


class Hold(NamedTuple):
    start_ns: int
    flow: Row


def find(result: Result, packet: Row, start_ns: int) -> list[list[Hold]]:
    """Up to two ways to account for the wait of a packet that reached the cables at `start_ns`."""
    if not result.has("flows"):
        return []
    wire_ns, wait_ns = packet["core_wire_ns"], packet["core_rule_wait_ns"]
    flows = (
        result.scan("flows")
        .filter(
            pl.col("source") == packet["source"],
            pl.col("destination") == packet["destination"],
            pl.col("end_ns").is_between(start_ns, start_ns + wire_ns + wait_ns),
        )
        .sort("born_ns", "switch", "xid")
        .collect(engine="streaming")
        .to_dicts()
    )
    link_ns = max(1, parse_time(result.scenario["sdn"]["link_latency"]))
    first_ns = link_ns
    if packet["source"] == "centre":
        first_ns = max(1, parse_time(result.scenario["centre"]["latency"]))
    tries = iter(range(_MOST_TRIES))

    def ways(
        holds: list[Hold], now: int, wire_ns: int, wait_ns: int, fit: Fit
    ) -> Iterator[list[Hold]]:
        if not wait_ns:
            yield holds
            return
        reached = range(now + (link_ns if holds else first_ns), now + wire_ns + 1, link_ns)[:255]
        for flow, _ in zip(flows, tries, strict=False):
            born_ns, end_ns = flow["born_ns"], flow["end_ns"]
            if born_ns > now + wire_ns:
                return
            if any(hold.flow["switch"] == flow["switch"] for hold in holds):
                continue
            for at_ns in fit(reached, born_ns, end_ns - wait_ns):
                spent_ns = end_ns - at_ns
                if max(now, born_ns) <= at_ns <= now + wire_ns and 0 < spent_ns <= wait_ns:
                    left_ns = wire_ns - (at_ns - now), wait_ns - spent_ns
                    yield from ways([*holds, Hold(at_ns, flow)], end_ns, *left_ns, fit)

    for fit in _FITS:
        if found := list(islice(ways([], start_ns, wire_ns, wait_ns, fit), 2)):
            return found
    return []
