"""Turns the hosts' records into a run folder."""
