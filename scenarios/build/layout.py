"""Where a scenario's radios stand, and which base station each is attached to."""

from dataclasses import dataclass, field

from gridtick.models.errors import InputError
from gridtick.models.radio import positions
from gridtick.models.radio.positions import Point
from gridtick.models.random import scalar_stream
from gridtick.scenarios.schema.tables import MOST_DEVICES, MOST_DEVICES_PER_SITE, Radio


@dataclass
class Transceiver:
    name: str
    kind: str  # enb, sbs, or a device group
    #: Names its random streams. Unlike `name`, it stays the same when other groups grow.
    key: str
    xy_m: Point
    children: list["Transceiver"] = field(default_factory=list)


def check_names(radio: Radio) -> None:
    for name in radio.devices:
        if name in ("enb", "sbs", "flows"):
            raise InputError(f"radio.devices.{name}: that name is taken; choose another")


def check(radio: Radio) -> None:
    check_names(radio)
    cells = radio.sites * radio.small_cells
    total = 0
    for name, group in radio.devices.items():
        if group.count is None and group.per_cell is None:
            raise InputError(f"radio.devices.{name}: needs `per_cell` or `count`")
        total += group.count or cells * (group.per_cell or 0)
    if not total:
        raise InputError("radio.devices: there are no devices; add a group with `per_cell`")
    if total + cells > MOST_DEVICES or total > radio.sites * MOST_DEVICES_PER_SITE:
        raise InputError(
            f"radio.devices: {total:,} devices in {cells:,} small cells are past the limit of "
            f"{MOST_DEVICES:,} radios, and {MOST_DEVICES_PER_SITE:,} devices a site"
        )


def generate(radio: Radio, seed: int) -> list[Transceiver]:
    """The eNBs."""
    centres = enumerate(positions.sites(radio.sites, radio.site_spacing_m))
    enbs = [Transceiver(f"enb-{site}", "enb", f"{site}", centre) for site, centre in centres]
    populate(enbs, radio, seed)
    return enbs


def populate(enbs: list[Transceiver], radio: Radio, seed: int) -> None:
    """Adds their cells and devices. A group with a `count` is dealt round the cells in order."""
    check(radio.model_copy(update={"sites": len(enbs)}))
    where = radio.positions
    sbs_m, device_m = (where.sbs_m[0], where.sbs_m[1]), (where.device_m[0], where.device_m[1])
    cells: list[Transceiver] = []
    for enb in enbs:
        rng = scalar_stream(seed, enb.key, "small cells")
        for number in range(radio.small_cells):
            others = [cell.xy_m for cell in enb.children]
            xy_m = positions.apart(enb.xy_m, sbs_m, where.sbs_gap_m, others, rng)
            if xy_m is None:
                raise InputError(
                    f"radio.small_cells: {radio.small_cells} do not fit {where.sbs_gap_m:g} m "
                    "apart; change radio.positions"
                )
            enb.children.append(
                Transceiver(f"sbs-{len(cells)}", "sbs", f"{enb.key}/{number}", xy_m)
            )
            cells.append(enb.children[-1])
    devices = 0
    for index, cell in enumerate(cells):
        for name, group in radio.devices.items():
            count = group.per_cell or len(range(index, group.count or 0, len(cells)))
            rng = scalar_stream(seed, cell.key, name, "positions")
            for number in range(count):
                xy_m = positions.around(cell.xy_m, device_m, rng)
                cell.children.append(
                    Transceiver(f"device-{devices}", name, f"{cell.key}/{name}/{number}", xy_m)
                )
                devices += 1


def generated_keys(radio: Radio, seed: int) -> dict[str, str]:
    """By name, for the radios that the scenario would have without its `layout`."""
    counted = {name: g for name, g in radio.devices.items() if g.count or g.per_cell}
    try:
        enbs = generate(radio.model_copy(update={"devices": counted}), seed)
    except InputError:
        return {}
    cells = [cell for enb in enbs for cell in enb.children]
    devices = [device for cell in cells for device in cell.children]
    return {place.name: place.key for place in (*enbs, *cells, *devices)}
