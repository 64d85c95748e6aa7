"""What the built-ins and the allowed modules do. `table` has the models, and `unknown` the rule for the rest."""
