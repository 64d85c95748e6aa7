"""What the first pass reports. Each module is one rule, and runs none of the agent's code."""
