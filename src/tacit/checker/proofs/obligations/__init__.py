"""Where proofs come to be owed: at a refined function, and at a call of a capability."""
