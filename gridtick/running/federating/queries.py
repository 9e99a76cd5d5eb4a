"""What gridtick asks the federation about itself: whether it fits, and what holds it up."""

from collections.abc import Iterator
from contextlib import suppress
from threading import Thread
from typing import Any, NamedTuple

import helics as h
from helics.capi import ffi, lib

from gridtick.running.federating.exchange import SILENT_BROKER, Waiting
from gridtick.scenarios.checking import listed, suggest

WAIT_FLAG = "wait_for_current_time_update"


class Unfit(Exception):
    """The federation cannot go on with gridtick as its network."""


class Roster(NamedTuple):
    """What the other federates have registered. An endpoint's own name is not an alias."""

    endpoints: list[str]  # their own names
    names: dict[str, str]  # for each name or alias, the endpoint's own name
    mapped: dict[str, str]  # for each own name, the scenario's
    senders: list[str]  # the federates that have those
    messengers: list[str]  # those that have any endpoint
    filtered: bool  # by filters or translators of their own
    waiters: list[str]  # the federates that set WAIT_FLAG
    waiting: set[str]  # their endpoints
    global_time: bool


def is_federate(name: str) -> bool:
    """HELICS lists what runs a core's filters, or its translators, among the federates."""
    return not name.endswith(("_filters", "_translators"))


def _entries(tree: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """What an answer about the whole federation lists as federates."""
    yield from tree.get("federates", ())
    for inner in (*tree.get("brokers", ()), *tree.get("cores", ())):
        yield from _entries(inner)


def _federates(tree: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for entry in _entries(tree):
        name = entry.get("attributes", {}).get("name")
        if name and is_federate(name):
            yield name, entry


class Asker:
    def __init__(self, core: Any, name: str, patience_s: float) -> None:
        self.core = core
        self.own = [name]  # gridtick's federates
        self.patience_s = patience_s

    def _query(self, target: str, question: str) -> dict[str, Any]:
        answer = h.helicsQueryCoreExecute(h.helicsCreateQuery(target, question), self.core)
        if not isinstance(answer, dict) or "error" in answer:
            raise Unfit(f"HELICS's {question} query has failed: {answer}")
        return answer

    def _ask(self, target: str, question: str) -> dict[str, Any]:
        """Empty, if no answer comes in time. HELICS's own limit misses a peer that has died."""
        answer: dict[str, Any] = {}

        def ask() -> None:
            with suppress(h.HelicsException, Unfit):
                answer.update(self._query(target, question))

        thread = Thread(target=ask, daemon=True)
        thread.start()
        thread.join(self.patience_s)
        return dict(answer)

    def in_order(self, question: str, target: str = "root") -> bytes:
        """Question and answer travel behind the messages before them."""
        query = lib.helicsCreateQuery(target.encode(), question.encode())
        lib.helicsQuerySetOrdering(query, h.HELICS_SEQUENCING_MODE_ORDERED, ffi.NULL)
        answer: bytes = ffi.string(lib.helicsQueryCoreExecute(query, self.core.handle, ffi.NULL))
        lib.helicsQueryFree(query)
        return answer

    def dismiss(self, name: str) -> None:
        """That federate's request for a time returns HELICS_TIME_MAXTIME."""
        lib.helicsCoreSendCommand(self.core.handle, name.encode(), b"terminate", ffi.NULL)

    def endpoints(self) -> tuple[dict[str, int], dict[str, str]]:
        """The id of each endpoint's federate, and the endpoints' own names as in `Roster`."""
        details = self._query("root", "endpoint_details").get("endpoints") or ()
        owners = {x["name"]: x["parent"] for x in details}
        names = {name: name for name in owners}
        self.add_aliases(names)
        return owners, names

    def add_aliases(self, names: dict[str, str]) -> None:
        pairs = self._query("root", "unconnected_interfaces").get("aliases", ())
        # HELICS lists each pair both ways round, and an alias may have an alias.
        while found := {x: names[name] for name, x in pairs if name in names and x not in names}:
            names |= found

    def roster(self, wanted: list[str]) -> Roster:
        """Once every federate has registered what it has."""
        owners, names = self.endpoints()
        if missing := [name for name in wanted if name not in names]:
            raise Unfit(
                f"no federate has registered the endpoint {listed([repr(x) for x in missing])}"
                f"{suggest(missing[0], names)}"
            )
        mapped: dict[str, str] = {}
        for name in wanted:
            if (other := mapped.setdefault(names[name], name)) != name:
                raise Unfit(f"{other!r} and {name!r} are one endpoint, which is mapped twice")
        timing = self._query("root", "global_time_debugging")
        global_time = timing.get("time", {}).get("type") == "global"
        if global_time and "executing" not in timing["time"]:  # --asynctime calls itself global
            raise Unfit("start the broker without --asynctime, under which no delay can hold")
        federates = {x["attributes"]["id"]: name for name, x in _federates(timing)}
        waiters = [
            name
            for name in federates.values()
            if self._query(name, "timeconfig").get(f"{WAIT_FLAG}s")
        ]
        if waiters and global_time:
            raise Unfit(
                f"{listed(waiters)} sets {WAIT_FLAG}, with which HELICS's --globaltime never "
                "starts: start the broker without --globaltime"
            )
        endpoints = [name for name in owners if owners[name] in federates]
        senders = sorted({federates[owners[name]] for name in mapped if owners[name] in federates})
        waiting = {name for name in endpoints if federates[owners[name]] in waiters}
        messengers = sorted({federates[owners[name]] for name in endpoints})
        filtered = len(federates) < sum(1 for _ in _entries(timing))
        return Roster(
            endpoints, names, mapped, senders, messengers, filtered, waiters, waiting, global_time
        )

    def others(self) -> list[str] | None:
        """The federates that have joined and not left, if the broker answers. None has failed."""
        state = self._ask("root", "current_state")
        states = {name: x["state"] for name, x in _federates(state) if name not in self.own}
        if failed := [name for name in states if states[name] == "error"]:
            raise Unfit(f"the federate {listed(failed)} has failed")
        return sorted(name for name in states if states[name] != "disconnected") if state else None

    def standing(self, running: bool) -> Waiting:
        others = self.others()
        if others is None:
            return Waiting(SILENT_BROKER)
        if not running:
            return Waiting(
                f"a federate has not joined, or is not ready; the broker has {self.own[0]}"
                + (f", {listed(others)}" if others else " alone"),
                str(others),
            )
        known = dict(_federates(self._ask("root", "global_time")))
        times_s = {}
        for name in others:
            if not (own := known.get(name) or self._ask(name, "current_time")):
                silent = f"the federate {name} no longer answers"
                return Waiting(SILENT_BROKER if self.others() is None else silent)
            times_s[name] = own["granted_time"]
        at = listed([f"{name} is at {time_s:.9g} s" for name, time_s in times_s.items()])
        return Waiting(f"{at}; if a step takes that long, raise helics.timeout", str(times_s))
