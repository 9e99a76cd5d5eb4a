"""Who sends what to whom: traffic sources, with the script's changes and bursts built in."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gridtick.actors.radio.nodes import Device
from gridtick.models.errors import InputError
from gridtick.models.random import Ints, array_stream
from gridtick.models.traffic.arrivals import OnOff, Poisson, Replay, Traffic
from gridtick.models.traffic.schedule import Schedule
from gridtick.models.units import NEVER, SECOND
from gridtick.scenarios.build.radio import RadioNetwork
from gridtick.scenarios.checking import suggest
from gridtick.scenarios.schema import traffic
from gridtick.scenarios.schema.tables import Event, Flows, Scenario, Senders

BURST_BYTES = 100
FIRST_PACKET_BYTES = 64  # of a flow from outside


class Stream(NamedTuple):
    """A group's traffic, before it is built. None stands for the control centre."""

    name: str
    table: Senders
    pairs: list[tuple[Device | None, Device | None]]
    answers: int | None = None  # for replies: their size


def streams_of(scenario: Scenario, net: RadioNetwork) -> list[Stream]:
    groups = scenario.radio.devices if scenario.radio else {}

    def members(key: str, name: str) -> list[Device]:
        if name not in groups:
            raise InputError(f"{key}.to: {name!r} is not a device group{suggest(name, groups)}")
        if not net.devices[name]:
            raise InputError(f"{key}.to: the group {name!r} has no devices")
        return net.devices[name]

    streams = []
    for name, group in groups.items():
        devices = net.devices[name]
        if group.to is None:
            streams.append(Stream(name, group, [(device, None) for device in devices]))
        else:
            targets = members(f"radio.devices.{name}", group.to)
            shift = group.to == name  # within a group, each sends to the next
            ends = (targets[(number + shift) % len(targets)] for number in range(len(devices)))
            streams.append(Stream(name, group, list(zip(devices, ends, strict=True))))
        if group.reply_bytes:
            back: list[tuple[Device | None, Device | None]] = [(None, each) for each in devices]
            streams.append(Stream(f"{name}-reply", group, back, group.reply_bytes))
    for name, command in scenario.centre.commands.items():
        targets = members(f"centre.commands.{name}", command.to)
        streams.append(Stream(name, command, [(None, device) for device in targets]))
    names = [stream.name for stream in streams]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"two kinds of traffic are named {name!r}; rename one")
    return streams


def events_for(scenario: Scenario, target: str) -> list[Event]:
    chosen = (event for event in scenario.events.values() if event.target == [target])
    return sorted(chosen, key=lambda event: event.at)


@lru_cache(maxsize=16)
def _burst_arrays(packets: range, gap_ns: int, size: int) -> tuple[Ints, Ints]:
    """Cached, so that a group's senders share them and memory does not grow with the group."""
    times_ns = np.arange(packets.start, packets.stop, packets.step) * gap_ns
    return times_ns, np.full(len(times_ns), size)


def _burst(event: Event, first: int = 0, step: int = 1) -> tuple[Traffic, int]:
    packets = range(first, event.packets or 1, step)
    arrays = _burst_arrays(packets, event.gap or 0, event.bytes or BURST_BYTES)
    return Replay(event.at, *arrays), NEVER


def schedule(seed: int, key: str, table: Senders, events: list[Event]) -> Schedule:
    """One sender's. `key` is its stable name."""
    phases = [(0, table.traffic), *((event.at, event.traffic) for event in events if event.traffic)]
    stops_ns = [*(start_ns for start_ns, _ in phases[1:]), NEVER]
    models = [
        (traffic.make(setting, array_stream(seed, key, "traffic", start_ns), start_ns), stop_ns)
        for (start_ns, setting), stop_ns in zip(phases, stops_ns, strict=True)
    ]
    return Schedule(models + [_burst(event) for event in events if event.do == "burst"])


def flow_model(
    flows: Flows, rate: float, rng: np.random.Generator, start_ns: int
) -> Poisson | OnOff:
    """New flows at the whole network, at `rate` a second between any bursts."""
    gap_ns = int(SECOND / max(rate, 1e-7))
    model: Poisson | OnOff
    if flows.bursts:
        model = OnOff(rng, start_ns)
        model.length, model.burst_length = flows.bursts.pause, flows.bursts.length
        model.burst_gap = int(SECOND / flows.bursts.rate)
    else:
        model = Poisson(rng, start_ns)
    model.gap, model.bytes = gap_ns, FIRST_PACKET_BYTES
    return model


def flow_schedule(scenario: Scenario, flows: Flows, switch: int, switches: int) -> Schedule:
    """One switch's share of `sdn.flows`."""
    events = events_for(scenario, "flows")
    phases = [
        (0, flows.rate),
        *((event.at, event.rate) for event in events if event.rate is not None),
    ]
    stops_ns = [*(start_ns for start_ns, _ in phases[1:]), NEVER]
    models: list[tuple[Traffic, int]] = []
    for (start_ns, rate), stop_ns in zip(phases, stops_ns, strict=True):
        if rate or flows.bursts:
            model = flow_model(
                flows, rate, array_stream(scenario.seed, switch, "flows", start_ns), start_ns
            )
            if isinstance(model, OnOff):
                # The stays come from one stream, so that all switches burst together.
                model.stays = array_stream(scenario.seed, "bursts", start_ns)
                model.burst_gap *= switches
            model.gap = min(model.gap * switches, NEVER >> 8)
            models.append((model, stop_ns))
    return Schedule(models + [_burst(e, switch, switches) for e in events if e.do == "burst"])
