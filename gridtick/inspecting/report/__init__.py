"""report.html: one offline page, with no script in it.

It reads no table, so it works at every trace level and costs the same however long the run was.
"""

import gc
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from gridtick.figures import charts
from gridtick.inspecting import facts
from gridtick.inspecting.report import figures, maps
from gridtick.protocol.stamps import FLOW_PARTS, PACKET_PARTS
from gridtick.recording.files import atomic
from gridtick.recording.folder import REPORT, SCENARIO, Result

_MOST_EVENTS = 200
_MOST_WINDOW_ROWS = 1000  # 200 windows of 200 groups would be 40,000


def _number(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool | str | list):
        return str(value).lower() if isinstance(value, bool) else str(value)
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 1000 else f"{value:.4g}"


def _percent(share: float | None) -> str:
    """Never 100% for less than all."""
    if share is None:
        return "–"
    text = f"{100 * share:.4g}"
    return ">99.99%" if text == "100" and share < 1 else f"{text}%"


def _svg(chart: charts.Chart) -> str:
    from gridtick.figures import svg  # late, so that it takes the memory that the run gave back

    return svg.inline(chart)


def _headline(result: Result) -> tuple[str, str]:
    summary = result.summary
    if summary["status"] != "complete":
        return "bad", "The run failed" if summary[
            "status"
        ] == "failed" else "The run was interrupted"
    if unmet := sum(not each["met"] for each in summary["expect"].values()):
        return "bad", f"Expectations not met: {unmet} of {len(summary['expect'])}"
    if summary["overloaded"]:
        return "warn", "The network is overloaded"
    if summary["expect"]:
        return "good", "Every expectation is met"
    if any(group["miss_rate"] for group in summary["traffic"].values()):
        return "warn", "Some packets were late or lost"
    classes = [summary["control"][name] for name in figures.CLASSES if summary["control"]]
    if any(each["dropped"] for each in classes):
        return "warn", "Some Packet-ins were dropped"
    if not any(each["offered"] for each in (*summary["traffic"].values(), *classes)):
        return "warn", "Nothing was sent"
    return "good", "Nothing was late or lost"


def _results(result: Result) -> dict[str, Any]:
    summary = result.summary
    traffic, control = summary["traffic"], summary["control"]
    colours = figures.colours_of(traffic)
    drawn = figures.Figures(result, colours)
    classes = {name: control[name] for name in drawn.classes}
    rows = _MOST_WINDOW_ROWS // max(1, len(summary["windows"]))
    return {
        "colours": colours,
        "wired": maps.wired(result.series["cables"]),
        "distributions": drawn.distributions(),
        "over_time": drawn.over_time(),
        "loads": drawn.loads(),
        "learning": drawn.learning(),
        "packet_split": figures.split(
            {name: traffic[name] for name in colours}, PACKET_PARTS, figures.PACKET_KINDS
        ),
        "flow_split": figures.split(classes, FLOW_PARTS, figures.FLOW_KINDS),
        "classes": list(classes),
        "window_groups": {
            name: list(traffic)
            if len(traffic) <= rows
            else figures.worst_first(each["traffic"])[:rows]
            for name, each in summary["windows"].items()
        },
    }


def write(folder: Path) -> Path:
    """Writes the folder's report, in place of any earlier one, and returns its path."""
    gc.collect()  # the agents of a run that has just ended refer to each other
    result = Result(folder)
    complete = result.summary["status"] == "complete"
    page = _results(result) if complete else {}
    # A group that only receives is on the map too, while there are colours left.
    colours = dict(page.get("colours", {}))
    quiet = [g for g in result.scenario.get("radio", {}).get("devices", ()) if g not in colours]
    colours |= zip(quiet, charts.COLOURS[len(colours) :], strict=False)
    script = facts.script(result)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": _number, "percent": _percent, "ms": facts.short_ms}
    templates.globals |= {"svg": _svg, "maps": maps}
    text = templates.get_template("page.html.j2").render(
        page,
        name=folder.resolve().name,
        complete=complete,
        summary=result.summary,
        scenario=result.scenario,
        scenario_text=(folder / SCENARIO).read_text("utf-8-sig"),
        headline=_headline(result),
        script=script[:_MOST_EVENTS],
        script_length=len(script),
        failed={e.target[0] for e in script if e.do == "fail" and len(e.target) == 1},
        layout=maps.radio(list(facts.radios(result)), colours),
    )
    with atomic(folder / REPORT) as draft:
        draft.write_text(text, "utf-8", errors="replace")  # a folder's name may not be Unicode
    return folder / REPORT
