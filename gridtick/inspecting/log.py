"""The event log, filtered a line at a time."""

import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from gridtick.inspecting.facts import Row, Span, ms
from gridtick.models.errors import InputError
from gridtick.recording.folder import EVENTS, Result


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return not patterns or any(fnmatchcase(name, pattern) for pattern in patterns)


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


def details(entry: Row) -> Row:
    return {key: value for key, value in entry.items() if key not in ("time_ns", "agent", "event")}


def in_words(entry: Row) -> str:
    rest = " ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in details(entry).items())
    return f"{ms(entry['time_ns']):>14} ms  {entry['agent']:<13} {entry['event']:<18} {rest}"
