"""Files: the path policy, the boundary that enforces it, and the capability over both."""
