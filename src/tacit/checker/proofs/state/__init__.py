"""Symbolic values, paths, the heap and the machine's control flow. It runs none of the agent's code."""
