"""The event log, filtered a line at a time."""

import json
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

from gridtick.actors.events import ALWAYS, DETAILS
from gridtick.inspecting.facts import Row, Span, ms, radios
from gridtick.models.errors import InputError
from gridtick.protocol.catalogue import MESSAGES
from gridtick.protocol.codec import tag
from gridtick.protocol.openflow.relayed import RELAYED
from gridtick.recording.folder import EVENTS, Result
from gridtick.scenarios.checking import matching

_CARRIERS = ("transmission", "block", "downlink_block", "frame")


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return not patterns or name in patterns or any(fnmatchcase(name, x) for x in patterns)


def entries(
    result: Result, span: Span, agents: Sequence[str] = (), events: Sequence[str] = ()
) -> Iterator[Row]:
    path = result.folder / EVENTS
    if not path.exists():  # the run stopped before its first step
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):  # a kill cuts a line
                return
            try:
                entry = json.loads(line)
            except ValueError:
                raise InputError(f"{path}: line {number} is not JSON") from None
            if (
                span.start_ns <= entry["time_ns"] < span.stop_ns
                and _matches(entry["agent"], agents)
                and _matches(entry["event"], events)
            ):
                yield entry


def check_names(result: Result, agents: Sequence[str], events: Sequence[str]) -> None:
    """Or a misspelt name would look like an agent that did nothing."""
    if agents:
        matching("--agent", agents, _agent_names(result))
    known = {*ALWAYS, *DETAILS, *map(tag, (*MESSAGES, *RELAYED))}
    if events and result.scenario.get("agents"):  # users' own may log under any name
        known |= {entry["event"] for entry in entries(result, Span())}
    matching("--event", events, known)


def _agent_names(result: Result) -> set[str]:
    layout, sdn = list(radios(result)), result.scenario.get("sdn")
    counts = {"medium": sum(radio.kind == "enb" for radio in layout)}
    names = {"centre", *(radio.name for radio in layout), *result.scenario.get("agents", ())}
    if sdn:
        counts |= {"switch": result.summary["run"]["switches"], "controller": sdn["controllers"]}
        names.add("mind")
    return names | {f"{kind}-{n}" for kind, count in counts.items() for n in range(count)}


def following(result: Result, packet: str) -> Callable[[Row], bool]:
    """Chooses the lines that name the packet, and those of the messages that led to them."""
    if "log" not in result.scenario:
        raise InputError(
            f"--packet: {result.folder} logged no agent in detail; run its scenario.toml with "
            "--set 'log.agents=*', and log.from and log.to to keep the log short"
        )
    own = [entry for entry in entries(result, Span()) if _names(entry, packet)]
    if not own:
        raise InputError(f"--packet: the log names no packet {packet!r}; an id is like device-3:17")
    life = Span(own[0]["time_ns"], own[-1]["time_ns"] + 1)
    causes = {
        entry["id"]: entry["cause"]
        for entry in entries(result, life)
        if _is_message(entry) and entry["event"] not in _CARRIERS  # of other packets
    }
    leading: set[str] = set()
    for id in (entry.get("cause", "") for entry in own):
        while id in causes and id not in leading:
            leading.add(id)
            id = causes[id]
    leading |= {entry["id"] for entry in own if _is_message(entry)}
    return lambda entry: _names(entry, packet) or (_is_message(entry) and entry["id"] in leading)


def _names(entry: Row, packet: str) -> bool:
    return isinstance(entry.get("packets"), list) and packet in entry["packets"]


def _is_message(entry: Row) -> bool:
    return isinstance(entry.get("id"), str) and "cause" in entry


def details(entry: Row) -> Row:
    return {key: value for key, value in entry.items() if key not in ("time_ns", "agent", "event")}


def in_words(entry: Row) -> str:
    rest = " ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in details(entry).items())
    return f"{ms(entry['time_ns']):>14} ms  {entry['agent']:<13} {entry['event']:<18} {rest}"
