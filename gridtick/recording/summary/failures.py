"""A script's failures: when each was in force, and what it could have harmed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from itertools import product
from typing import NamedTuple

import numpy as np

from gridtick.models.random import Ints
from gridtick.recording.ledger import Mask
from gridtick.scenarios.build.plan import Plan


class Failure(NamedTuple):
    name: str  # the event's
    target: list[str]
    start_ns: int
    stop_ns: int


class Outage:
    """Some failures, and the time in which any of them was in force."""

    def __init__(self, failures: Iterable[Failure]) -> None:
        self.failures = sorted(failures, key=lambda each: each.start_ns)
        self.starts_ns = np.array([each.start_ns for each in self.failures], np.int64)
        #: The latest stop of those that have started, after one for when none has.
        self.stops_ns = np.maximum.accumulate([-1, *(each.stop_ns for each in self.failures)])

    def overlaps(self, born_ns: Ints, end_ns: Ints) -> Mask:
        found: Mask = self.stops_ns[self.starts_ns.searchsorted(end_ns, "right")] >= born_ns
        return found

    def during(self, start_ns: int, stop_ns: int) -> list[Failure]:
        return [x for x in self.failures if x.start_ns <= stop_ns and x.stop_ns >= start_ns]

    def length_ns(self, start_ns: int, stop_ns: int) -> int:
        starts_ns = np.maximum(self.starts_ns, self.stops_ns[:-1]).clip(start_ns, stop_ns)
        return int((self.stops_ns[1:].clip(start_ns, stop_ns) - starts_ns).sum())


def _failures(plan: Plan) -> list[Failure]:
    """Those of agents and links. The grid's equipment harms no packet."""
    found: list[Failure] = []
    in_force: dict[frozenset[str], int] = {}
    for name, event in sorted(plan.scenario.events.items(), key=lambda pair: pair[1].at):
        key = frozenset(event.target)
        if event.do == "restore" and key in in_force:
            place = in_force.pop(key)
            found[place] = found[place]._replace(stop_ns=event.at)
        elif event.do == "fail" and not (key in in_force or (plan.grid and plan.grid.takes(event))):
            in_force[key] = len(found)
            found.append(Failure(name, event.target, event.at, plan.scenario.duration))
    return found


class Failures:
    def __init__(self, plan: Plan) -> None:
        scenario, failures = plan.scenario, _failures(plan)
        minds = scenario.sdn.minds if scenario.sdn else []
        own = set(scenario.applications) if failures else set()
        self.control = Outage(
            x for x in failures if any(e in minds or e.startswith("controller-") for e in x.target)
        )
        self.own = Outage(x for x in failures if any(e.split("@")[0] in own for e in x.target))
        others = {x.name for x in (*self.control.failures, *self.own.failures)}
        #: Those that can drop a packet outright.
        self.network = Outage(x for x in failures if x.name not in others)
        #: By agent: whether a radio on its way to its eNB, or a link between two, ever fails.
        self.cut_off = np.zeros(len(plan.world.agents), bool)
        self.radio = Outage(self._of_radios(plan, self.network.failures) if failures else ())

    def _of_radios(self, plan: Plan, failures: Sequence[Failure]) -> list[Failure]:
        targets = {frozenset(each.target) for each in failures}
        patterns = {end for target in targets for end in target if "*" in end}
        aliases, counts = {"": set[str]()}, Counter[str]()
        for row in plan.layout:
            aliases[row.name] = {row.name, row.kind, f"{row.kind}-{counts[row.kind]}"}
            aliases[row.name].update(x for x in patterns if fnmatchcase(row.name, x))
            counts[row.kind] += 1
        hits = {
            row.name: targets.intersection(
                map(frozenset, (*zip(own := aliases[row.name]), *product(own, aliases[row.parent])))
            )
            for row in plan.layout
        }
        parents, ids = {x.name: x.parent for x in plan.layout}, plan.names
        for id, name in enumerate(ids):
            while name in parents and not hits[name]:
                name = parents[name]
            self.cut_off[id] = name in parents
        hit = set().union(*hits.values())
        return [each for each in failures if frozenset(each.target) in hit]
