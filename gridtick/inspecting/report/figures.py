"""Chooses the report's figures, from a run's summary and series."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from gridtick.figures.charts import COLOURS, Chart, Line, Mark
from gridtick.inspecting import facts
from gridtick.inspecting.facts import Row
from gridtick.models.units import SECOND, parse_time
from gridtick.recording.folder import Result

CLASSES = {"qos": COLOURS[0], "best_effort": COLOURS[1]}
#: Each kind of time: its colour, and the endings of its parts' names.
Kinds = Mapping[str, tuple[str, tuple[str, ...]]]
PACKET_KINDS: Kinds = {
    "waiting to ask": ("#56b4e9", ("request_wait",)),
    "request and grant in flight": ("#0072b2", ("request", "grant")),
    "waiting to be scheduled": ("#e69f00", ("schedule", "queue")),
    "preparing and decoding": ("#cc79a7", ("prepare", "decode")),
    "on the air": ("#009e73", ("air",)),
    "more blocks, HARQ, reordering": ("#882255", ("segments", "harq", "reorder")),
    "on cables": ("#555555", ("wire",)),
    "waiting for a rule": ("#d55e00", ("rule_wait",)),
    "unfinished": ("#bbbbbb", ("unfinished",)),
}
FLOW_KINDS: Kinds = {
    "switch to mind and back": ("#56b4e9", ("switch_to_mind", "mind_to_switch")),
    "mind to controller and back": ("#0072b2", ("mind_to_controller", "controller_to_mind")),
    "queueing": ("#e69f00", ("queue",)),
    "polling": ("#cc79a7", ("poll",)),
    "service": ("#009e73", ("service",)),
    "timeouts": ("#d55e00", ("retry", "timeout")),
    "unfinished": ("#bbbbbb", ("unfinished",)),
}


class Split(NamedTuple):
    """Mean delays as stacked bars, on one scale."""

    bars: dict[str, list[tuple[str, str, float]]]  # part, colour, milliseconds
    longest_ms: float
    legend: dict[str, str]
    parts: list[str]


def worst_first(traffic: Mapping[str, Row]) -> list[str]:
    def badness(name: str) -> tuple[float, float]:
        return traffic[name]["miss_rate"] or 0, traffic[name]["delay_ms"]["p99"] or 0

    return sorted(traffic, key=badness, reverse=True)


def colours_of(traffic: Mapping[str, Row]) -> dict[str, str]:
    """The groups that are drawn: the worst, in the scenario's order."""
    chosen = worst_first(traffic)[: len(COLOURS)]
    return dict(zip((name for name in traffic if name in chosen), COLOURS, strict=False))


def split(stats: Mapping[str, Row], order: Sequence[str], kinds: Kinds) -> Split | None:
    means = {name: each["parts_ms"] for name, each in stats.items() if each["parts_ms"]}
    if not means:
        return None
    parts = [part for part in order if any(part in each for each in means.values())]
    kind = {part: k for part in parts for k, (_, ends) in kinds.items() if part.endswith(ends)}
    bars = {
        name: [(part, kinds[kind[part]][0], each[part]) for part in parts if part in each]
        for name, each in means.items()
    }
    legend = {name: colour for name, (colour, _) in kinds.items() if name in kind.values()}
    return Split(bars, max(sum(each.values()) for each in means.values()), legend, parts)


def chart(
    title: str,
    x_label: str,
    y_label: str,
    lines: Sequence[Line],
    marks: Sequence[Mark] = (),
    log_x: bool = False,
) -> Chart | None:
    """None if there is nothing to draw."""
    lines = [line for line in lines if any(y is not None for y in line.ys)]
    if not lines:
        return None
    return Chart(title, x_label, y_label, lines, marks, from_zero=True, log_x=log_x)


def _present(*charts: Chart | None) -> list[Chart]:
    return [each for each in charts if each]


