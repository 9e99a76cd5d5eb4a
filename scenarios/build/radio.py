"""Builds the radio network's agents."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import dist
from random import Random

import numpy as np

from gridtick.actors.hosting.placement import Affinity
from gridtick.actors.kernel.agent import Link
from gridtick.actors.radio.central import Coordinator, Forwarder, Ward
from gridtick.actors.radio.downlink import Downlink, Listener
from gridtick.actors.radio.lte_reception import LteReception
from gridtick.actors.radio.lte_uplink import LteUplink
from gridtick.actors.radio.medium import Medium
from gridtick.actors.radio.nodes import BaseStation, Device, Enb, Node, SmallCell
from gridtick.actors.radio.reception import PaperReception
from gridtick.actors.radio.standing import Renewer, StandingLteUplink, StandingPaperUplink
from gridtick.actors.radio.station import Rhythm
from gridtick.actors.radio.stream import OwnLink, Sender
from gridtick.actors.radio.uplink import PaperUplink, Timing, Uplink, UplinkLinks
from gridtick.models import random
from gridtick.models.errors import InputError
from gridtick.models.radio import lte
from gridtick.models.radio.channel import Stations
from gridtick.models.radio.schedulers import SCHEDULERS
from gridtick.models.radio.scheduling import Cell, DownlinkUser, LteUser, Scheduler, User
from gridtick.models.units import MS, TTI_NS
from gridtick.protocol import stamps
from gridtick.protocol.messages import Carrier
from gridtick.scenarios.build import air, layout, sites
from gridtick.scenarios.build.layout import Transceiver
from gridtick.scenarios.build.plan import LayoutRow, Plan
from gridtick.scenarios.inputs.scheduler_tables import SavedTables
from gridtick.scenarios.plugins import classes
from gridtick.scenarios.schema import traffic
from gridtick.scenarios.schema.loading import policy_of
from gridtick.scenarios.schema.tables import Radio, SignalName

LTE_CSI_PERIOD_NS = 40 * MS  # our assumption; one of the periods of TS 36.213 table 7.2.2-1A

#: By whether the timing is LTE's, and whether its grants are standing.
_UPLINKS: dict[tuple[bool, bool], type[Uplink]] = {
    (False, False): PaperUplink,
    (False, True): StandingPaperUplink,
    (True, False): LteUplink,
    (True, True): StandingLteUplink,
}


def signal_ns(radio: Radio) -> int:
    """What a control message takes over the air, unless [signaling] says otherwise."""
    return TTI_NS if radio.timing == "lte" else TTI_NS // 2


@dataclass
class RadioNetwork:
    media: list[Medium] = field(default_factory=list)
    enbs: list[Enb] = field(default_factory=list)
    places: dict[int, Transceiver] = field(default_factory=dict)  # by agent id
    children: dict[int, list[Node]] = field(default_factory=lambda: defaultdict(list))
    devices: dict[str, list[Device]] = field(default_factory=lambda: defaultdict(list))
    site_of: dict[int, int] = field(default_factory=dict)

    def leaves(self, node: Node) -> Iterator[Device]:
        if isinstance(node, Device):
            yield node
        for child in self.children.get(node.id, ()):
            yield from self.leaves(child)


class RadioBuilder:
    def __init__(self, plan: Plan, radio: Radio) -> None:
        self.plan = plan
        self.radio = radio
        self.seed = plan.scenario.seed
        self.lte = radio.timing == "lte"
        self.saved = SavedTables(radio.policy) if radio.policy else None
        self.net = RadioNetwork()
        self.cells: list[list[SmallCell]] = []  # by site
        self.to_air: dict[int, Link] = {}
        if radio.rb_groups > radio.channel.resource_blocks:
            raise InputError(
                f"radio.rb_groups: {radio.rb_groups} is more than the "
                f"{radio.channel.resource_blocks} resource blocks of this bandwidth"
            )
        self.policies = {
            name: policy_of(plan.scenario, name, SCHEDULERS, Scheduler)
            for name in (radio.scheduler, radio.downlink_scheduler or radio.scheduler)
        }
        for kind, _ in self.policies.values():
            plan.uses(kind)
        if radio.layout is None:
            enbs = layout.generate(radio, self.seed)
        else:
            enbs, notes = sites.read(radio, radio.layout, self.seed)
            plan.notes += notes
        self._add_agents(enbs)

    def _add_agents(self, enbs: list[Transceiver]) -> None:
        plan, net, radio = self.plan, self.net, self.radio
        rates = {name: traffic.packets_per_second(g.traffic) for name, g in radio.devices.items()}
        for site, top in enumerate(enbs):
            medium = plan.add(Medium(*plan.identity(f"medium-{site}")), Affinity(site, None, 5000))
            medium.group_bytes = air.group_bytes(radio)
            medium.fading_ttis = radio.channel.fading_ttis * (radio.channel.fading == "rayleigh")
            net.media.append(medium)
            enb = plan.add(Enb(*plan.identity(top.name)), Affinity(site, None, 2000))
            net.enbs.append(enb)
            self._note(enb, top, None, site)
            self.cells.append([])
            for middle in top.children:
                cell = SmallCell(*plan.identity(middle.name))
                self._note(plan.add(cell, Affinity(site, cell.id, 1000)), middle, enb, site)
                self.cells[site].append(cell)
                for place in middle.children:
                    affinity = Affinity(site, cell.id, 6 * min(rates[place.kind], 500))
                    device = plan.add(Device(*plan.identity(place.name)), affinity)
                    self._note(device, place, cell, site)
                    net.devices[place.kind].append(device)

    def _note(self, node: Node, place: Transceiver, parent: Node | None, site: int) -> None:
        self.net.places[node.id] = place
        self.net.site_of[node.id] = site
        self.plan.layout.append(
            LayoutRow(node.name, place.kind, parent.name if parent else "", *place.xy_m)
        )
        if parent:
            self.net.children[parent.id].append(node)

    def _stations(self, nodes: Sequence[Node]) -> Stations:
        places = [self.net.places[node.id] for node in nodes]
        return Stations(
            np.array([node.id for node in nodes], np.int64),
            np.array([place.xy_m for place in places]),
            np.array([random.key(self.seed, place.key) for place in places], np.uint64),
        )

    def connect(self, receivers: set[int]) -> None:
        """Makes the links. Only `receivers`, and the base stations above them, get a downlink."""
        net, radio = self.net, self.radio
        enbs = [self._stations([enb]) for enb in net.enbs]
        cells = [self._stations(site) for site in self.cells]
        devices = [self._stations(list(net.leaves(enb))) for enb in net.enbs]
        carriers = [(Carrier.ACCESS, devices, cells)]
        if radio.backhaul == "radio":
            carriers.append((Carrier.BACKHAUL, cells, enbs))
        if receivers:
            carriers += [(Carrier(carrier + 2), down, up) for carrier, up, down in carriers]
        for carrier, senders, listeners in carriers:
            air.add_carrier(radio, carrier, net.media, senders, listeners)
        for medium, enb, site in zip(net.media, net.enbs, self.cells, strict=True):
            for cell in site:
                self._uplinks(medium, cell, Carrier.ACCESS)
                self._downlinks(medium, cell, Carrier.DOWN_ACCESS, receivers)
            if radio.backhaul == "radio":
                self._uplinks(medium, enb, Carrier.BACKHAUL)
                self._downlinks(medium, enb, Carrier.DOWN_BACKHAUL, receivers)
                continue
            for cell in site:
                cell.wire = cell.connect(enb.id, "wire", radio.backhaul_latency)
                if cell.downlink:
                    down = enb.connect(cell.id, "wire", radio.backhaul_latency)
                    enb.wired |= dict.fromkeys(cell.downlink.routes, down)

    def _over_the_air(self, medium: Medium, sender: Node, receiver: Node) -> Link:
        leg_ns = (TTI_NS - medium.exchange_ns) // 2
        if receiver.id not in medium.receivers:
            medium.receivers[receiver.id] = medium.connect(receiver.id, "air", leg_ns)
        if sender.id not in self.to_air:
            self.to_air[sender.id] = sender.connect(medium.id, "air", leg_ns)
        return self.to_air[sender.id]

    def _signal(self, sender: Node, receiver: Node, kind: SignalName) -> Link:
        return self.plan.signal(sender, receiver, kind, signal_ns(self.radio))

    def _slowest_ns(self, *kinds: SignalName) -> int:
        return sum(self.plan.slowest_ns(kind, signal_ns(self.radio)) for kind in kinds)

    def _own_link(self, medium: Medium, carrier: Carrier, sender: Node, receiver: Node) -> OwnLink:
        snr_db = air.snr_db(medium, carrier, sender.id, receiver.id)
        return OwnLink(
            int(carrier), receiver.id, snr_db, medium.group_bytes, medium.fading_ttis > 0
        )

    def _cell(self, station: Node, nodes: list[Node], carrier: Carrier) -> Cell:
        radio, rbs = self.radio, air.rbs_per_group(self.radio)
        down = carrier >= Carrier.DOWN_ACCESS
        user = DownlinkUser if down else LteUser if self.lte else User
        size = rbs * lte.SYMBOLS_PER_RB / 8 if user is LteUser else air.group_bytes(radio)
        users = tuple(user(index, self._critical(node), size) for index, node in enumerate(nodes))
        frame = (1, 0) if user is LteUser else (2, int(isinstance(station, SmallCell)))
        return Cell(station.name, users, radio.rb_groups, rbs, *frame)

    def _scheduler(self, name: str, station: Node, cell: Cell, purpose: str) -> Scheduler:
        kind, options = self.policies[name]
        rng = random.scalar_stream(self.seed, self.net.places[station.id].key, purpose)
        with classes.blamed(kind):
            scheduler = kind(cell, rng)
        classes.set_up(scheduler, options)
        self.plan.check_state(scheduler)
        return scheduler

    def _uplink_scheduler(self, station: Node, nodes: list[Node], carrier: Carrier) -> Scheduler:
        cell = self._cell(station, nodes, carrier)
        scheduler = self._scheduler(self.radio.scheduler, station, cell, "scheduler")
        if self.saved:
            self.saved.load_into(scheduler)
        if not scheduler.central or carrier is Carrier.BACKHAUL:
            return scheduler
        enb = self.net.enbs[self.net.site_of[station.id]]
        if enb.coordinator is None:
            patience_ns = self.radio.retry + self._slowest_ns("request", "grant")
            enb.coordinator = Coordinator(enb, patience_ns)
        for id, ward in enb.coordinator.wards.items():
            distance_m = dist(self.net.places[id].xy_m, self.net.places[station.id].xy_m)
            ward.scheduler.others.append((distance_m, scheduler))
            scheduler.others.append((distance_m, ward.scheduler))
        enb.coordinator.wards[station.id] = Ward(scheduler, self._signal(enb, station, "grant"))
        forwarder = Forwarder(self._cell(station, nodes, carrier), Random(0))
        forwarder.connect(self._signal(station, enb, "request"))
        return forwarder

    def _critical(self, node: Node) -> bool:
        kinds = (self.net.places[device.id].kind for device in self.net.leaves(node))
        return any(self.radio.devices[kind].critical for kind in kinds)

    def _uplinks(self, medium: Medium, station: SmallCell | Enb, carrier: Carrier) -> None:
        radio, nodes = self.radio, self.net.children[station.id]
        if not nodes:
            return
        access = carrier is Carrier.ACCESS
        hop = stamps.ACCESS if access else stamps.BACKHAUL
        asks_ns = 0 if access else TTI_NS  # the TTI before the tier's subframe
        scheduler = self._uplink_scheduler(station, nodes, carrier)
        rhythm = Rhythm(TTI_NS, 0) if self.lte else Rhythm(2 * TTI_NS, asks_ns + TTI_NS // 2)
        kind = LteReception if self.lte else PaperReception
        station.reception = kind(station, scheduler, rhythm, hop, station.from_below)
        patience_ns = radio.retry + self._slowest_ns("request", "grant", "feedback")
        csi_ns = LTE_CSI_PERIOD_NS * self.lte if radio.csi_period is None else radio.csi_period
        limit = radio.device_queue if access else radio.sbs_queue
        for index, node in enumerate(nodes):
            links = UplinkLinks(
                self._over_the_air(medium, node, station),
                self._signal(node, station, "request"),
                self._signal(node, station, "csi"),
            )
            feedback = self._signal(station, node, "feedback")
            grants, standing = self._signal(station, node, "grant"), scheduler.standing
            renewer = Renewer(grants, standing[index]) if standing else None
            station.reception.attach(node.id, renewer or grants, feedback)
            own = self._own_link(medium, carrier, node, station)
            if self.lte:
                links.request.air_bits = feedback.air_bits = 1
                phase_ns = index * TTI_NS % radio.sr_period
                timing = Timing(radio.sr_period, phase_ns, patience_ns, csi_ns)
            else:
                timing = Timing(2 * TTI_NS, asks_ns, patience_ns, csi_ns)
            node.uplink = _UPLINKS[self.lte, bool(standing)](node, links, own, limit, timing, hop)

    def _downlinks(
        self, medium: Medium, station: BaseStation, carrier: Carrier, receivers: set[int]
    ) -> None:
        radio, net = self.radio, self.net
        reached = {
            node: ids
            for node in net.children[station.id]
            if receivers and (ids := [d.id for d in net.leaves(node) if d.id in receivers])
        }
        if not reached:
            return
        access = carrier is Carrier.DOWN_ACCESS
        hop = stamps.DOWN_ACCESS if access else stamps.DOWN_BACKHAUL
        name = radio.downlink_scheduler or radio.scheduler
        scheduler = self._scheduler(
            name, station, self._cell(station, list(reached), carrier), "downlink"
        )
        rhythm = Rhythm(2 * TTI_NS, TTI_NS if access else 0)
        patience_ns = radio.retry + self._slowest_ns("feedback")
        station.downlink = Downlink(station, scheduler, rhythm, hop, patience_ns)
        limit = radio.device_queue if access else radio.sbs_queue
        for node, ids in reached.items():
            own = self._own_link(medium, carrier, station, node)
            station.downlink.attach(
                Sender(station, self._over_the_air(medium, station, node), own, limit), ids
            )
            feedback, csi = (
                self._signal(node, station, "feedback"),
                self._signal(node, station, "csi"),
            )
            node.listener = Listener(node, feedback, csi, own.snr_db, hop, node.from_above)
