"""When a quantile has too few samples to be trusted."""

#: Our assumption. With n samples expected beyond a quantile, the share beyond it is known to about
#: one part in the square root of n.
LEAST_BEYOND = 10


def too_few(share: float, count: int) -> bool:
    return round((1 - share) * count, 6) < LEAST_BEYOND
