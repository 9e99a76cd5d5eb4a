"""Which settings can have no effect on a scenario's results, and why."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, get_args

from gridtick.models.radio.schedulers import SCHEDULERS
from gridtick.models.sdn.balancers import BALANCERS
from gridtick.models.sdn.balancers.paper import Learned
from gridtick.models.sdn.balancing import Balancer
from gridtick.models.units import NEVER
from gridtick.scenarios.checking import listed
from gridtick.scenarios.dotted import flattened
from gridtick.scenarios.inputs.sheets import Sheet
from gridtick.scenarios.inputs.sites import FORM, SiteRow, read_rows
from gridtick.scenarios.plugins import classes
from gridtick.scenarios.schema.agents import options_in, settings_in
from gridtick.scenarios.schema.grid import Grid
from gridtick.scenarios.schema.groups import Senders
from gridtick.scenarios.schema.radio import SMALL_CELL_M, Radio
from gridtick.scenarios.schema.sdn import Sdn
from gridtick.scenarios.schema.tables import RADIO_SIGNALS, Scenario, Signal, SignalName
from gridtick.scenarios.schema.values import as_list

NO_EFFECT = " no effect: "  # in each of `notes`
_SDN_SIGNALS = [name for name in get_args(SignalName) if name not in ("radio", *RADIO_SIGNALS)]
_NEVER_POLL = ("late-binding", "expected-delay", "jsq", "rl", "qs")
_RULE_KEYS = "sdn.idle_timeout sdn.hard_timeout"
_CONTROL_KEYS = (
    f"{_RULE_KEYS} sdn.install_rules sdn.hold_packets sdn.balancer sdn.policy sdn.service_rate "
    "sdn.service sdn.queue_limit sdn.controller_delay sdn.mind_service sdn.mind_queue sdn.weights "
    "sdn.controller_timeout sdn.switch_attempts sdn.workload signaling.controller signaling.poll"
)
#: Keys (as one text with spaces, unless a user's name is in them), and the reason.
_Idle = Iterator[tuple[str | list[str], str]]


def idle_settings(scenario: Scenario) -> dict[str, str]:
    """The reason for each dotted key, or table of keys, whether the scenario sets it or not."""
    return _Reading(scenario).idle


def why_idle(key: str, idle: Mapping[str, str]) -> str | None:
    """From `idle_settings`: the reason for that key, or for a table that holds it."""
    parts = key.split(".")
    tables = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    return next((idle[table] for table in tables if table in idle), None)


def notes(scenario: Scenario) -> list[str]:
    """Names those that differ from their defaults, since a run's scenario.toml spells out all."""
    reading, by_reason = _Reading(scenario), defaultdict(list)
    tree = scenario.model_dump(exclude_defaults=True, exclude={"sweep", "expect", "agents"})
    tree["agents"] = {
        name: settings_in(table).model_dump(include={"deadline", "preinstalled"}, exclude_none=True)
        for name, table in scenario.agents.items()
    }
    tree["policies"] = {name: _changed(name, x) for name, x in scenario.policies.items()}
    for key, value in flattened(tree, lambda table: "model" in table).items():
        reason = why_idle(key, reading.idle)
        if reason and key not in reading.in_layout and value != {"model": "none"}:
            by_reason[reason].append(key)
    return [
        f"{listed(keys)} {'have' if keys[1:] else 'has'}{NO_EFFECT}{reason}."
        for reason, keys in by_reason.items()
    ]


def _changed(policy: str, options: dict[str, Any]) -> dict[str, Any]:
    kind = (SCHEDULERS | BALANCERS).get(policy)
    if kind is None:  # a user's class
        return options
    return classes.options_of(kind).model_validate(options).model_dump(exclude_defaults=True)


def _rows(radio: Radio) -> dict[str, SiteRow]:
    """Those of its layout, by case-folded name."""
    if radio.layout is None:
        return {}
    try:
        return read_rows(Sheet(radio.layout, FORM), radio.devices, radio.timing)[0]
    except ValueError:  # building the scenario says what is wrong
        return {}


