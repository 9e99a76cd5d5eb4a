"""A scenario's keys, and how its file is read and checked."""
