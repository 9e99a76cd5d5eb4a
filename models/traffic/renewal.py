"""The birth times of a renewal process. For so few at once, NumPy is slower than a loop."""
# Compiled: see docs/compiled.md.

from gridtick.models.random import Floats


def births(gaps: Floats, mean_ns: float, after_ns: int) -> list[int]:
    """`gaps` have a mean of 1."""
    shares: list[float] = gaps.tolist()
    times_ns: list[int] = []
    elapsed_ns = 0.0
    for share in shares:
        elapsed_ns += share * mean_ns
        whole_ns: int = int(elapsed_ns)
        times_ns.append(after_ns + whole_ns)
    return times_ns