class Figures:
    def __init__(self, result: Result, colours: Mapping[str, str]) -> None:
        self.summary, self.series, self.colours = result.summary, result.series, colours
        self.classes = CLASSES if self.series["control"] else {}
        edges = self.series["edges_s"]
        self.times = [(start + stop) / 2 for start, stop in pairwise(edges)]
        self.bin_s = edges[-1] / len(self.times)
        spans = list(facts.windows(result).items())
        if warmup_ns := parse_time(result.scenario["warmup"]):
            spans.append(("warm-up", facts.Span(0, warmup_ns)))
        self.marks = [
            *(Mark(a / SECOND, name, name, stop=b / SECOND) for name, (a, b) in spans),
            *(
                Mark(event.at_ns / SECOND, event.name, f"{event.name}: {event.action}")
                for event in facts.script(result)
            ),
        ]

    def _over_time(self, title: str, y_label: str, lines: Sequence[Line]) -> Chart | None:
        return chart(title, "emulated time (s)", y_label, lines, self.marks)

    def _lines(self, section: str, key: str, scale: float = 1) -> list[Line]:
        lines = []
        for name, colour in (self.colours if section == "traffic" else self.classes).items():
            each = self.series[section][name]
            values = [None if value is None else value * scale for value in each[key]]
            if key == "missed":
                values = [
                    n / of if of else None for n, of in zip(values, each["offered"], strict=True)
                ]
            if any(each["offered"]):
                lines.append(Line(name, colour, self.times, values))
        return lines if any(any(line.ys) for line in lines) else []

    def distributions(self) -> list[Chart]:
        # Without the least delay: a packet born just before the end would stretch the axis.
        shares = [100 * share for share in self.series["shares"][1:]]

        def lines(section: str, colours: Mapping[str, str]) -> list[Line]:
            found = ((name, self.series[section][name]["quantiles_ms"]) for name in colours)
            return [Line(name, colours[name], xs[1:], shares) for name, xs in found if xs]

        deadlines = [
            Mark(limit, f"{limit:g} ms", f"{name}: deadline of {limit:g} ms", colour)
            for name, colour in self.colours.items()
            if (limit := self.summary["traffic"][name]["deadline_ms"])
        ]
        packets, flows = lines("traffic", self.colours), lines("control", self.classes)
        share = "share at or below (%)"
        return _present(
            chart("Packet delay", "delay (ms, log scale)", share, packets, deadlines, True),
            chart("Flow setup", "setup time (ms, log scale)", share, flows, log_x=True),
        )

    def over_time(self) -> list[Chart]:
        wanted = (
            ("Mean packet delay", "delay (ms)", "traffic", "mean_ms", 1),
            ("Longest packet delay", "delay (ms)", "traffic", "max_ms", 1),
            ("Packets late or dropped", "share of those offered (%)", "traffic", "missed", 100),
            ("Packets offered", "packets a second", "traffic", "offered", 1 / self.bin_s),
            ("Packets in the network", "packets", "traffic", "backlog", 1),
            ("Mean flow setup", "setup time (ms)", "control", "mean_ms", 1),
            ("Packet-ins offered", "Packet-ins a second", "control", "offered", 1 / self.bin_s),
            ("Packet-ins dropped", "share of those offered (%)", "control", "missed", 100),
        )
        return _present(
            *(self._over_time(each[0], each[1], self._lines(*each[2:])) for each in wanted)
        )

    def loads(self) -> list[Chart]:
        held = self.series["held"]
        busiest = sorted(held, key=lambda name: -sum(held[name]))[: len(COLOURS)]
        names = [name for name in held if name in busiest]
        lines = [Line(n, c, self.times, held[n]) for n, c in zip(names, COLOURS, strict=False)]
        title = "Messages held" + (
            f" by the {len(names)} busiest" if len(held) > len(names) else ""
        )
        return _present(self._over_time(title, "messages (mean in each bin)", lines))

    def learning(self) -> list[Chart]:
        tiers = list(zip(self.series["learning"].items(), COLOURS, strict=False))
        training = self.series.get("training", [])
        arrivals = [row[0] / 1000 for row in training]

        def online(title: str, y_label: str, key: str) -> Chart | None:
            lines = [Line(tier, colour, self.times, each[key]) for (tier, each), colour in tiers]
            return self._over_time(title, y_label, lines)

        def offline(title: str, y_label: str, column: int) -> Chart | None:
            line = Line("rl", COLOURS[0], arrivals, [row[column] for row in training])
            return chart(title, "training arrivals (thousands)", y_label, [line])

        return _present(
            online("Schedulers' reward", "mean reward (no unit)", "reward"),
            online("Schedulers' Q-value", "mean Q (no unit)", "value"),
            offline("The balancer's training: reward", "mean reward (no unit)", 1),
            offline("The balancer's training: change of Q", "mean change (no unit)", 2),
        )
