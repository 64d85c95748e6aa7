"""Abstract values, the store that holds them, and the machine's control flow. It knows no rule of the checker."""
