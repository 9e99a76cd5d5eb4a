"""Finds a power network, and has pandapower solve its first flow. Complaints are ValueErrors."""

import inspect
import logging
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gridtick.models.grid.loads import drawn
from gridtick.models.grid.network import Circuit, Phasors
from gridtick.scenarios.checking import listed, suggest
from gridtick.scenarios.inputs import files, power_files

MOST_BUSES = 10_000
_MODELLED = (
    *("bus", "ext_grid", "line", "trafo", "trafo3w", "impedance", "shunt"),
    *("load", "sgen", "gen"),
)
_NEEDED = ["p_mw", "q_mvar", "scaling", "vm_pu", "length_km", "r_ohm_per_km", "x_ohm_per_km"]
_SWITCHED = {"line": ("l", "from_bus", "to_bus"), "trafo": ("t", "hv_bus", "lv_bus")}
Branch = tuple[str, int]  # pandapower's table, and the index in it


class Changes(NamedTuple):
    """What a scenario does to a network before its power flow."""

    frequency_hz: float | None
    mains_pu: float | None
    load_scale: float
    added: tuple[tuple[int, complex], ...]  # a bus, and the power that is fed in there
    sgens: tuple[tuple[int, complex], ...]
    branches: tuple[tuple[Branch, bool], ...]  # closed or not


class Feed(NamedTuple):
    """One of the network's own generators."""

    bus: int
    power: complex
    rating_mw: float


class Contents(NamedTuple):
    """What is in service in a network, by pandapower's numbers."""

    buses: list[int]
    load_buses: dict[int, int]
    sgens: dict[int, Feed]
    gens: list[int]
    branches: dict[Branch, tuple[int, int]]  # those that can be switched, open or not


class Flow(NamedTuple):
    circuit: Circuit  # its loads are in the order of `Contents.load_buses`
    nodes: dict[int, int]  # by bus
    poles: dict[Branch, int]
    gens: dict[int, Feed]


def is_file(network: str) -> bool:
    return not network.isidentifier()


def contents(network: str) -> Contents:
    return _loaded(network, _version(network))[1]


def solve(network: str, changes: Changes) -> Flow:
    return _solved(network, _version(network), changes)


def _version(network: str) -> tuple[int, ...]:
    try:
        found = files.status(network, power_files.LARGEST_BYTES) if is_file(network) else None
    except OSError as error:
        raise ValueError(f"cannot read {network}: {error.strerror}") from None
    return (found.st_ino, found.st_mtime_ns, found.st_size) if found else ()


