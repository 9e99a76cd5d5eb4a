"""Agents, their links and the event loop. It knows no model, and does no I/O."""
