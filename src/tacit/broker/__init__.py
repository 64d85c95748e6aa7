"""The broker: the only code that touches the world on behalf of a snippet."""
