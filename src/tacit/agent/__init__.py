"""A terminal agent whose model has one tool: Python, through a Harness."""
