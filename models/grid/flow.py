"""The first power flow, by Newton's method in polar form."""

import numpy as np

from gridtick.models.grid.network import Circuit, Flags, Phasors
from gridtick.models.grid.topology import connected_parts

_MOST_ITERATIONS = 50
#: Of a step, in pu and radians. A bound on the power's mismatch could not be met beside a branch
#: of almost no impedance, where rounding alone is larger.
_SETTLED = 1e-8


class NoFlowError(ValueError):
    def __init__(self) -> None:
        super().__init__(
            "its power flow does not converge; try a lower `load_scale`, or less power fed in"
        )


def solve(circuit: Circuit, fed: Phasors, holds: Flags, slack: Flags) -> tuple[Phasors, Phasors]:
    """Each node's voltage, and the power that it takes beyond what it is `fed`.

    The circuit's voltages are the first guess. A node that `holds` keeps the size of its own, a
    `slack` node keeps its angle too, and one that is joined to no such node is dead.
    """
    from scipy.sparse import block_array, csr_array, diags_array
    from scipy.sparse.linalg import splu

    nodes, ends = len(fed), circuit.ends[circuit.closed]
    shunts, parts = circuit.shunts.copy(), np.zeros((nodes, 3), complex)
    np.add.at(shunts, circuit.ends, circuit.stubs)
    np.add.at(parts, circuit.load_nodes, circuit.load_parts.T)
    power, current, impedance = parts.T
    places = ends[:, [0, 0, 1, 1]].ravel(), ends[:, [0, 1, 0, 1]].ravel()
    branches = csr_array((circuit.admittances[circuit.closed].ravel(), places), (nodes, nodes))
    matrix = branches + diags_array(shunts)
    islands = connected_parts(nodes, ends)
    live = np.isin(islands, islands[slack])
    sizes, angles = abs(circuit.voltages) * live, np.angle(circuit.voltages)
    turning = np.flatnonzero(live & ~slack)
    rising = np.flatnonzero(live & ~slack & ~holds)
    settled = not len(turning)
    for _ in range(_MOST_ITERATIONS):
        units = np.exp(1j * angles)
        voltages = sizes * units
        currents = matrix @ voltages
        lacking = voltages * currents.conj() + power + sizes * (current + sizes * impedance) - fed
        if settled:
            return voltages, lacking
        own = diags_array(voltages)
        by_angle = 1j * own @ (diags_array(currents) - matrix @ own).conj()
        by_size = own @ (matrix @ diags_array(units)).conj()
        by_size += diags_array(currents.conj() * units + current + 2 * sizes * impedance)
        both = block_array([[by_angle.tocsc()[:, turning], by_size.tocsc()[:, rising]]]).tocsr()
        jacobian = block_array([[both.real[turning]], [both.imag[rising]]], format="csc")
        try:
            step = splu(jacobian).solve(np.append(lacking.real[turning], lacking.imag[rising]))
        except RuntimeError:  # it is singular
            break
        angles[turning] -= step[: len(turning)]
        sizes[rising] -= step[len(turning) :]
        settled = abs(step).max() < _SETTLED
    raise NoFlowError
