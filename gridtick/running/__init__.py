"""Runs a scenario into a folder, with checkpoints and restarts."""
