"""All that there is to say of a run, in order, each line with its claim to be in the verdict."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from gridtick.figures.words import percent, significant
from gridtick.models.units import format_time
from gridtick.recording.summary import links
from gridtick.recording.summary.causes import STAGE_WORDS, Stage
from gridtick.recording.summary.failures import Failure
from gridtick.recording.summary.fates import Summary
from gridtick.recording.summary.findings import (
    GRID,
    LINKS,
    OVERLOAD,
    UNREACHABLE,
    Finding,
    is_empty,
    worst_first,
)
from gridtick.recording.summary.grid.words import story
from gridtick.recording.summary.statistics import Statistics
from gridtick.scenarios.checking import listed
from gridtick.scenarios.schema.tables import Bound

_LATE_SHARE = 0.05  # our assumption about what is worth a sentence
_WEAK = "weak uplinks"


class Rank(IntEnum):
    ALWAYS = auto()
    WORST = auto()
    FINDING = auto()
    FACT = auto()
    NOTE = auto()
    DETAIL = auto()  # never in the verdict


class Line(NamedTuple):
    rank: Rank
    words: str


def _where(window: str | None) -> str:
    return f" in window {window}" if window else ""


def _failed(failures: Sequence[Failure]) -> str:
    if len(failures) > 1:  # the records do not tell them apart
        return f"one or more of the scripted failures {listed([x.name for x in failures])}."
    name, target, start_ns, _ = failures[0]
    what = target[0] if len(target) == 1 else f"the link from {target[0]} to {target[1]}"
    return f"{what} failed at {format_time(start_ns)} (event {name})."


@dataclass
class _Cause:
    rank: Rank
    words: str = ""
    of: list[str] = field(default_factory=list)  # the traffic that it explains
    weak: list[int] = field(default_factory=list)  # the devices, if it is their weak uplinks


class _Findings:
    """The grid's; then the causes; a line for each kind of traffic; and all the rest."""

    def __init__(self, summary: Summary, statistics: Statistics) -> None:
        self.summary, self.statistics = summary, statistics
        self.causes: dict[str, _Cause] = {}
        self.proofs: list[Line] = []  # causes that are findings in their own right
        self.harms: list[Line] = []
        self.rest: list[Line] = []
        self.told: set[str] = set()  # what is said only once

    def lines(self) -> list[Line]:
        statistics, whole = self.statistics, self.statistics.whole
        critical = [group.name for group in statistics.groups if group.critical]
        by_subject: dict[str, list[Finding]] = defaultdict(list)
        for each in worst_first(self.summary, critical, whole.stop_ns - whole.start_ns):
            by_subject[each.subject[1]].append(each)
        grid, streams, rank = [], whole.streams(), Rank.WORST
        for what, found in by_subject.items():
            lead, rest = _lead(found)
            if what == GRID:
                ranks = (Rank.WORST, Rank.FINDING, *[Rank.FACT] * len(lead))
                grid = list(map(Line, ranks, (each.words for each in lead)))
            elif what == LINKS:
                self._full_link(lead[0].words, rank)
            elif what in streams:
                self._of_stream(what, lead, rank)
            else:
                self._of_messages(lead, rank)
            rank = rank if what in (GRID, LINKS) else Rank.FINDING
            self.rest += [Line(Rank.DETAIL, each.words) for each in rest]
        causes = [Line(x.rank, self._words(x)) for x in self.causes.values()]
        firsts = sorted([*causes, *self.proofs], key=lambda line: line.rank)
        return [*grid, *firsts, *self.harms, *self.rest]

    def _words(self, cause: _Cause) -> str:
        words = cause.words
        if cause.weak:
            snrs_db, names = self.statistics.suspects.snrs_db, self.statistics.names
            weakest, count = min(cause.weak, key=snrs_db.__getitem__), len(set(cause.weak))
            name = f"{names[weakest]}, with an SNR of {round(snrs_db[weakest])} dB."
            several = f"{count:,} devices have a weak uplink. The weakest is {name}"
            words = several if count > 1 else f"the weak uplink of {name}"
        of = f" for {listed(cause.of)}" * (len(cause.of) < len(self.harms))
        return f"Cause{of}: {words}"

    def _full_link(self, words: str, rank: Rank) -> None:
        if LINKS not in self.told:
            self.told |= {LINKS, *[OVERLOAD] * words.startswith(links.OVERLOADED)}
            self.proofs.append(Line(rank, words))

    def _of_messages(self, found: list[Finding], rank: Rank) -> None:
        """The records do not say why a user's message was lost, so no cause is claimed."""
        scope = self.statistics.scope(found[0].window)
        own = self.statistics.suspects.failures.own.during(scope.start_ns, scope.stop_ns)
        if own and (words := f"By the script, {_failed(own[:1])}") not in self.told:
            self.told.add(words)
            self.proofs.append(Line(rank, words))
        self.harms.append(Line(rank, found[0].words))

    def _explain(self, what: str, window: str | None, rank: Rank) -> str | None:
        """Notes its cause. If it has none, returns what can be said instead, which may be ""."""
        why = self.statistics.explain(window, what)
        stretch = self.summary["windows"][window] if window else self.summary
        access = stretch["radio"].get("random_access", {})
        causes = [_failed(why.failures)] if why.failures else []
        causes += [_WEAK] * bool(why.weak)
        if Stage.ACCESS in why.stages and access["collided"] > access["succeeded"]:
            collided = f"{access['collided']:,} preambles collided"
            causes.append(f"random access is congested{_where(window)}: {collided}.")
        for words in causes:
            cause = self.causes.setdefault(words, _Cause(rank, words))
            cause.of.append(what.removesuffix(" packets"))
            cause.weak += why.weak * (words == _WEAK)
        if Stage.BUFFER in why.stages and (full := links.fullest(stretch, _where(window))):
            if stretch["overloaded"] and not full.startswith(links.OVERLOADED):
                full = f"{links.OVERLOADED}. {full}"
            self._full_link(full, rank)
        elif not causes:
            words = "" if why.mostly is None else STAGE_WORDS.get(why.mostly, "")
            return words and f" They were mostly {words}."
        return None

    def _of_stream(self, what: str, found: list[Finding], rank: Rank) -> None:
        # Unreachable devices are the cause if they can account for most of the worst harm.
        cut_off = [
            x for x in found if x.subject[0].startswith(UNREACHABLE) and 2 * x.harm > found[0].harm
        ]
        self.proofs += [Line(rank, each.words) for each in cut_off]
        stage = None if cut_off else self._explain(what, found[0].window, rank)
        fates = [x for x in found if x.sequel]
        rest = [x for x in found if x not in (*fates, *cut_off)]
        overload = next((x for x in rest if x.subject[0] == OVERLOAD), None)
        if overload and stage is not None and OVERLOAD not in self.told:
            self.told.add(OVERLOAD)
            self.proofs.append(Line(rank, overload.words + stage))
            rest.remove(overload)
            stage = None
        elif not (fates or cut_off):
            fates = [rest.pop(0)]
        if fates:
            words = " ".join([fates[0].words, *(x.sequel for x in fates[1:])])
            waited = any(x.subject[0] != "loss" for x in fates)
            self.harms.append(Line(rank, words + (stage or "") * waited))
        self.rest += [Line(Rank.FACT if x.names else Rank.DETAIL, x.words) for x in rest]


