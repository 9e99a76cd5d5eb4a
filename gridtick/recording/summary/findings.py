"""What went wrong in a run, worst first."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from gridtick.figures.words import percent
from gridtick.models.units import MS, format_time
from gridtick.recording.summary import links
from gridtick.recording.summary.control import CLASSES
from gridtick.recording.summary.fates import NO_ROOM, Summary
from gridtick.recording.summary.grid.words import harms
from gridtick.scenarios.checking import listed

_DELAYED = 0.5  # our assumption: a packet that is late or stuck weighs half of one that is lost
_CRITICAL = 2  # and harm to critical traffic weighs twice as much
_GRID = 100  # what befell the grid comes first, since the network is there for its sake


class Finding(NamedTuple):
    subject: tuple[str, str]  # what is wrong, and with which traffic
    harm: float  # the share of that traffic
    words: str


def is_empty(scope: Summary) -> bool:
    """Whether there is traffic to summarise, but none was born and no user's message was sent."""
    classes = [scope["control"][name] for name in CLASSES if scope["control"]]
    streams = [*scope["traffic"].values(), *classes]
    own = any(sent.get("own") for sent in scope["signaling"].values())
    return bool(streams) and not own and not any(fates["offered"] for fates in streams)


def crowding(scope: Summary) -> list[str]:
    count = scope["radio"].get("random_access", {}).get("without_occasion")
    words = (
        "times, a connected device had to ask by random access, because its cell had no request "
        "occasion left for it; radio.sr_period and radio.mac.sr_per_slot make room."
    )
    return [f"{count:,} {words}"] if count else []


def of_stretch(scope: Summary, window: str | None = None) -> Iterator[Finding]:
    """For the summary's top level, or one of its windows. Ties are to keep this order."""
    streams = [(name, "packets", fates) for name, fates in scope["traffic"].items()]
    streams += [(n, "Packet-ins", scope["control"][n]) for n in CLASSES if scope["control"]]
    where = f" in window {window}" if window else ""
    for kind, words in harms(scope["grid"], where) if "grid" in scope else ():
        yield Finding((kind, "grid"), _GRID, words)
    if full := [x for x in scope["overload"] if x.startswith(links.SUBJECT)]:
        # All that it carries is delayed.
        words = f"The network is overloaded{where}. {full[0]}."
        yield Finding(("overload", "links"), _DELAYED, words)
    for name, noun, fates in streams:
        what = f"{name} {noun}"
        found = [
            *_unreachable(fates),
            *_overload(fates, [x for x in scope["overload"] if x.startswith(f"{what}: ")], where),
            *_losses(name, noun, fates, where),
            *_starved(name, fates, where),
            *_starved_receivers(name, fates, where),
            *_delays(what, fates, where),
            *_carried_over(what, fates, window),
        ]
        yield from (Finding((kind, what), harm, words) for kind, harm, words in found)
    for tag, sent in scope["signaling"].items():
        if sent.get("own") and sent["lost"]:
            harm = min(1, sent["lost"] / sent["count"])
            lost = f"{sent['lost']:,} of {sent['count']:,} {tag} messages were lost{where}"
            yield Finding(("loss", f"{tag} messages"), harm, f"{lost}, or {percent(harm, 3)}.")


def worst_first(summary: Summary, critical: Collection[str]) -> list[Finding]:
    """Each finding for the whole run, and for the window where it is worst if that is worse."""
    whole = {each.subject: each for each in of_stretch(summary)}
    in_windows = defaultdict(list)
    for name, window in summary["windows"].items():
        for each in of_stretch(window, name):
            in_windows[each.subject].append(each)
    worst = (max(found, key=lambda each: each.harm) for found in in_windows.values())
    worse = [x for x in worst if x.subject not in whole or x.harm > whole[x.subject].harm]
    weights = dict.fromkeys(["qos Packet-ins", *(f"{x} packets" for x in critical)], _CRITICAL)
    # In a tie, a wait that ended follows what may have caused it, even if that is a window's.
    return sorted(
        [*whole.values(), *worse],
        key=lambda x: (-x.harm * weights.get(x.subject[1], 1), x.subject[0] == "held up"),
    )


_Found = Iterator[tuple[str, float, str]]


