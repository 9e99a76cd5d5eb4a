"""A run's summary as HTML: its headline and tables, for the report and for a notebook."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from gridtick.figures import words
from gridtick.figures.run import CLASSES, Row, is_unsure, loss_of

_MOST_NOTEBOOK_ROWS = 40
_STUCK_MS = 1000  # when the summaries that have no `healthy` began to mention a packet in flight


def headline(summary: Row) -> tuple[str, str]:
    """How good the run was ("good", "warn" or "bad"), and why."""
    if summary["status"] != "complete":
        failed = summary["status"] == "failed"
        return "bad", "The run failed" if failed else "The run was interrupted"
    if unmet := sum(not each["met"] for each in summary["expect"].values()):
        return "bad", f"Expectations not met: {unmet} of {len(summary['expect'])}"
    if summary["troubles"] or not summary.get("healthy", True):
        return "warn", summary["verdict"][0]  # the worst thing in it
    if "healthy" not in summary and (trouble := _trouble(summary)):
        return "warn", trouble
    if not any(each["offered"] for each in _streams(summary).values()):
        return "warn", "Nothing was sent"
    return "good", "Every expectation is met" if summary["expect"] else "Nothing was late or lost"


def _streams(scope: Row) -> dict[str, Row]:
    return {f"{name} packets": each for name, each in scope["traffic"].items()} | {
        f"{name} Packet-ins": scope["control"][name] for name in CLASSES if scope["control"]
    }


def _trouble(summary: Row) -> str | None:
    """The worst, in a summary that does not say whether it is healthy."""
    scopes = {"": summary} | {f" in window {n}": each for n, each in summary["windows"].items()}
    found = []
    for where, scope in scopes.items():
        if scope["overloaded"]:
            found.append((0.0, 1.0, f"The network is overloaded{where}"))
        for what, each in _streams(scope).items():
            if loss := loss_of(each):
                found.append((loss, 0, f"{words.percent(loss, 3)} of {what} were lost{where}"))
            if late := each.get("miss_rate"):
                found.append((0, late, f"{words.percent(late, 3)} of {what} were late{where}"))
            if each["oldest_in_flight_ms"] > _STUCK_MS:
                found.append((0, 0, f"Some {what} never arrived{where}"))
    return max(found, key=lambda each: each[:2])[2] if found else None


def _figure(distribution: Row, key: str, owner: Mapping[str, Any] | None = None) -> str:
    return words.number(distribution[key]) + "?" * is_unsure(distribution, key, owner)


def templates(*folders: Path) -> Environment:
    """Those of these folders, which can import tables.html.j2."""
    made = Environment(
        loader=FileSystemLoader([*folders, Path(__file__).parent]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= {"number": words.number, "percent": words.percent}
    made.filters |= {"figure": _figure, "loss": loss_of}
    made.globals |= {"UNSURE": words.UNSURE}
    return made


def for_notebook(summary: Row) -> str:
    page = templates().get_template("notebook.html.j2")
    return page.render(
        summary=summary, headline=headline(summary), classes=CLASSES, most=_MOST_NOTEBOOK_ROWS
    )