def _lead(found: list[Finding]) -> tuple[list[Finding], list[Finding]]:
    """The whole run's, if it has any of its own, or else the worst window's; and the rest."""
    own = [x for x in found if x.subject[0] != "carried over"] or found
    window = None if any(x.window is None for x in own) else own[0].window
    lead = [x for x in found if x.window == window]
    if not any(x.subject[0] == OVERLOAD for x in lead):  # that of a window still explains them
        lead += [x for x in found if x.subject[0] == OVERLOAD]
    return lead, [x for x in found if x not in lead]


def _facts(summary: Summary, link_is_told: bool) -> Iterator[Line]:
    if "grid" in summary:
        for place, words in enumerate(story(summary["grid"])):
            yield Line(Rank.FACT if place else Rank.FINDING, words)
    if count := summary["control"].get("takeovers"):
        times = "once" if count == 1 else f"{count:,} times"
        yield Line(Rank.FACT, f"One mind took over from the other {times}.")
    stretches = [(None, summary), *summary["windows"].items()]
    full = (links.fullest(stretch, _where(name)) for name, stretch in stretches)
    if not link_is_told and (link := next(filter(None, full), None)):
        yield Line(Rank.FACT, link)
    grants = summary["radio"].get("grants")
    if grants and grants["late"] > _LATE_SHARE * grants["issued"]:
        share = percent(grants["late"] / grants["issued"], 2)
        yield Line(Rank.FACT, f"{share} of grants came too late to be used.")


def _unmet(key: str, result: Summary) -> str:
    bounds = ", ".join(f"{b} {result[b]}" for b in Bound.model_fields if b in result)
    value = result["value"]
    shown = significant(value, 6) if isinstance(value, float) else value
    but = f", and {result['but']}" if "but" in result else ""
    return f"Expectation not met: {key} is {'absent' if value is None else shown} ({bounds}){but}."


def _expectations(expect: Summary) -> Iterator[Line]:
    unmet = [key for key, result in expect.items() if not result["met"]]
    shown = 2 if len(unmet) <= 2 else 1
    for place, key in enumerate(unmet):
        yield Line(Rank.ALWAYS if place < shown else Rank.DETAIL, _unmet(key, expect[key]))
    if unmet[shown:]:
        yield Line(Rank.ALWAYS, f"Expectations also not met: {listed(unmet[shown:])}.")
    if expect and not unmet:
        yield Line(Rank.ALWAYS, f"Every expectation is met ({len(expect)}).")


def lines_of(summary: Summary, statistics: Statistics) -> Iterator[Line]:
    for place, words in enumerate(summary["troubles"]):
        yield Line(Rank.FINDING if place else Rank.ALWAYS, words)
    findings = _Findings(summary, statistics)
    yield from findings.lines()
    empty = [name for name, window in summary["windows"].items() if is_empty(window)]
    if is_empty(summary):
        when = " after the warm-up" * bool(statistics.whole.start_ns)
        yield Line(Rank.ALWAYS, f"No packet or Packet-in was born{when}, so nothing is summarised.")
    elif empty:
        yield Line(Rank.FINDING, f"No packet or Packet-in was born in window {listed(empty)}.")
    elif summary["healthy"] and (summary["traffic"] or summary["control"] or "grid" not in summary):
        yield Line(Rank.ALWAYS, "The network is not overloaded.")
    yield from _facts(summary, LINKS in findings.told)
    yield from _expectations(summary["expect"])
    repeats = statistics.suspects.weak_notes if _WEAK in findings.causes else ()
    yield from (Line(Rank.DETAIL if x in repeats else Rank.NOTE, x) for x in summary["notes"])
