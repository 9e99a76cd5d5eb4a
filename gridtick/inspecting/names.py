"""The names by which a command can be asked about a run's agents."""

from collections import Counter

from gridtick.inspecting.facts import radios, wired_devices
from gridtick.recording.result import Result


def own_names(result: Result) -> dict[str, str]:
    """Each agent's, by that or by GROUP-N, as in meter-3. An agent's own name wins."""
    layout, sdn = list(radios(result)), result.scenario.get("sdn")
    seen: Counter[str] = Counter()
    own = {}
    for radio in layout:
        own[f"{radio.kind}-{seen[radio.kind]}"] = radio.name
        seen[radio.kind] += 1
    counts = {"medium": seen["enb"]}
    names = {"centre", *(radio.name for radio in layout), *result.scenario.get("agents", ())}
    if sdn:
        counts |= {"switch": result.summary["run"]["switches"], "controller": sdn["controllers"]}
        names |= {"mind", "standby"} if sdn.get("standby_mind") else {"mind"}
        names |= {*wired_devices(result)}
    names |= {f"{kind}-{n}" for kind, count in counts.items() for n in range(count)}
    return own | {name: name for name in names}
