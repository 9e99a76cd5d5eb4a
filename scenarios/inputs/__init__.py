"""Readers of the files that a scenario names."""
