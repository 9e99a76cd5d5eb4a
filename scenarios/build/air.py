"""Works out each carrier's gains, and gives every site's medium its share of them."""

from collections.abc import Sequence
from math import log10

import numpy as np

from gridtick.actors.kernel.agent import Link
from gridtick.actors.radio.medium import Band, Medium
from gridtick.models.radio import channel
from gridtick.models.radio.channel import RB_HZ, Budget, Stations
from gridtick.models.random import Floats
from gridtick.models.units import TTI_NS
from gridtick.protocol.messages import Carrier
from gridtick.scenarios.schema.tables import Radio

EXCHANGE_NS = TTI_NS // 2


def rbs_per_group(radio: Radio) -> int:
    return radio.channel.resource_blocks // radio.rb_groups


def group_bytes(radio: Radio) -> float:
    """What one group carries in a TTI at 1 bit/s/Hz."""
    return rbs_per_group(radio) * RB_HZ / 8000


def budget(radio: Radio, carrier: Carrier) -> Budget:
    settings = radio.channel
    access_db = -settings.access_penetration_db
    backhaul_db = settings.enb_antenna_dbi - settings.backhaul_penetration_db
    each_group_db = -10 * log10(radio.rb_groups)
    gain_db = {
        Carrier.ACCESS: settings.device_power_dbm + access_db,
        Carrier.BACKHAUL: settings.sbs_power_dbm + backhaul_db,
        Carrier.DOWN_ACCESS: settings.sbs_power_dbm + access_db + each_group_db,
        Carrier.DOWN_BACKHAUL: settings.enb_power_dbm + backhaul_db + each_group_db,
    }[carrier]
    noise_dbm = channel.noise_dbm(rbs_per_group(radio) * RB_HZ, settings.noise_figure_db)
    snr_db = gain_db - settings.path_loss_db - noise_dbm
    return Budget(snr_db, settings.path_loss_slope_db, settings.shadowing_db)


def add_carrier(
    radio: Radio,
    carrier: Carrier,
    media: Sequence[Medium],
    senders: Sequence[Stations],
    receivers: Sequence[Stations],
) -> None:
    """The three sequences run by site. Senders of other sites count only above the floor."""
    link_budget = budget(radio, carrier)
    floor_db = radio.channel.interference_floor_db
    uplink = carrier in (Carrier.ACCESS, Carrier.BACKHAUL)
    subframe = 1 if carrier in (Carrier.ACCESS, Carrier.DOWN_ACCESS) else 0
    sites = [
        site for site in range(len(media)) if len(senders[site].ids) and len(receivers[site].ids)
    ]
    middles = np.array([receivers[site].xy_m.mean(axis=0) for site in sites])
    extents = np.array(
        [
            np.hypot(*(np.vstack((senders[site].xy_m, receivers[site].xy_m)) - middle).T).max()
            for site, middle in zip(sites, middles, strict=True)
        ]
    )
    audible: list[tuple[int, int, frozenset[int]]] = []
    for place, site in enumerate(sites):
        gaps_m = np.hypot(*(middles - middles[place]).T) - extents - extents[place]
        heard: list[Stations] = []
        gains: list[Floats] = []
        for other in (
            sites[near] for near in np.flatnonzero(gaps_m < link_budget.reach_m(floor_db))
        ):
            snr_db = link_budget.snr_db(senders[other], receivers[site])
            loud = (snr_db.max(axis=1) >= floor_db) | (other == site)
            if loud.any():
                heard.append(senders[other])
                gains.append(10 ** (snr_db / 10) * loud[:, None])
                if other != site:
                    audible.append((other, site, frozenset(senders[other].ids[loud].tolist())))
        media[site].bands[carrier] = Band(
            np.concatenate([each.ids for each in heard]),
            {id: column for column, id in enumerate(receivers[site].ids.tolist())},
            np.vstack(gains),
            np.concatenate([each.keys for each in heard]),
            receivers[site].keys,
            split=uplink,
            subframe=None if uplink and radio.timing == "lte" else subframe,
        )
    for site, listener, ids in audible:
        media[site].bands[carrier].neighbours.append((_link(media[site], media[listener]), ids))
        media[site].exchange_ns = media[listener].exchange_ns = EXCHANGE_NS


def _link(medium: Medium, neighbour: Medium) -> Link:
    known = (link for link in medium.links if link.receiver == neighbour.id)
    return next(known, None) or medium.connect(neighbour.id, "air", EXCHANGE_NS)


def snr_db(medium: Medium, carrier: Carrier, sender: int, receiver: int) -> float:
    band = medium.bands[carrier]
    snr = band.snr[band.senders.searchsorted(sender), band.columns[receiver]]
    return 10 * log10(max(snr, 1e-30))
