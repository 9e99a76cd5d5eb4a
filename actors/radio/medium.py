"""The air of one eNB site."""

from dataclasses import dataclass, field

import numpy as np

from gridtick.actors.kernel.agent import Agent, Link
from gridtick.models.errors import CausalityError
from gridtick.models.radio import channel
from gridtick.models.random import Floats, Ints, Keys
from gridtick.models.units import TTI_NS
from gridtick.protocol.messages import Block, Carrier, DownlinkBlock, Interference, Transmission


@dataclass
class Band:
    """One carrier at one site: what can be heard here, and where this site can be heard."""

    senders: Ints  # ids, ascending: this site's and its neighbours'
    columns: dict[int, int]  # by receiver id
    snr: Floats  # [sender, receiver], linear, with the sender's power on one group
    sender_keys: Keys
    receiver_keys: Keys
    split: bool  # whether a sender splits its power over the groups that it holds
    subframe: int | None  # with interleaving, the parity of the TTIs that this tier may use
    neighbours: list[tuple[Link, frozenset[int]]] = field(default_factory=list)  # whom each hears
    heard: list[tuple[int, Transmission]] = field(default_factory=list)
    causes: list[int] = field(default_factory=list)  # the message id of each
    foreign: list[Interference] = field(default_factory=list)

    def signals(self, carrier: int) -> Interference:
        signals = Interference(carrier, [], [], [])
        for sender, transmission in self.heard:
            count = len(transmission.groups)
            signals.groups += transmission.groups
            signals.senders += [sender] * count
            signals.shares += [count if self.split else 1] * count
        return signals


class Medium(Agent):
    """Hears each transmission partway through its TTI, and delivers it at the TTI's end.

    With neighbours, it spends `exchange_ns` in between telling them who is sending, in one
    message each, so that its cost does not grow with their traffic.
    """

    def __init__(self, id: int, name: str, seed: int) -> None:
        super().__init__(id, name, seed)
        self.bands: dict[int, Band] = {}
        self.receivers: dict[int, Link] = {}
        self.cuts: set[tuple[int, int]] = set()
        self.group_bytes = 0.0
        self.exchange_ns = 0
        self.fading_ttis = 0  # the length of a fading block; 0: no fading
        self.handlers |= {
            Transmission: self.on_transmission,
            Interference: self.on_interference,
            "exchange": self.on_exchange,
            "deliver": self.on_deliver,
            "cut": self.on_cut,
        }

    def on_cut(self, now: int, data: tuple[int, int, bool]) -> None:
        one, other, cut = data
        pairs = {(one, other), (other, one)}
        self.cuts = self.cuts | pairs if cut else self.cuts - pairs

    def on_transmission(self, now: int, sender: int, transmission: Transmission) -> None:
        band = self.bands[transmission.carrier]
        tti = transmission.tti
        if tti != now // TTI_NS or band.subframe == 1 - tti % 2:
            raise CausalityError(f"agent {sender} sent for TTI {tti}, out of its subframe")
        if not band.heard:
            if band.neighbours:
                self.set_timer(now, "exchange", transmission.carrier)
            self.set_timer(now + self.exchange_ns, "deliver", transmission.carrier)
        band.heard.append((sender, transmission))
        band.causes.append(self.kernel.cause)

    def on_exchange(self, now: int, carrier: int) -> None:
        band = self.bands[carrier]
        signals = band.signals(carrier)
        for link, audible in band.neighbours:
            if not audible.isdisjoint(signals.senders):
                link.send(signals)

    def on_interference(self, now: int, sender: int, signals: Interference) -> None:
        band = self.bands[signals.carrier]
        if band.heard:
            band.foreign.append(signals)

    def on_deliver(self, now: int, carrier: int) -> None:
        band = self.bands[carrier]
        kind = DownlinkBlock if carrier >= Carrier.DOWN_ACCESS else Block
        counts, sinrs_db, capacities = self._receive(band, carrier, now // TTI_NS)
        cuts, receivers = self.cuts, self.receivers
        for (sender, sent), self.kernel.cause, count, sinr_db, capacity in zip(
            band.heard, band.causes, counts, sinrs_db, capacities, strict=True
        ):
            if not cuts or (sender, sent.receiver) not in cuts:
                receivers[sent.receiver].send(
                    kind(
                        sender, sent.tti, count, sinr_db, capacity, sent.start, sent.end,
                        sent.first_end, sent.packets, sent.buffer_index,
                    )
                )  # fmt: skip
        band.heard, band.causes, band.foreign = [], [], []

    def _receive(
        self, band: Band, carrier: int, tti: int
    ) -> tuple[list[int], list[float], list[int]]:
        """Each transmission's number of groups, effective SINR, and the bytes eq. 7 allows."""
        senders: list[int] = []
        groups: list[int] = []
        counts, wanted_by = [], []
        active: dict[int, int] = {}  # the receivers that are being sent to: their place
        for sender, transmission in band.heard:
            senders.append(sender)
            groups += transmission.groups
            counts.append(len(transmission.groups))
            wanted_by.append(active.setdefault(band.columns[transmission.receiver], len(active)))
        count_of = np.array(counts)
        block_of = np.arange(len(counts)).repeat(count_of)
        sender_of = np.array(senders)[block_of]
        share_of = count_of[block_of] if band.split else np.ones_like(block_of)
        if band.foreign:
            senders, shares = [], []
            for signals in band.foreign:
                senders += signals.senders
                groups += signals.groups
                shares += signals.shares
            sender_of = np.concatenate((sender_of, senders))
            share_of = np.concatenate((share_of, shares))
        rows, columns, group_of = band.senders.searchsorted(sender_of), [*active], np.array(groups)
        power = band.snr.take(rows, 0).take(columns, 1) / share_of[:, None]
        if self.fading_ttis:
            block = tti // self.fading_ttis * len(Carrier) + carrier
            power *= channel.rayleigh(
                band.sender_keys[rows], group_of, band.receiver_keys[columns], block
            )
        each = channel.efficiencies(power, group_of, np.array(wanted_by)[block_of])
        total = np.bincount(block_of, each)
        sinr_db = 10 * np.log10(np.maximum(np.exp2(total / count_of) - 1, 1e-12))
        return counts, sinr_db.tolist(), (total * self.group_bytes).astype(np.int64).tolist()