@contextmanager
def _quietly() -> Iterator[None]:
    """pandapower advises on numba and on its own future, through warnings and the log."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            yield
    finally:
        logging.disable(before)


@lru_cache(maxsize=16)
@_quietly()
def _loaded(network: str, version: tuple[int, ...]) -> tuple[Any, Contents]:
    try:
        import pandapower  # noqa: F401
    except ModuleNotFoundError as error:
        raise ValueError(
            f"a grid needs {error.name}, which comes with gridtick's `grid` extra: in the "
            "checkout, run `pip install '.[grid]'` or `uv sync --extra grid`"
        ) from None
    net = power_files.read(network) if is_file(network) else _made(network)
    try:
        _check(net)
        return net, _contents(net)
    except (KeyError, AttributeError, TypeError) as error:
        raise ValueError(f"{network} has a table that is incomplete: {error}") from None


def _made(name: str) -> Any:
    from pandapower import networks

    makers = {
        key: maker
        for key, maker in vars(networks).items()
        if inspect.isfunction(maker)
        and maker.__module__.startswith("pandapower.networks.")
        and not key.startswith("_")
        and all(
            x.default is not x.empty or x.kind is x.VAR_KEYWORD
            for x in inspect.signature(maker).parameters.values()
        )
    }
    if name not in makers:
        raise ValueError(f"pandapower.networks has no network {name!r}{suggest(name, makers)}")
    state = random.getstate()
    random.seed(0)  # Kerber's networks draw their cables
    try:
        return makers[name]()
    finally:
        random.setstate(state)


def _check(net: Any) -> None:
    if len(net.bus) > MOST_BUSES:
        raise ValueError(f"its {len(net.bus):,} buses are past the limit of {MOST_BUSES:,}")
    others = [
        f"{kind} {index}"
        for kind, table in net.items()
        if kind not in _MODELLED and "in_service" in getattr(table, "columns", ())
        for index in table.index[table.in_service.astype(bool)]
    ]
    if others:
        raise ValueError(f"it has elements in service that are not modelled: {listed(others)}")
    for kind in _MODELLED:
        for column in (x for x in net[kind].columns if x == "bus" or x.endswith("_bus")):
            for index, bus in net[kind][column][~net[kind][column].isin(net.bus.index)].items():
                raise ValueError(f"its {kind} {index} is at bus {bus}, which does not exist")
        for column in net[kind].columns.intersection(_NEEDED):
            for index in net[kind].index[net[kind][column].isna() & net[kind].in_service]:
                raise ValueError(f"its {kind} {index} has no {column}")
    if _in_service(net, "ext_grid").empty:
        raise ValueError("it has no mains: an ext_grid, or in MATPOWER a reference bus")


def _in_service(net: Any, kind: str) -> Any:
    table = net[kind]
    return table[table.in_service & table.bus.isin(net.bus.index[net.bus.in_service])]


def _rating_mw(row: Any, least_mw: float) -> float:
    stated = (getattr(row, key, None) for key in ("max_p_mw", "sn_mva"))
    return max(float(next((x for x in stated if x and 0 < x < 1e6), 0)), least_mw)


def _contents(net: Any) -> Contents:
    buses = net.bus.index[net.bus.in_service].tolist()
    sgens = {}
    for row in _in_service(net, "sgen").itertuples():
        power = complex(row.p_mw, row.q_mvar) * row.scaling
        sgens[row.Index] = Feed(row.bus, power, _rating_mw(row, max(row.p_mw, power.real)))
    known = set(buses)
    branches = {
        (kind, index): (one, other)
        for kind, (_, *ends) in _SWITCHED.items()
        for index, one, other in net[kind][ends].itertuples()
        if one in known and other in known
    }
    loads = _in_service(net, "load").bus.to_dict()
    return Contents(buses, loads, sgens, _in_service(net, "gen").index.tolist(), branches)


@lru_cache(maxsize=32)
@_quietly()
def _solved(network: str, version: tuple[int, ...], changes: Changes) -> Flow:
    import pandapower

    original, held = _loaded(network, version)
    net = deepcopy(original)
    try:
        _change(net, changes)
        pandapower.runpp(net, numba=False, calculate_voltage_angles=True, max_iteration=50)
    except pandapower.LoadflowNotConverged:
        raise ValueError(
            "its power flow does not converge; try a lower `load_scale`, or less power fed in"
        ) from None
    except Exception as error:  # such as a line with no impedance
        raise ValueError(f"pandapower cannot solve its power flow: {error}") from None
    return _flow(net, held)


def _change(net: Any, changes: Changes) -> None:
    import pandapower

    net.f_hz = changes.frequency_hz or net.f_hz
    net.load["scaling"] *= changes.load_scale
    if changes.mains_pu:
        net.ext_grid["vm_pu"] = changes.mains_pu
    for index, power in changes.sgens:
        net.sgen.loc[index, ["p_mw", "q_mvar", "scaling"]] = power.real, power.imag, 1.0
    if changes.added:
        buses, powers = zip(*changes.added, strict=True)
        pandapower.create_sgens(net, list(buses), np.real(powers), np.imag(powers))
    for (kind, index), closed in changes.branches:
        net[kind].loc[index, "in_service"] = closed
        own = (net.switch.et == _SWITCHED[kind][0]) & (net.switch.element == index)
        net.switch.loc[own, "closed"] = True


def _load_parts(loads: Any) -> Phasors:
    parts = np.zeros((3, len(loads)), complex)
    for power, letter, unit in (("p_mw", "p", 1), ("q_mvar", "q", 1j)):
        current, impedance = (
            loads.get(f"const_{x}_{letter}_percent", 0 * loads.scaling).to_numpy(float) / 100
            for x in "iz"
        )
        whole = unit * (loads[power] * loads.scaling).to_numpy(float)
        parts += whole * np.array([1 - current - impedance, current, impedance])
    return parts


def _flow(net: Any, held: Contents) -> Flow:
    """From the MATPOWER case that pandapower has solved, which has every element's admittances."""
    from pandapower.pypower import idx_brch, idx_bus
    from pandapower.pypower.makeYbus import branch_vectors

    case, lookups = net._ppc, net._pd2ppc_lookups
    nodes = {bus: int(lookups["bus"][bus]) for bus in held.buses}
    bus, branch = case["bus"], case["branch"].copy()
    phasors = bus[:, idx_bus.VM] * np.exp(1j * np.radians(bus[:, idx_bus.VA]))
    voltages = np.where(bus[:, idx_bus.BUS_TYPE] == idx_bus.NONE, 0, phasors)
    ends = branch[:, [idx_brch.F_BUS, idx_brch.T_BUS]].real.astype(np.intp)
    closed = branch[:, idx_brch.BR_STATUS].real > 0
    branch[:, idx_brch.BR_STATUS] = 1
    try:
        to_to, from_from, from_to, to_from = branch_vectors(branch, len(branch))
    except FloatingPointError:
        raise ValueError("it has a line or a transformer with no impedance") from None
    admittances = np.column_stack([from_from, from_to, to_from, to_to]) * case["baseMVA"]
    stubs = np.zeros(ends.shape, complex)
    poles = {}
    for (kind, index), buses in held.branches.items():
        pole = poles[kind, index] = lookups["branch"][kind][0] + net[kind].index.get_loc(index)
        own = [nodes[each] for each in buses]
        joined = ends[pole] == own  # pandapower moves an end whose switch is open to a new node
        if closed[pole] and not joined.all():
            y = admittances[pole]
            stubs[pole] = joined * (y[0] * y[3] - y[1] * y[2]) / y[[3, 0]]
            closed[pole] = False
        ends[pole] = own

    loads = net.load.loc[list(held.load_buses)]
    load_nodes = np.array([nodes[each] for each in held.load_buses.values()], np.intp)
    sizes, parts = abs(voltages[load_nodes]), _load_parts(loads)
    circuit = Circuit(
        nominal_hz=float(net.f_hz),
        voltages=voltages,
        shunts=bus[:, idx_bus.GS] + 1j * bus[:, idx_bus.BS],
        bus_nodes=np.array(list(nodes.values()), np.intp),
        mains_nodes=np.unique([nodes[each] for each in _in_service(net, "ext_grid").bus]),
        ends=ends,
        admittances=admittances,
        closed=closed,
        stubs=stubs,
        load_nodes=load_nodes,
        load_parts=parts,
        load_mw=drawn(parts, np.where(sizes > 0, sizes, 1)).real,
    )
    if not all(np.isfinite(x).all() for x in vars(circuit).values()) or circuit.nominal_hz <= 0:
        raise ValueError("its frequency, or a value of a line, transformer or load, is missing")
    gens = {}
    for row in net.gen.loc[held.gens].itertuples():
        power = complex(*net.res_gen.loc[row.Index, ["p_mw", "q_mvar"]])
        gens[row.Index] = Feed(row.bus, power, _rating_mw(row, max(abs(power), 1e-3)))
    return Flow(circuit, nodes, poles, gens)
