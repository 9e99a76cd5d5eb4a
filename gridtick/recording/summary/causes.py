"""Puts each harmed packet down to a stage of its way, and finds the cause that those support."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from gridtick.actors.kernel.records import Outcome
from gridtick.models.random import Ints
from gridtick.protocol import stamps
from gridtick.recording.ledger import Mask, Rows
from gridtick.recording.summary import waiting
from gridtick.recording.summary.distribution import Distribution
from gridtick.recording.summary.failures import Failure, Failures, Outage
from gridtick.recording.summary.waiting import DOWN, LEAST_STUCK_NS, UP
from gridtick.scenarios.build.plan import Plan

# Our assumptions: the share of a group's harm that a cause must account for, and how many times as
# frequent as elsewhere that harm must be.
_MUCH, _WORSE = 1 / 3, 2


class Stage(IntEnum):
    """Where a packet was dropped, or else spent most of its time."""

    GRANT = 0
    ACCESS = 1
    UPLINK = 2
    DOWNLINK_QUEUE = 3
    DOWNLINK = 4
    HELD = 5
    BUFFER = 6
    WIRE = 7
    RULE = 8
    CONTROL = 9  # a Packet-in's
    DOWN = 10  # at a failed link or agent
    OTHER = 11


STAGE_WORDS = {
    Stage.GRANT: "waiting for a grant",
    Stage.ACCESS: "in random access",
    Stage.UPLINK: "being sent on the uplink",
    Stage.DOWNLINK_QUEUE: "waiting for the downlink",
    Stage.DOWNLINK: "being sent on the downlink",
    Stage.HELD: "barred or awaiting a page",
    Stage.BUFFER: "in a link's buffer",
    Stage.WIRE: "on wires",
    Stage.RULE: "waiting for a switch's rule",
}
_STAGE_OF_PART = {
    **{getattr(hop, x): Stage.UPLINK for hop in UP for x in hop.__match_args__},
    **{getattr(hop, x): Stage.DOWNLINK for hop in DOWN for x in hop.__match_args__},
    **dict.fromkeys(waiting.FOR_GRANT, Stage.GRANT),
    **{hop.random_access: Stage.ACCESS for hop in UP},
    **{hop.queue: Stage.DOWNLINK_QUEUE for hop in DOWN},
    **dict.fromkeys(waiting.HELD, Stage.HELD),
    **dict.fromkeys(waiting.IN_BUFFER, Stage.BUFFER),
    **dict.fromkeys(waiting.ON_WIRE, Stage.WIRE),
    stamps.RULE_WAIT: Stage.RULE,
}
_OF_RULES = (Outcome.HOLD_FULL, Outcome.REJECTED, Outcome.EVICTED, Outcome.TIMED_OUT)
#: A radio's drops are as on the uplink.
_STAGE_OF_DROP = {
    Outcome.QUEUE_FULL: Stage.GRANT,
    Outcome.ACCESS_FAILED: Stage.ACCESS,
    Outcome.HARQ_FAILED: Stage.UPLINK,
    Outcome.PAGING_FAILED: Stage.DOWNLINK_QUEUE,
    Outcome.BUFFER_FULL: Stage.BUFFER,
    **dict.fromkeys(_OF_RULES, Stage.RULE),
    **dict.fromkeys((Outcome.LINK_DOWN, Outcome.AGENT_DOWN, Outcome.NO_ROUTE), Stage.DOWN),
}
_DROPPED_AT = np.array([_STAGE_OF_DROP.get(why, Stage.OTHER) for why in Outcome], np.int64)
_OF_RADIO = range(Stage.GRANT, Stage.HELD + 1)
_OF_CONTROL = (Stage.RULE, Stage.CONTROL)
# A row's `blame` is its stage with these flags, or _NONE.
_FAILED, _WEAK, _NONE = 16, 32, -1
_STAGE = _FAILED - 1


class Blame:
    """Counts a group's packets, or a class's Packet-ins, by their `blame`."""

    def __init__(self) -> None:
        self.missed: Counter[int] = Counter()
        self.waits: dict[int, Distribution] = defaultdict(Distribution)  # of the rest, if long
        self.in_flight: Counter[int] = Counter()

    def add(self, rows: Rows) -> None:
        if "blame" not in rows.columns:
            return
        blame, missed, waited_ns = rows["blame"], rows["missed"] > 0, rows["waited_ns"]
        waits = (rows["outcome"] == Outcome.IN_FLIGHT) & (rows["queued_ns"] > 0)
        for key in np.flatnonzero(np.bincount(blame[blame != _NONE])).tolist():
            own = blame == key
            self.missed[key] += int(np.count_nonzero(own & missed))
            self.waits[key].add(waited_ns[own & ~missed & (waited_ns > LEAST_STUCK_NS)])
            self.in_flight[key] += int(np.count_nonzero(own & waits))

    def absorb(self, other: "Blame") -> None:
        self.missed.update(other.missed)
        self.in_flight.update(other.in_flight)
        for key, waits in other.waits.items():
            self.waits[key].absorb(waits)

    def _harmed(self, stuck_ns: int) -> Counter[int]:
        return self.missed + Counter({key: x.beyond(stuck_ns) for key, x in self.waits.items()})

    def harm(self, stuck_ns: int) -> Counter[int]:
        """Those lost, late or stuck; if there are none, those that waited at the end."""
        return self._harmed(stuck_ns) or +self.in_flight

    def in_buffers(self, stuck_ns: int) -> bool:
        """Whether a link's buffer made any lost, late or stuck."""
        return any(key & _STAGE == Stage.BUFFER for key in self._harmed(stuck_ns))


