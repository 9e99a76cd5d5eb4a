"""Holds a bound to all that was sent, and not only to what arrived."""

from typing import NamedTuple

from gridtick.figures.words import significant
from gridtick.models.quantiles import too_few
from gridtick.models.units import MS
from gridtick.recording.summary.distribution import QUANTILES, Distribution, rank_of
from gridtick.recording.summary.fates import Summary
from gridtick.recording.summary.scope import Scope
from gridtick.scenarios.schema.tables import Bound


class Sample(NamedTuple):
    """What a delay is taken over."""

    times: Distribution
    total: int  # with those that have no time, since they were lost
    lost: int
    stuck: int  # in flight at the end, so their times are only their ages
    arrived: int


def within(bound: Bound, value: object) -> bool:
    number = value if isinstance(value, int | float) else None
    return (
        (bound.min is None or (number is not None and number >= bound.min))
        and (bound.max is None or (number is not None and number <= bound.max))
        and (bound.equals is None or value == bound.equals)
    )


def sample_of(key: list[str], scope: Scope, summary: Summary) -> Sample | None:
    """None unless the key, within that stretch, is of a delay that can leave something out."""
    match key:
        case ["traffic", name, figure, last] if name in summary["traffic"]:
            stats = next(each for each in scope.traffic if each.group.name == name)
            delays = {f"{leg}_ms": times for leg, times in stats.legs.items()}
            delays |= {"round_trip_ms": stats.round_trip}
            delays |= dict.fromkeys(("delay_ms", "parts_ms", "worst_device"), stats.fates.delay)
            if figure not in delays or (figure == "worst_device" and last != "max_delay_ms"):
                return None
            asks = figure == "round_trip_ms" and name.endswith("-reply")
            names = [name, *[name.removesuffix("-reply")] * asks]  # a lost question has no reply
            fates = [summary["traffic"][x] for x in names if x in summary["traffic"]]
            stuck = fates[0]["stuck"]["in_flight"]
            lost = sum(x["dropped"] + x["stuck"]["in_flight"] for x in fates) - stuck
            times = delays[figure]
            return Sample(times, times.count + lost, lost, stuck, fates[0]["delivered"])
        case ["control", "qos" | "best_effort" as name, "wait_ms" | "setup_ms" | "parts_ms", _]:
            flows, own = scope.flows[name == "qos"], summary["control"][name]
            times = flows.wait if key[2] == "wait_ms" else flows.fates.delay
            counted = own["drops"]["timed_out"] * (key[2] == "wait_ms")
            lost, stuck = own["dropped"], own["stuck"]["in_flight"]
            return Sample(times, times.count + lost - counted, lost, stuck, own["answered"])
        case ["signaling", tag, "latency_ms", _] if tag in summary["signaling"]:
            times, sent = scope.signaling.latency(tag), summary["signaling"][tag]
            total = max(sent["count"], sent["lost"])
            return Sample(times, total, sent["lost"], 0, total - sent["lost"])
        case ["radio", "random_access", "delay_ms", _]:
            times, lost = scope.signaling.access_delay, summary["radio"]["random_access"]["failed"]
            return Sample(times, times.count + lost, lost, 0, times.count)
    return None


def unsure(statistic: str, count: int) -> str | None:
    if statistic in QUANTILES and too_few(QUANTILES[statistic], count):
        return f"{count:,} samples are too few to tell it"
    return None


def objection(bound: Bound, statistic: str, sample: Sample) -> tuple[str | None, float | None]:
    """Why it meets no such bound, if so; and a quantile, with all that never came ranked last."""
    never = sample.lost + sample.stuck
    if not sample.total or statistic in ("count", "unsure"):
        return None, None
    fate = " or ".join(x for x in ("lost" * bool(sample.lost), "stuck" * bool(sample.stuck)) if x)
    told = f"{never:,} of {sample.total:,} were {fate}"
    rank = rank_of(QUANTILES[statistic], sample.total) if statistic in QUANTILES else sample.total
    late = never > 0 and rank > sample.total - never
    if late and (bound.max is not None or bound.equals is not None):
        return f"{told}, which is later than any bound", None
    if not sample.arrived:
        return "nothing arrived", None
    if why := unsure(statistic, sample.total):
        return why, None
    if late or not never or statistic not in QUANTILES:
        return None, None
    ranked_ms = sample.times.ranked_ns([rank])[0] / MS
    why = f"{told}, and with those ranked last it is {significant(ranked_ms, 6)}"
    return (None if within(bound, ranked_ms) else why), ranked_ms
