"""The channel, the frame structure, LTE's tables and the schedulers."""
