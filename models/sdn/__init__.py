"""Queues, routes, flow tables, balancers and their training."""
