"""Checks a scenario's [expect] against its summary, and says in words how the run went."""

from collections.abc import Iterator, Mapping
from typing import Any

from gridtick.models.errors import InputError
from gridtick.recording.summary.control import CLASSES
from gridtick.recording.summary.fates import Summary
from gridtick.scenarios.checking import suggest
from gridtick.scenarios.schema.tables import Bound, Scenario

_OPEN_TABLES = ("balancer", "realtime", "counts")  # their keys are not known before the run
# Our assumptions about what is worth a sentence.
_STUCK_MS = 1000
_LATE_SHARE = 0.05


def check_keys(expect: Mapping[str, Bound], blank: Summary, prefix: str = "expect.") -> None:
    """`blank` is a summary with every key that the run could give."""
    for key, bound in expect.items():
        node: Any = blank
        for part in key.split("."):
            if not isinstance(node, dict) or part not in node:
                hint = suggest(part, node if isinstance(node, dict) else ())
                raise InputError(f"{prefix}{key}: the summary has no {part!r} there{hint}")
            node = None if part in _OPEN_TABLES else node[part]
            if part in _OPEN_TABLES:
                break
        if isinstance(node, dict):
            raise InputError(f"{prefix}{key}: is a table, not one figure{suggest('', node)}")
        if isinstance(node, list | str) and bound.equals is None:
            raise InputError(f"{prefix}{key}: is not a number")


def _lookup(tree: Any, key: str) -> Any:
    for part in key.split("."):
        tree = tree.get(part) if isinstance(tree, dict) else None
    return tree


def judge(expect: Mapping[str, Bound], summary: Summary) -> Summary:
    """A figure that the run did not produce, such as the mean of no packets, meets nothing."""
    judged = {}
    for key, bound in expect.items():
        value = _lookup(summary, key)
        number = isinstance(value, int | float)
        met = (
            (bound.min is None or (number and value >= bound.min))
            and (bound.max is None or (number and value <= bound.max))
            and (bound.equals is None or value == bound.equals)
        )
        judged[key] = {**bound.model_dump(exclude_none=True), "value": value, "met": met}
    return judged


def healthy(scope: Summary) -> bool:
    groups = list(scope["traffic"].values())
    classes = [scope["control"][name] for name in CLASSES if scope["control"]]
    return not scope["overloaded"] and not any(
        fates["dropped"] or fates.get("miss_rate") or fates["oldest_in_flight_ms"] > _STUCK_MS
        for fates in groups + classes
    )


def _overload(summary: Summary, scenario: Scenario) -> list[str]:
    lines = [f"The network is overloaded. {reason}." for reason in summary["overload"]] or [
        f"The network is overloaded in window {name}. {reason}."
        for name, window in summary["windows"].items()
        for reason in window["overload"]
    ]
    failures = [name for name, event in scenario.events.items() if event.do == "fail"]
    if lines and failures:
        lines.append(f"A scripted failure may be the cause ({', '.join(failures)}).")
    return lines or ["The network is not overloaded."]


def _losses(name: str, noun: str, fates: Summary) -> Iterator[str]:
    if fates["dropped"]:
        why = ", ".join(f"{n:,} {why.replace('_', ' ')}" for why, n in fates["drops"].items())
        yield f"{name} lost {fates['dropped']:,} of {fates['offered']:,} {noun} ({why})."
    if fates["oldest_in_flight_ms"] > _STUCK_MS:
        yield (
            f"{fates['in_flight']:,} {name} {noun} were still in flight at the end, "
            f"the oldest for {fates['oldest_in_flight_ms']:,.0f} ms."
        )


def in_words(summary: Summary, scenario: Scenario) -> list[str]:
    lines = _overload(summary, scenario)
    for name, group in summary["traffic"].items():
        lines += _losses(name, "packets", group)
        if group["deadline_ms"] is not None and group["miss_rate"]:
            lines.append(
                f"{100 * group['miss_rate']:.3g}% of {name} packets missed "
                f"their {group['deadline_ms']:g} ms deadline."
            )
    for name in CLASSES if summary["control"] else ():
        lines += _losses(name, "Packet-ins", summary["control"][name])
    grants = summary["radio"].get("grants")
    if grants and grants["late"] > _LATE_SHARE * grants["issued"]:
        lines.append(f"{grants['late'] / grants['issued']:.0%} of grants came too late to be used.")
    for key, result in summary["expect"].items():
        if not result["met"]:
            bounds = ", ".join(f"{b} {result[b]}" for b in Bound.model_fields if b in result)
            value = result["value"]
            shown = (
                f"{value:.6g}" if isinstance(value, float) else "absent" if value is None else value
            )
            lines.append(f"Expectation not met: {key} is {shown} ({bounds}).")
    if summary["expect"] and all(result["met"] for result in summary["expect"].values()):
        lines.append(f"Every expectation is met ({len(summary['expect'])}).")
    return [*lines, *summary["notes"]]
