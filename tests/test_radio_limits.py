"""The radio at its edges: weak and unreachable devices, odd bandwidths, and floods of packets."""

import pytest
from support import run_inline


def one_cell(traffic, duration="2 s", **radio):
    defaults = {"small_cells": 1, "backhaul": "wired", "channel": {"shadowing_db": 0}}
    devices = {"meter": {"per_cell": 1, "traffic": traffic}}
    return {"duration": duration, "radio": defaults | {"devices": devices} | radio}


def test_resource_use_is_the_share_of_groups_that_were_sent_on():
    """A packet every 10 ms takes one of 5 groups, in one of the 5 access slots of that time."""
    traffic = {"model": "periodic", "gap": "10 ms", "offset": "0 s", "bytes": 25}
    resources = run_inline(one_cell(traffic)).series["resources"]
    assert resources == {"access": [pytest.approx(1 / 25)] * 200}