class _Reading:
    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        radio, sdn = scenario.radio, scenario.sdn
        self.targets = {event.target[0] for event in scenario.events.values()}
        self.rows = _rows(radio) if radio else {}
        self.tiers = Counter(row.kind for row in self.rows.values())
        #: Keys that need no note: they agree with the layout, or its own notes cover them.
        self.in_layout: set[str] = set()
        groups = radio.devices if radio else {}
        self.listed = len(self.rows) > self.tiers["enb"]  # nothing is generated
        self.sites = self.tiers["enb"] or (radio.sites if radio else 0)
        generated = self.sites * radio.small_cells if radio else 0
        self.cells = self.tiers["sbs"] if self.listed else generated
        self.groups = {
            name: group
            for name, group in groups.items()
            if (self.tiers[name] if self.listed else group.per_cell or group.count)
        }
        self.wired = {name: x for name, x in sdn.devices.items() if x.size} if sdn else {}
        self.talkers = scenario.talkers
        self.downlink = bool(self.talkers) or any(
            scenario.sent_to(name) or group.reply_bytes for name, group in self.groups.items()
        )
        self.parents = set(self._parents())
        self.idle: dict[str, str] = {}
        for keys, reason in (
            *(self._radio(radio) if radio else ()),
            *(self._places(radio) if radio else ()),
            *(self._sdn(sdn) if sdn else ()),
            *(self._controllers(scenario.grid) if scenario.grid else ()),
            *self._senders(),
            *self._signaling(),
            *self._policies(),
        ):
            for key in keys.split() if isinstance(keys, str) else keys:
                self.idle.setdefault(key, reason)
        self.idle |= dict(self._events())

    def _parents(self) -> Iterator[str]:
        """The kinds of base station that devices are attached to."""
        joins = {name: "enb" if x.on_enb(self.cells) else "sbs" for name, x in self.groups.items()}
        if not self.listed:
            yield from joins.values()
        for row in self.rows.values():
            if row.kind in joins:
                parent = self.rows.get(row.parent.casefold())
                yield parent.kind if parent else joins[row.kind]

    def _radio(self, radio: Radio) -> _Idle:
        if radio.timing == "paper":
            yield "radio.sr_period", "paper timing has no request occasions"
            yield "radio.mac", "paper timing has no HARQ, headers or processing times"
            yield (
                [f"radio.devices.{x}.resend" for x in radio.devices],
                "paper timing loses no block",
            )
            own = [f"radio.devices.{name}.idle_after" for name in radio.devices]
            yield ["radio.random_access", "radio.paging", *own], "paper timing has no idle devices"
        if all(group.resend is False for group in self.groups.values()):
            yield "radio.mac.rlc_resends", "every group has `resend = false`"
        if radio.timing != "nr":
            yield "radio.nr", "the timing is not nr"
        if radio.random_access.barring_factor == 1:
            yield "radio.random_access.barring_time", "a barring factor of 1 bars nobody"
        if all(self.scenario.idle_after_ns(name) == NEVER for name in self.groups):
            own = [f"radio.random_access.barring_{key}" for key in ("factor", "time")]
            yield own, "no device goes idle"
        for name, group in radio.devices.items():
            own = [f"radio.devices.{name}.{key}" for key in ("grant_period", "grant_bytes")]
            if radio.scheduler == "configured":
                yield [*own, f"radio.devices.{name}.access"], "the scheduler shares out the carrier"
            elif group.access != "configured":
                yield own, f"{name}'s access is not configured"
        tables = self.scenario.groups if self.talkers else {}
        if not any(x.critical for x in (*self._sending().values(), *tables.values())):
            yield "radio.queues", "no traffic is critical"
        if radio.scheduler == "configured":
            yield "radio.sr_period signaling.request.loss", "the scheduler takes no requests"
        if radio.channel.fading == "none":
            yield "radio.channel.fading_ttis", "there is no fading"
        if not self.downlink:
            own = ["radio.downlink_scheduler", "radio.channel.enb_power_dbm", "radio.paging"]
            yield [*own, "radio.mac.silent_blocks"], "nothing is sent to a device"
        if not self.cells:
            keys = (
                "radio.backhaul radio.backhaul_latency radio.backhaul_mbps radio.sbs_queue "
                "radio.positions.sbs_gap_m "
                "radio.channel.sbs_power_dbm radio.channel.backhaul_penetration_db "
                "policies.central.reuse_m"
            )
            yield keys, "there are no small cells"
        if radio.backhaul == "radio":
            yield "radio.backhaul_latency radio.backhaul_mbps", "the backhaul is not wired"
            return
        channel = ["backhaul_penetration_db"]
        channel += [] if "enb" in self.parents else ["enb_antenna_dbi", "enb_power_dbm"]
        channel += [] if self.downlink else ["sbs_power_dbm"]
        yield [f"radio.channel.{x}" for x in channel], "the backhaul is wired"
        if not radio.backhaul_mbps and not any(x.mbps for x in self.scenario.events.values()):
            yield "radio.sbs_queue", "the backhaul is wired"

    def _places(self, radio: Radio) -> _Idle:
        sites, cells, ring_m = self.sites, self.cells, radio.positions.device_m
        if ring_m == SMALL_CELL_M:  # the scenario.toml of an older run spells it out
            self.in_layout.add("radio.positions.device_m")
        if self.rows:
            yield "radio.sites radio.site_spacing_m", "the layout lists the radios"
            self.in_layout |= {"radio.sites"} if sites == radio.sites else set()
        if self.listed:
            counts = [
                f"radio.devices.{x}.{key}" for x in radio.devices for key in ("per_cell", "count")
            ]
            yield ["radio.small_cells", "radio.positions", *counts], "the layout lists the radios"
            self.in_layout |= {
                *counts,
                *["radio.small_cells"] * (cells == sites * radio.small_cells),
            }
            choosing = {row.kind for row in self.rows.values() if not row.parent}
            keys = [f"radio.devices.{x}.attach" for x in radio.devices if x not in choosing]
            yield keys, "the layout names each device's parent"
        if sites == 1:
            yield "radio.site_spacing_m radio.channel.interference_floor_db", "there is one site"
        if cells == sites:
            yield "radio.positions.sbs_gap_m", "each site has one small cell"
        if cells == 1:
            yield "policies.central.reuse_m", "there is one small cell"
        if cells == 1 and radio.backhaul == "wired" and "enb" not in self.parents:
            yield "radio.positions.sbs_m", "the one small cell is wired"
        if not cells and ring_m:
            yield "radio.positions.sbs_m", "there are no small cells"
        if cells and "sbs" not in self.parents:
            yield "radio.positions.device_m", "no device is in a small cell, and `sbs_m` places all"

    def _controllers(self, grid: Grid) -> _Idle:
        for name, table in (("secondary", grid.secondary), ("shedding", grid.shedding)):
            if table.control == "none":
                keys = [f"grid.{name}.{key}" for key, _ in table if key != "control"]
                yield keys, f"grid.{name}.control is none"
            elif not self.scenario.sdn:
                yield f"grid.{name}.preinstalled", "there is no SDN"
        if grid.secondary.control == "central":
            yield "grid.secondary.coupling grid.secondary.neighbours", "the control is central"
        if not grid.mains.on:
            yield "grid.secondary.voltage_gain", "the mains is on no device"

    def _sending(self) -> dict[str, Senders]:
        tables = {**self.groups, **self.wired, **self.scenario.centre.commands}
        return {n: x for n, x in tables.items() if x.traffic.model != "none" or n in self.targets}

    def _preinstalled(self) -> list[bool]:
        ours = [table.preinstalled for table in self._sending().values()]
        return ours + [bool(table.preinstalled) for table in self.talkers.values()]

    def _senders(self) -> _Idle:
        scenario, sending = self.scenario, self._sending()
        tables = {
            "radio.devices": scenario.radio.devices if scenario.radio else (),
            "sdn.devices": scenario.sdn.devices if scenario.sdn else (),
            "centre.commands": scenario.centre.commands,
        }
        for table, names in tables.items():
            for name in names:
                key = f"{table}.{name}"
                if name not in (*self.groups, *self.wired, *scenario.centre.commands):
                    keys = ("traffic", "critical", "deadline", "preinstalled", "to", "reply_bytes")
                    idle = [f"{key}.{each}" for each in (*keys, "attach")]
                    self.in_layout.update(idle if self.listed else ())
                    yield idle, f"{name} has no devices"
                elif name not in sending:
                    for setting in ("deadline", "preinstalled"):
                        yield [f"{key}.{setting}"], self._why_silent(name, setting)
                elif not scenario.sdn:
                    yield [f"{key}.preinstalled"], "there is no SDN"
        for name, agent in scenario.agents.items():
            own = [x for x in ("deadline", "preinstalled") if x not in options_in(agent)]
            if name not in self.talkers:
                yield [f"agents.{name}.{x}" for x in own], f"{name} talks to nobody by the network"
            elif not scenario.sdn and "preinstalled" in own:
                yield [f"agents.{name}.preinstalled"], "there is no SDN"
        if scenario.helics and not scenario.sdn:
            own = [f"helics.endpoints.{name}.preinstalled" for name in scenario.helics.endpoints]
            yield own, "there is no SDN"
        if not scenario.sdn and not self.downlink:
            yield "centre.latency", "there is no centre, so packets end at the eNB"
        elif not scenario.radio and not self.wired:
            yield "centre.latency", "there are no devices, so no packet is carried"

    def _why_silent(self, group: str, setting: str) -> str:
        """A group's settings do not cover the packets of the applications on its devices."""
        scenario, keys = self.scenario, dict[str, None]()
        for name, table in self.talkers.items():
            if not any(self._may_be_of(group, device) for device in as_list(table.on or [])):
                continue
            if name in scenario.agents or (scenario.helics and name in scenario.helics.endpoints):
                keys[f"{scenario.key_of_application(name)}.{setting}"] = None
            elif setting == "preinstalled":  # of one of the grid's controllers
                keys[f"grid.{'shedding' if 'shedding' in name else 'secondary'}.{setting}"] = None
        if not keys:
            return f"{group} sends nothing"
        return f"{group} has no traffic of its own; for an application's, set {listed([*keys])}"

    def _may_be_of(self, group: str, device: str) -> bool:
        """Whether that name, as in `on`, could be of the group or of one of its devices."""
        if row := self.rows.get(device.casefold()):
            return row.kind == group
        stem = device.rpartition("-")[0]  # a generated radio is device-N, whatever its group
        return group in (device, stem) or (stem == "device" and group in self.groups)

    def _sdn(self, sdn: Sdn) -> _Idle:
        scenario = self.scenario
        failures = [event.target for event in scenario.events.values() if event.do == "fail"]
        if not (sdn.flows.rate or sdn.flows.bursts or "flows" in self.targets):
            yield "sdn.flows.qos_share", "no flows come from outside"
            ruled = all(self._preinstalled())
            if ruled and not failures and not sdn.openflow:
                yield _CONTROL_KEYS, "no switch ever sends a Packet-in"
        if sdn.topology:
            yield "sdn.switches", "the topology gives the switches"
        else:
            keys = "sdn.places.mind sdn.places.standby sdn.places.controllers"
            yield keys, "without a topology, control messages take the same time from any switch"
        if not any(self._preinstalled()):
            yield "sdn.backup_paths", "no flow is preinstalled"
        if not sdn.topology:
            yield "sdn.topology_speeds", "there is no topology"
        changed = any(event.mbps for event in scenario.events.values())
        speeds = sdn.topology and sdn.topology_speeds is not False
        if not (sdn.link_mbps or speeds or changed or any(x.mbps for x in self.wired.values())):
            yield "sdn.queues sdn.link_buffer", "no link has a rate"
        if not scenario.radio and self.wired:
            yield "sdn.places.enbs", "there are no eNBs"
        elif not scenario.radio:
            keys = f"{_RULE_KEYS} sdn.hold_packets sdn.places.enbs sdn.link_mbps"
            keys += "" if sdn.topology else " sdn.link_latency sdn.places.centre"
            yield keys, "there are no devices, so no packet is carried"
        if not sdn.standby_mind:
            keys = "sdn.heartbeat_period sdn.heartbeat_misses sdn.places.standby"
            yield f"{keys} signaling.heartbeat", "there is no standby mind"
        if len(sdn.real) == sdn.controllers:
            yield f"{_RULE_KEYS} sdn.install_rules sdn.service", "every controller is real"
        if not sdn.install_rules:
            yield _RULE_KEYS, "no rules are installed"
        # With a topology, any name may be a switch's label.
        if not any(sdn.topology or all(x.startswith("switch-") for x in ends) for ends in failures):
            yield "sdn.port_timeout", "no switch fails, nor a link between two"
        balancer = classes.find(sdn.balancer, BALANCERS, Balancer)
        if balancer.strict:
            yield "sdn.weights", "the balancer always serves QoS first"
        if not issubclass(balancer, Learned):
            yield "sdn.policy", "the balancer is not rl"
        elif sdn.policy:
            yield "policies.rl", "sdn.policy has been trained already"
        if sdn.balancer in _NEVER_POLL:
            yield "signaling.poll", "the balancer never polls"
        links = ["controller"] if sdn.balancer in _NEVER_POLL else ["controller", "poll"]
        if all(self._signal(name).latency is not None for name in links):
            yield "sdn.controller_delay", "[signaling] sets that latency"

    def _signal(self, name: Any) -> Signal:
        return self.scenario.signaling.get(name, Signal())

    def _signaling(self) -> _Idle:
        if not self.scenario.radio:
            yield [f"signaling.{x}" for x in ("radio", *RADIO_SIGNALS)], "there is no radio network"
        if not self.scenario.sdn:
            yield [f"signaling.{name}" for name in _SDN_SIGNALS], "there is no SDN"
        for key in Signal.model_fields:
            if all(getattr(self._signal(name), key) is not None for name in RADIO_SIGNALS):
                yield f"signaling.radio.{key}", "each of the four messages has its own"

    def _policies(self) -> _Idle:
        radio, sdn, policies = self.scenario.radio, self.scenario.sdn, self.scenario.policies
        names = [
            radio.scheduler if radio else None,
            radio.downlink_scheduler if radio and self.downlink else None,
            sdn.balancer if sdn else None,
        ]
        used = {name.rpartition(":")[2] for name in names if name}
        for name in {*SCHEDULERS, *BALANCERS, *policies} - used:
            yield [f"policies.{name}"], f"{name} is not in use"
        if policies.get("dmq", {}).get("explore_ttis") is not None:
            yield "policies.dmq.epsilon", "`explore_ttis` says when to explore"

    def _events(self) -> Iterator[tuple[str, str]]:
        events = self.scenario.events
        failed_ns = min((x.at for x in events.values() if x.do == "fail"), default=None)
        for name, event in events.items():
            if event.do == "restore" and (failed_ns is None or event.at < failed_ns):
                # On a grid's equipment, it also closes what is open or has tripped.
                if self.scenario.grid and self.scenario.grid.may_name(event.target):
                    continue
                yield f"events.{name}", "nothing has failed by then"
            elif event.do == "burst" and (event.packets or 1) == 1:
                yield f"events.{name}.gap", "the burst has one packet"
            elif (
                event.do == "change" and event.target == ["poll"] and "signaling.poll" in self.idle
            ):
                yield f"events.{name}", self.idle["signaling.poll"]