def _late(fates: Summary) -> int:
    if fates.get("deadline_ms") is None or not fates["offered"]:
        return 0
    return int(round(fates["miss_rate"] * fates["offered"]) - fates["dropped"])


def _unreachable(fates: Summary) -> _Found:
    if unreachable := fates.get("unreachable"):
        for why in unreachable["why"]:
            yield why, unreachable["count"] / fates["devices"], why


def _overload(fates: Summary, reasons: list[str], where: str) -> _Found:
    """It is the cause of what is turned away or delayed, so it comes before those."""
    for reason in reasons:
        turned_away = sum(fates["drops"].get(why.name.lower(), 0) for why in NO_ROOM)
        waited = fates["in_flight"] + fates["stuck"]["finished"]
        harmed = turned_away + _DELAYED * max(_late(fates), waited)
        harm = min(1, harmed / fates["offered"])
        yield "overload", harm, f"The network is overloaded{where}. {reason}."


def _losses(name: str, noun: str, fates: Summary, where: str) -> _Found:
    if fates["dropped"]:
        why = ", ".join(f"{n:,} {why.replace('_', ' ')}" for why, n in fates["drops"].items() if n)
        lost = f"{name} lost {fates['dropped']:,} of {fates['offered']:,} {noun}{where}"
        yield "loss", fates["loss_rate"], f"{lost}, or {percent(fates['loss_rate'], 3)} ({why})."


def _starved(name: str, fates: Summary, where: str) -> _Found:
    if (starved := fates.get("starved")) and starved["count"]:
        count, devices = starved["count"], fates["devices"]
        names = listed(starved["names"], count)
        words = (
            f"No {name} packet got through for {count:,} of {devices:,} devices{where}: {names}."
        )
        # Where loss is the cause, the loss says it better.
        lost = min(count / devices, fates["loss_rate"] or 0)
        yield "starved", max(lost, _DELAYED * count / devices), words


def _starved_receivers(name: str, fates: Summary, where: str) -> _Found:
    if (starved := fates.get("starved_receivers")) and (count := starved["count"]):
        names, share = listed(starved["names"], count), count / starved["of"]
        words = (
            f"No {name} packet reached {count:,} of {starved['of']:,} receivers{where}: {names}."
        )
        yield "starved receivers", max(min(share, fates["loss_rate"] or 0), _DELAYED * share), words


def _delays(what: str, fates: Summary, where: str) -> _Found:
    if fates.get("deadline_ms") is not None and fates["miss_rate"]:
        missed = f"{percent(fates['miss_rate'], 3)} of {what}{where} missed"
        words = f"{missed} their {format_time(round(fates['deadline_ms'] * MS))} deadline."
        yield "late", _DELAYED * _late(fates) / fates["offered"], words
    stuck = fates["stuck"]
    if stuck["finished"] and fates.get("deadline_ms") is None:  # or else they are told as late
        words = (
            f"{stuck['finished']:,} of {fates['offered']:,} {what}{where} were stuck for over "
            f"{stuck['after_ms']:,.0f} ms before they got through."
        )
        yield "held up", _DELAYED * stuck["finished"] / fates["offered"], words
    if stuck["in_flight"]:
        words = (
            f"{fates['in_flight']:,} {what}{where} were still in flight at the end, "
            f"the oldest for {fates['oldest_in_flight_ms']:,.0f} ms."
        )
        yield "stuck", _DELAYED * fates["in_flight"] / fates["offered"], words


def _carried_over(what: str, fates: Summary, window: str | None) -> _Found:
    old = fates["carried_over"]
    stuck = old["in_flight"] if old["oldest_in_flight_ms"] > fates["stuck"]["after_ms"] else 0
    ends = {
        "were then lost": old["dropped"],
        f"were still in flight at {'its' if window else 'the'} end "
        f"(the oldest for {old['oldest_in_flight_ms']:,.0f} ms)": stuck,
        "missed their deadline": old["late"],
    }
    if told := [f"{count:,} {end}" for end, count in ends.items() if count]:
        source = f"before window {window}" if window else "the warm-up"
        words = f"Of {old['count']:,} {what} left over from {source}, {' and '.join(told)}."
        harmed = old["dropped"] + _DELAYED * max(stuck, old["late"])
        yield "carried over", harmed / (old["count"] + fates["offered"]), words
