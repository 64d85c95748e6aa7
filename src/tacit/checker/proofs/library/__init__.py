"""What the built-ins and the allowed modules do, as far as proofs need it."""