class Explanation(NamedTuple):
    """Of the harm to a group or class. What the records do not support is empty."""

    failures: list[Failure]
    weak: list[int]  # the group's devices with weak uplinks
    stages: list[Stage]  # those with much of it
    mostly: Stage | None


def _count(harm: Counter[int], stages: Sequence[int], flag: int = 0) -> int:
    return sum(
        count for key, count in harm.items() if key & _STAGE in stages and key & flag == flag
    )


def _met(rows: Rows, outage: Outage) -> Mask:
    return outage.overlaps(rows["born_ns"], rows["end_ns"])


def _met_young(rows: Rows, outage: Outage) -> Mask:
    """One that was old enough to be stuck when the outage came is not put down to it."""
    young_ns = np.minimum(rows["end_ns"], rows["born_ns"] + LEAST_STUCK_NS)
    return outage.overlaps(rows["born_ns"], young_ns)


class Suspects:
    """What the scenario holds that could harm packets."""

    def __init__(self, plan: Plan) -> None:
        self.failures = Failures(plan)
        self.is_weak = np.zeros(len(plan.world.agents), bool)
        self.is_weak[[id for ids in plan.weak.values() for id in ids]] = True
        self.weak_notes = list(plan.weak)
        self.snrs_db = {id: plan.faint_db[id, True] for ids in plan.weak.values() for id in ids}
        radios = {row.name for row in plan.layout}
        self.is_radio = np.array([name in radios for name in plan.names], bool)

    def mark(self, rows: Rows, packets: bool) -> None:
        """Gives a `blame` column to rows of which any may count as harmed."""
        chosen = (rows["missed"] > 0) | (rows["waited_ns"] > LEAST_STUCK_NS)
        chosen |= rows["outcome"] == Outcome.IN_FLIGHT
        if chosen.any():
            blame = np.full(len(rows), _NONE, np.int64)
            blame[chosen] = (self._of_packets if packets else self._of_flows)(rows.where(chosen))
            rows.columns["blame"] = blame

    def _of_flows(self, rows: Rows) -> Ints:
        down = _DROPPED_AT[rows["outcome"]] == Stage.DOWN
        control, network = self.failures.control, self.failures.network
        exposed = np.where(down, _met(rows, network), _met_young(rows, control))
        blame: Ints = np.where(down, Stage.DOWN, Stage.CONTROL) + _FAILED * exposed
        return blame

    def _stages(self, rows: Rows) -> tuple[Ints, Ints]:
        """Each one's stage, and the device at the far end of the radio hops that it had reached."""
        down = ~self.is_radio[rows["source"]] | (rows.spent_on([stamps.CORE_WIRE]) > 0)
        spent_ns = np.zeros((Stage.RULE + 1, len(rows)), np.int64)
        for part in rows.parts.keys() & _STAGE_OF_PART:
            spent_ns[_STAGE_OF_PART[part]] += rows.parts[part]
        if "unstamped_ns" in rows.columns:
            each = np.arange(len(rows))
            waits_at = np.where(down, Stage.DOWNLINK_QUEUE, Stage.GRANT)
            spent_ns[waits_at, each] += rows["unstamped_ns"]
            spent_ns[Stage.HELD] += rows["held_ns"]
            sent_at = np.where(down, Stage.DOWNLINK, Stage.UPLINK)
            moves_at = np.where(self.is_radio[rows["agent"]], sent_at, Stage.WIRE)
            spent_ns[moves_at, each] += rows["delay_ns"] - spent_ns.sum(axis=0)
        dropped_at = _DROPPED_AT[rows["outcome"]]
        dropped_at[down & (dropped_at == Stage.GRANT)] = Stage.DOWNLINK_QUEUE
        dropped_at[down & (dropped_at == Stage.UPLINK)] = Stage.DOWNLINK
        stage = np.where(rows["outcome"] > Outcome.IN_FLIGHT, dropped_at, spent_ns.argmax(axis=0))
        is_up = (stage <= Stage.UPLINK) | ((stage == Stage.HELD) & ~down)
        return stage, np.where(is_up, rows["source"], rows["destination"])

    def _of_packets(self, rows: Rows) -> Ints:
        stage, device = self._stages(rows)
        failures = self.failures
        exposed = (stage == Stage.DOWN) & _met(rows, failures.network)
        exposed |= (stage == Stage.RULE) & _met_young(rows, failures.control)
        if failures.radio.failures:
            cut_off = failures.cut_off.take(device, mode="clip") & (stage <= Stage.HELD)
            exposed |= cut_off & _met_young(rows, failures.radio)
        weak = (stage <= Stage.UPLINK) & self.is_weak[rows["source"]]
        blame: Ints = stage + _FAILED * exposed + _WEAK * weak
        return blame

    def _failures(
        self, harm: Counter[int], start_ns: int, stop_ns: int
    ) -> tuple[int, list[Failure]]:
        """The harm that failures account for, and which they are."""
        total, found = 0, set[str]()
        for outage, stages in (
            (self.failures.network, [Stage.DOWN]),
            (self.failures.radio, _OF_RADIO),
            (self.failures.control, _OF_CONTROL),
        ):
            during, length_ns = _count(harm, stages, _FAILED), outage.length_ns(start_ns, stop_ns)
            outside = _count(harm, stages) - during
            if during and during * (stop_ns - start_ns - length_ns) >= _WORSE * outside * length_ns:
                total += during
                found.update(each.name for each in outage.during(0, stop_ns))
        known = (*self.failures.network.failures, *self.failures.control.failures)
        return total, sorted((x for x in known if x.name in found), key=lambda x: x.start_ns)

    def explain(
        self, harm: Counter[int], devices: Ints, start_ns: int, stop_ns: int
    ) -> Explanation:
        """A cause must account for much of the harm, which must be rarer without it."""
        total = harm.total()
        mostly = next((stage for stage in Stage if 2 * _count(harm, [stage]) > total), None)
        by_failures, failures = self._failures(harm, start_ns, stop_ns)
        if by_failures > _MUCH * total:
            harm = Counter({key: count for key, count in harm.items() if not key & _FAILED})
        weak, by_weak = devices[self.is_weak[devices]].tolist(), 0
        for stages in ([Stage.ACCESS], [Stage.GRANT, Stage.UPLINK]):
            own = _count(harm, stages, _WEAK)
            others = _count(harm, stages) - own
            by_weak += own * (own * (len(devices) - len(weak)) >= _WORSE * others * len(weak))
        return Explanation(
            failures if by_failures > _MUCH * total else [],
            weak if by_weak > _MUCH * total else [],
            [stage for stage in Stage if _count(harm, [stage]) > _MUCH * total],
            mostly,
        )
