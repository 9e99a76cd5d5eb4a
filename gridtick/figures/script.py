"""A resolved scenario's scripted events, in order and in words."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gridtick.models.units import parse_time


class Scripted(NamedTuple):
    at_ns: int
    name: str
    do: str
    target: list[str]
    action: str  # in words


def scripted(scenario: Mapping[str, Any]) -> list[Scripted]:
    events = []
    for name, event in scenario.get("events", {}).items():
        extra = [f"{k} = {v}" for k, v in event.items() if k not in ("at", "do", "target")]
        action = ", ".join([f"{event['do']} {' to '.join(event['target'])}", *extra])
        events.append(Scripted(parse_time(event["at"]), name, event["do"], event["target"], action))
    return sorted(events, key=lambda event: event.at_ns)
