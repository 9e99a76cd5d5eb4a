"""What loads draw at a voltage: a constant power, a constant current, an impedance, or a mix.

A load is three powers, one for each of those parts, as they would be at 1 pu.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gridtick.models.grid.network import Floats, Phasors

#: Our assumption. Under it, every load is the impedance that it was there. A grid that cannot
#: carry its loads therefore falls to some voltage under this one, and has collapsed.
COLLAPSE_PU = 0.5


def admittances(parts: Sequence[Any] | Phasors | Floats, held_pu: Phasors | Floats) -> Any:
    """The power drawn over the square of the voltage, at voltages of `COLLAPSE_PU` or more."""
    power, current, impedance = parts
    return (power / held_pu + current) / held_pu + impedance


def drawn(parts: Phasors | Floats, sizes_pu: Floats) -> Any:
    return admittances(parts, np.maximum(sizes_pu, COLLAPSE_PU)) * (sizes_pu * sizes_pu)
