"""Nested tables as dotted keys, which is how settings and a summary's figures are named."""

from collections.abc import Callable, Mapping
from typing import Any


def flattened(
    tree: Mapping[str, Any], is_leaf: Callable[[dict[str, Any]], bool] = lambda table: False
) -> dict[str, Any]:
    """A table for which `is_leaf` holds is kept whole. Any other that is empty leaves no key."""
    leaves: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, dict) and not is_leaf(value):
            leaves |= {f"{key}.{rest}": leaf for rest, leaf in flattened(value, is_leaf).items()}
        else:
            leaves[key] = value
    return leaves
