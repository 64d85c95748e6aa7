"""Confined processes: the template that they are forked from, their limits, and their checkpoints."""
