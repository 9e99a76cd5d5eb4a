"""What a run needs to talk to a real OpenFlow controller."""
