"""The built-in balancers, by the name that a scenario gives."""

from gridtick.models.sdn.balancers.informed import ExpectedDelay, LateBinding
from gridtick.models.sdn.balancers.paper import (
    DynamicWeight,
    Homes,
    Learned,
    MinimumConnections,
    ShortestQueue,
)
from gridtick.models.sdn.balancing import Balancer

BALANCERS: dict[str, type[Balancer]] = {
    "late-binding": LateBinding,
    "expected-delay": ExpectedDelay,
    "rl": Learned,
    "jsq": ShortestQueue,
    "dw": DynamicWeight,
    "qs": Homes,
    "mn": MinimumConnections,
}
