"""Terms, the solver and loop invariants. It knows nothing of Python's syntax or objects."""
