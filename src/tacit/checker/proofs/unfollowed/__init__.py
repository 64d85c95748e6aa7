"""What the prover must allow for once it stops following a value or a function."""
