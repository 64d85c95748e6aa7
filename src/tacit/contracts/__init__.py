"""How a capability is declared, and the descriptions that the checker, the broker and the guest share."""
