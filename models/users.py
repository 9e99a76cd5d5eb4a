"""Tells users' code from gridtick's own."""


def is_users(module: str) -> bool:
    """Whether the module of that name, and so each class in it, comes from outside gridtick."""
    return not module.startswith("gridtick.")
